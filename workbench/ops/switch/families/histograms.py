"""Weighted `bincount` and `histogram`. CuPy still checks the arguments and finds the edges; only its kernels go."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, array_module, is_cupy
from workbench.ops.switch.bins import totals
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Probe, Route

_MODULE = "cupy._statistics.histogram"


def bins_between(edges: Array, x: Array) -> Array:
    """The bin of each sample; one past the last bin for a sample outside the edges."""
    xp, count = array_module(x), edges.size - 1
    bins = xp.minimum(xp.searchsorted(edges, x, side="right"), count) - 1
    bins = xp.where((bins < 0) | (x > edges[-1]), count, bins)
    return xp.where(x != x, 0, bins)  # CuPy's kernel puts a NaN into the first bin


def _bincount(original: AnyCallable, x: Array, weights: Any, sums: Array) -> Any:
    if not is_cupy(weights) or weights.dtype.kind == "c":
        return UNCHANGED
    sums[...] = totals(x.astype(np.int64) if x.dtype == bool else x, weights.astype(sums.dtype, copy=False), sums.size)
    return sums


def _histogram(original: AnyCallable, x: Array, edges: Array, edge_count: int, weights: Array, sums: Array) -> Any:
    if sums.dtype.kind != "f" or not (x.size and sums.size):
        return UNCHANGED
    sums[...] = totals(bins_between(edges, x), weights.astype(sums.dtype, copy=False), sums.size + 1)[:-1]
    return sums


def _probe_bincount(cupy: Any) -> Array:
    return cupy.bincount(cupy.array([1, 1]), cupy.array([2.0, 3.0]))


def _probe_histogram(cupy: Any) -> Array:
    return cupy.histogram(cupy.array([1.5, 1.5]), cupy.array([0.0, 1.0, 2.0]), weights=cupy.array([2.0, 3.0]))[0]


ROUTES = (
    Route("bincount", f"{_MODULE}:_bincount_with_weight_kernel", _bincount, Probe(_probe_bincount, [0, 5])),
    Route("histogram", f"{_MODULE}:_weighted_histogram_kernel", _histogram, Probe(_probe_histogram, [0, 5])),
)
