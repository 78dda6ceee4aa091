"""Polars."""

from __future__ import annotations

from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.core.frameworks.framework import Framework, OpaqueState, Parts, as_lines, pickled_state

_IN_NUMPY = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Boolean)


class Polars(Framework):
    def parts(self, value: Any) -> Parts | None:
        if isinstance(value, pl.LazyFrame):
            raise WorkbenchError("A LazyFrame has no values yet to compare. Call its .collect().")
        if isinstance(value, pl.Series):
            # A null is held as zero, so that a column with one pairs with a column without.
            nulls = [(".is_null()", value.is_null().to_numpy())] if value.has_nulls() else []
            name = [(".name", value.name)] if value.name else []
            unnamed = value.alias("")  # polars takes a name such as "^a$" for a pattern
            return [("", _values(unnamed)), *nulls, *name, (".dtype", str(value.dtype))]
        if not isinstance(value, pl.DataFrame):
            return None
        columns = [(f"[{column.name!r}]", column.alias("")) for column in value.get_columns()]
        return [*columns, (".columns", as_lines(value.columns))]

    def state_of(self, value: Any) -> OpaqueState | None:
        return pickled_state(value) if isinstance(value, pl.Series | pl.DataFrame) else None


def _values(column: pl.Series) -> Any:
    dtype = column.dtype
    if dtype == pl.Object:
        return column.to_list()
    if dtype == pl.Struct:
        return {field.name: field.alias("") for field in column.struct.unnest()}
    if dtype in (pl.List, pl.Array):
        lists = column if dtype == pl.List else column.arr.to_list()
        lengths = lists.list.len().fill_null(0)
        return {"items": lists.filter(lengths > 0).explode(), "lengths": lengths.to_numpy()}
    if dtype.is_float() or dtype.is_temporal() or dtype in _IN_NUMPY:
        return column.to_physical().fill_null(strategy="zero").to_numpy()
    return as_lines(column.to_list())


FRAMEWORK = Polars()
