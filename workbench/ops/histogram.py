"""Counts in bins of equal width."""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.bits import is_float
from workbench.core.cuda.graph_capture import refuse_capture
from workbench.core.errors import WorkbenchError, brief, require_integer
from workbench.ops.launch import block_size, blocks_for, counter_copies, launch, op_kernel
from workbench.ops.operands import Determinism, flat_operand, may_race

MAX_BINS = 1 << 26


def histogram_even(x: Any, bins: int, lower: float, upper: float, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """int64 counts of the elements in `bins` equal bins over [lower, upper). Others, and NaN, are not counted.

    Floats are compared with the edges `np.linspace(lower, upper, bins + 1)`; integers, with the exact edges.
    """
    may_race(determinism)
    x = flat_operand("x", x)
    refuse_capture(x, "histogram_even copies its edges from the host")
    bins = require_integer("bins", bins, 1, MAX_BINS)
    low, high = _exact("lower", lower), _exact("upper", upper)
    if not low < high or not math.isfinite(float(high) - float(low)):
        raise WorkbenchError(f"lower={lower!r} and upper={upper!r} are not a finite range. Give lower < upper.")
    edges = _float_edges(low, high, bins) if is_float(x.dtype) else _integer_edges(low, high, bins, x.dtype)
    counts = np.zeros(bins, np.int64, like=x)
    if edges.size < 2:
        return counts
    if not on_device(x):
        with np.errstate(invalid="ignore"):
            values = x.astype(edges.dtype)
        inside = values[(edges[0] <= values) & (values <= edges[-1])]
        return np.bincount(np.searchsorted(edges[1:-1], inside, "right"), minlength=bins).astype(np.int64)
    import cupy

    used, block = edges.size - 1, block_size(512)
    copies, scale = counter_copies(used, x.size), np.float64(float(min(bins / (high - low), Fraction(10**300))))
    arguments = (x, x.size, cupy.asarray(edges), used, int(scale.view(np.int64)), counts, copies)
    kernel = op_kernel("histogram_even", "histogram_even", x.dtype)
    launch(kernel, block, blocks_for(x.size, block * 32), arguments, 8 * used * copies)
    return counts


def _exact(name: str, value: Any) -> Fraction:
    number = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(number, int | float | Fraction) or not -sys.float_info.max <= number <= sys.float_info.max:
        raise WorkbenchError(f"{name}={brief(value)} is not allowed: give a finite number.")
    return Fraction(number)


def _float_edges(low: Fraction, high: Fraction, bins: int) -> np.ndarray:
    """The lowest value of each bin, then the highest value that is counted."""
    edges = np.linspace(float(low), float(high), bins + 1)
    edges[-1] = np.nextafter(edges[-1], -np.inf)
    return edges


def _integer_edges(low: Fraction, high: Fraction, bins: int, dtype: np.dtype[Any]) -> np.ndarray:
    """As `_float_edges`, without the bins that lie above every value of the type."""
    limits = np.iinfo(np.int64 if dtype.kind == "i" else np.uint64)
    width = (high - low) / bins
    denominator = math.lcm(low.denominator, width.denominator)
    steps = np.arange(bins + 1).astype(object)
    ceilings = -(-(int(low * denominator) + steps * int(width * denominator)) // denominator)
    starts, highest = ceilings[:-1], min(ceilings[-1] - 1, limits.max)
    if highest < limits.min:
        return np.zeros(0, limits.dtype)
    return np.array([*np.maximum(starts[starts <= highest], limits.min), highest], limits.dtype)
