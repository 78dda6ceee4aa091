"""The sums per label behind ndimage's `sum_labels`, `mean`, `variance` and their kin, which CuPy adds atomically."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from workbench.core.arrays import Array, array_module
from workbench.ops.switch.bins import totals
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Probe, Route

_MODULE = "cupyx.scipy.ndimage._measurements"


def places_in(index: Array, labels: Array) -> Array:
    """For each label, flattened, its first place in the flattened `index`; `index.size` where it has none."""
    xp, index, labels = array_module(labels), index.reshape(-1), labels.reshape(-1)
    order = xp.argsort(index, kind="stable")
    candidates = order[xp.minimum(xp.searchsorted(index[order], labels), index.size - 1)]
    return xp.where(index[candidates] == labels, candidates, index.size)


def _fill(sums: Array, places: Array, values: Array) -> Array:
    values = values.astype(sums.dtype, copy=False).reshape(-1)
    sums[...] = totals(places, values, sums.size + 1)[:-1].reshape(sums.shape)
    return sums


def _sum(original: AnyCallable, image: Array, labels: Array, index: Array, size: int, sums: Array) -> Any:
    if not (size and image.size):
        return UNCHANGED
    return _fill(sums, places_in(index, labels), image)


def _mean(
    original: AnyCallable, image: Array, labels: Array, index: Array, size: int, sums: Array, counts: Array
) -> Any:
    if not (size and image.size):
        return UNCHANGED
    places = places_in(index, labels)
    return _fill(sums, places, image), _fill(counts, places, array_module(image).ones(image.size, np.uint64))


def _variance(
    original: AnyCallable, image: Array, labels: Array, index: Array, size: int, means: Array, sums: Array
) -> Any:
    if not (size and image.size):
        return UNCHANGED
    places = places_in(index, labels)
    deviations = image.reshape(-1) - means.reshape(-1)[places % size]
    return _fill(sums, places, deviations * deviations)


def _probe(function: str, answer: float) -> Probe:
    def call(cupy: Any) -> Array:
        measure = getattr(importlib.import_module("cupyx.scipy.ndimage"), function)
        return measure(cupy.array([2.0, 6.0, 1.0]), cupy.array([1, 1, 0]), cupy.array([1]))

    return Probe(call, [answer])


ROUTES = (
    Route("ndimage.sum_labels", f"{_MODULE}:_ndimage_sum_kernel", _sum, _probe("sum_labels", 8)),
    Route("ndimage.mean", f"{_MODULE}:_ndimage_mean_kernel", _mean, _probe("mean", 4)),
    Route("ndimage.variance", f"{_MODULE}:_ndimage_variance_kernel", _variance, _probe("variance", 4)),
)
