"""Assignments in which threads race for an element: through duplicate indices, or from overlapping memory.

Every writer of an element is given the last writer's value, so it no longer matters who wins.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, array_module, is_cupy
from workbench.ops.switch.bins import last_writers
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Probe, Route
from workbench.ops.switch.selection import Selection, contested, is_basic

_SETITEM = "cupy:ndarray.__setitem__"


def winning_values(selection: Selection) -> Array:
    winners = last_writers(selection.rows(), selection.row_count)
    return selection.row_values()[winners].reshape(selection.values.shape)


def winning_put_values(indices: Array, values: Array, size: int, mode: str) -> Array:
    """One value for each of the flat `indices`. `put` goes round its values as often as it needs."""
    indices = indices.astype(np.int64, copy=False)
    places = indices.clip(0, size - 1) if mode == "clip" else indices % size
    if mode == "raise":  # CuPy skips these, and raises once it has written the others
        places[(indices < -size) | (indices >= size)] = size
    return values.reshape(-1)[last_writers(places, size + 1).astype(np.int64) % values.size]


def _assign_by_index(original: AnyCallable, array: Array, key: Any, value: Any) -> Any:
    while is_cupy(value) and value.ndim > 1 and len(value) == 1:  # CuPy drops these axes before it broadcasts
        value = value[0]
    if (selection := contested(array, key, value)) is None:
        return UNCHANGED
    return original(selection.target, selection.indices, winning_values(selection))


def _assign_overlapping(original: AnyCallable, array: Array, key: Any, value: Any) -> Any:
    xp = array_module(array)
    if not is_cupy(value) or not xp.may_share_memory(array, value):
        return UNCHANGED
    if all(map(is_basic, key if isinstance(key, tuple) else [key])):
        view = array[key]
        onto_itself = (view.data.ptr, view.shape, view.strides) == (value.data.ptr, value.shape, value.strides)
        if onto_itself or not xp.may_share_memory(view, value):
            return UNCHANGED
    return original(array, key, value.copy())


def _can_memcpy(original: AnyCallable, destination: Array, source: Array) -> Any:
    """Refused a memcpy, `copyto` uses a kernel that copies an overlapping source first."""
    return False if is_cupy(source) and array_module(source).may_share_memory(destination, source) else UNCHANGED


def _put(original: AnyCallable, array: Array, indices: Any, values: Any, mode: str = "wrap") -> Any:
    xp = array_module(array)
    indices = xp.asarray(indices).reshape(-1)
    values = values if is_cupy(values) else xp.asarray(values, array.dtype)
    if min(indices.size, values.size) < 2 or not array.size:
        return UNCHANGED
    return original(array, indices, winning_put_values(indices, values, array.size, mode), mode)


def _probe_index(cupy: Any) -> Array:
    array = cupy.array([1.0, 1.0])
    array[cupy.array([1, 1])] = cupy.array([2.0, 3.0])
    return array


def _probe_overlap(cupy: Any) -> Array:
    array = cupy.array([1.0, 2.0, 3.0])
    array[1:] = array[:-1]
    return array


def _probe_copyto(cupy: Any) -> Array:
    array = cupy.array([1.0, 2.0, 3.0])
    cupy.copyto(array[1:], array[:-1])
    return array


def _probe_put(cupy: Any) -> Array:
    array = cupy.array([1.0, 1.0])
    cupy.put(array, cupy.array([1, 1]), cupy.array([2.0, 3.0]))
    return array


ROUTES = (
    Route("indexed assignment", _SETITEM, _assign_by_index, Probe(_probe_index, [1, 3])),
    Route("overlapping assignment", _SETITEM, _assign_overlapping, Probe(_probe_overlap, [1, 1, 2])),
    Route("overlapping copyto", "cupy._manipulation.basic:_can_memcpy", _can_memcpy, Probe(_probe_copyto, [1, 1, 2])),
    Route("put", "cupy:ndarray.put", _put, Probe(_probe_put, [1, 3])),
)
