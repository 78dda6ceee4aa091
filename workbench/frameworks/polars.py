"""Polars."""

from __future__ import annotations

from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.frameworks.framework import Framework, OpaqueState, Parts, as_lines, pickled_state

_IN_NUMPY = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Boolean)


class Polars(Framework):
    def parts(self, value: Any) -> Parts | None:
        if isinstance(value, pl.LazyFrame):
            raise WorkbenchError("A LazyFrame has no values yet to compare. Call its .collect().")
        if isinstance(value, pl.Series):
            return [("", _column(value)), (".name", value.name), (".dtype", str(value.dtype))]
        if not isinstance(value, pl.DataFrame):
            return None
        columns = [(f"[{column.name!r}]", _column(column)) for column in value.get_columns()]
        return [*columns, (".columns", as_lines(value.columns)), (".dtypes", as_lines(map(str, value.dtypes)))]

    def state_of(self, value: Any) -> OpaqueState | None:
        return pickled_state(value) if isinstance(value, pl.Series | pl.DataFrame) else None


def _column(column: pl.Series) -> Any:
    column, dtype = column.alias(""), column.dtype  # polars takes a name such as "^a$" for a pattern
    if dtype == pl.Object:
        return column.to_list()
    if column.has_nulls():
        return {"values": _column(column.drop_nulls()), "is_null": column.is_null().to_numpy()}
    if dtype == pl.Struct:
        return {field.name: _column(field) for field in column.struct.unnest()}
    if dtype in (pl.List, pl.Array):
        lists = column if dtype == pl.List else column.arr.to_list()
        lengths = lists.list.len()
        return {"items": _column(lists.filter(lengths > 0).explode()), "lengths": lengths.to_numpy()}
    if dtype.is_float() or dtype.is_temporal() or dtype in _IN_NUMPY:
        return column.to_physical().to_numpy()
    return as_lines(column.to_list())


FRAMEWORK = Polars()
