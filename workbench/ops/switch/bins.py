"""What the families share: sums and winners per bin. Everything here runs on NumPy and CuPy arrays alike."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from workbench import ops
from workbench.core.arrays import Array, array_module, on_device
from workbench.core.cuda.graph_capture import is_capturing
from workbench.ops.switch.route import Unfixable

CHEAP_SCRATCH = 1 << 22
"""Clearing this many elements costs less than sorting even a few indices."""


def by_parts(add_up: Callable[[Array], Array], values: Array) -> Array:
    """Apply a real sum to `values`, or to the real and the imaginary parts of complex ones."""
    if values.dtype.kind != "c":
        return add_up(values)
    real = add_up(values.real)
    result = array_module(values).empty(real.shape, values.dtype)
    result.real, result.imag = real, add_up(values.imag)
    return result


def totals(bins: Array, values: Array, size: int) -> Array:
    """The exact sum of each bin's values, rounded once."""
    _require_waiting(values)
    return by_parts(lambda part: ops.scatter_add(bins, part, size), values)


def last_writers(bins: Array, size: int) -> Array:
    """For each item of `bins`, the position of the last item that names the same bin."""
    xp = array_module(bins)
    if mostly_untouched(bins.size, size):
        touched, bins = compacted(bins)
        size = touched.size
    # CuPy 14.0 has no maximum.at for int64.
    positions = xp.arange(bins.size, dtype=np.int32 if bins.size < 1 << 31 else np.uint64)
    last = xp.zeros(size, positions.dtype)
    xp.maximum.at(last, bins, positions)
    return last[bins]


def mostly_untouched(written: int, size: int) -> bool:
    """Whether scratch for a whole target of `size` elements would be out of proportion to the work."""
    return size > max(8 * written, CHEAP_SCRATCH)


def compacted(bins: Array) -> tuple[Array, Array]:
    """The bins that are named, and each item's place among them."""
    _require_waiting(bins)
    xp = array_module(bins)
    touched = xp.unique(bins)
    return touched, xp.searchsorted(touched, bins)


def _require_waiting(array: Array) -> None:
    if on_device(array) and is_capturing():
        raise Unfixable(
            "its fixed order waits for the GPU, which a stream cannot do while it captures a graph. "
            "Make the call outside the capture."
        )
