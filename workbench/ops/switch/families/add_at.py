"""`add.at` and `cupyx.scatter_add` on floats, which CuPy does with atomic additions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from workbench.core.arrays import Array, array_module
from workbench.ops.switch.bins import compacted, mostly_untouched, totals
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Probe, Route
from workbench.ops.switch.selection import Selection, contested


def add_totals(selection: Selection, add_at: Callable[[Array, Any, Array], None]) -> None:
    """Add to each element, once, the exact sum of its values. `add_at` gets no index twice."""
    target, xp = selection.target, array_module(selection.target)
    rows, values = selection.rows(), selection.row_values()
    if mostly_untouched(values.size, target.size):
        touched, rows = compacted(rows)
        add_at(target, xp.unravel_index(touched, selection.grid), totals(rows, values, touched.size))
    else:
        sums = totals(rows, values, selection.row_count).reshape(target.shape)
        xp.copyto(target, target + sums, where=sums != 0)  # adding zero would alter -0.0, subnormals and NaNs


def _scatter_op(original: AnyCallable, array: Array, slices: Any, value: Any, op: str) -> Any:
    if op != "add" or array.dtype.kind != "f" or (selection := contested(array, slices, value)) is None:
        return UNCHANGED
    return add_totals(selection, functools.partial(original, op="add"))


def _probe(cupy: Any) -> Array:
    sums = cupy.array([1.0, 1.0])
    cupy.add.at(sums, cupy.array([1, 1]), cupy.array([2.0, 3.0]))
    return sums


ROUTES = (Route("add.at", "cupy:ndarray._scatter_op", _scatter_op, Probe(_probe, [1, 6])),)
