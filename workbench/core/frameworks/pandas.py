"""pandas."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from workbench.core.frameworks.framework import Framework, OpaqueState, Parts, as_lines, pickled_state

_SCALARS = (type(pd.NA), pd.Interval, pd.Period)


class Pandas(Framework):
    def parts(self, value: Any) -> Parts | None:
        if isinstance(value, _SCALARS):
            return [("", repr(value))]
        if isinstance(value, pd.Index):
            levels = [value.get_level_values(level) for level in range(value.nlevels)]
            items = list(map(_column, levels)) if len(levels) > 1 else _column(levels[0])
            dtypes = as_lines(str(level.dtype) for level in levels)
            return [("", items), (".names", as_lines(value.names)), (".dtypes", dtypes)]
        if isinstance(value, pd.api.extensions.ExtensionArray):
            return [("", _column(value))]
        if not isinstance(value, pd.Series | pd.DataFrame):
            return None
        labels: Parts = [(".index", value.index), *([(".attrs", value.attrs)] if value.attrs else [])]
        labels += [(f".{name}", getattr(value, name, None)) for name in value._metadata if name != "_name"]
        if isinstance(value, pd.Series):
            return [("", _column(value)), (".name", repr(value.name)), (".dtype", str(value.dtype)), *labels]
        columns = [
            (f"[{name!r}]" if value.columns.is_unique else f".iloc[:, {place}]", _column(column))
            for place, (name, column) in enumerate(value.items())
        ]
        return [*columns, (".columns", value.columns), (".dtypes", as_lines(map(str, value.dtypes))), *labels]

    def held_by(self, value: Any) -> Parts:
        """Another frame, or an array of the user's, may share this memory."""
        blocks = getattr(vars(value).get("_mgr"), "blocks", ()) if isinstance(value, pd.Series | pd.DataFrame) else ()
        return [("", block.values) for block in blocks]

    def state_of(self, value: Any) -> OpaqueState | None:
        return pickled_state(value) if isinstance(value, pd.Series | pd.DataFrame) else None


def _column(column: Any) -> Any:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pd.Categorical(column).codes
        return {"codes": codes, "categories": _column(dtype.categories), "ordered": dtype.ordered}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"utc": np.asarray(column.to_numpy(dtype.base)), "dtype": str(dtype)}
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return np.asarray(column)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return {"values": column.to_numpy(dtype.numpy_dtype, na_value=0), "isna": np.asarray(column.isna())}
    items = list(column)
    is_text = pd.api.types.infer_dtype(items) in ("string", "datetime", "date", "period", "empty")
    return as_lines(items) if is_text else items


FRAMEWORK = Pandas()
