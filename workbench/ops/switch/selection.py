"""Reduces any `array[key]` with index arrays to one form: whole rows of a view, named by flat numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.arrays import Array, array_module

_EVERYTHING = slice(None)


@dataclass(frozen=True)
class Selection:
    """`array[key] = values` is `target[indices] = values`."""

    target: Array
    """A view of the array, with the indexed axes first."""
    indices: tuple[Array, ...]
    values: Array
    """Of the target's dtype, and of the shape (*what the indices broadcast to, *row_shape)."""

    @property
    def grid(self) -> tuple[int, ...]:
        """The lengths of the indexed axes."""
        return self.target.shape[: len(self.indices)]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.target.shape[len(self.indices) :]

    @property
    def row_count(self) -> int:
        return math.prod(self.grid)

    def rows(self) -> Array:
        """The flat number of the row that each index names. Indices wrap around, as they do in CuPy."""
        wrapped = [index.astype(np.int64, copy=False) % n for index, n in zip(self.indices, self.grid, strict=True)]
        rows = wrapped[0]
        for index, length in zip(wrapped[1:], self.grid[1:], strict=True):
            rows = rows * length + index
        return rows.reshape(-1)

    def row_values(self) -> Array:
        return self.values.reshape(-1, *self.row_shape)


def contested(array: Array, key: Any, values: Any) -> Selection | None:
    """The selection, if it could bring different values to one element. None also for a key that CuPy refuses."""
    xp = array_module(array)
    if np.isscalar(values) or not array.size or (items := _items(xp, key)) is None:
        return None
    arrays = [item for item in items if isinstance(item, xp.ndarray)]
    if not all(item.size for item in arrays) or not any(item.dtype != bool and item.size > 1 for item in arrays):
        return None
    if (parts := _split(array, items)) is None:
        return None
    view, by_axis = parts
    index_shape = np.broadcast_shapes(*(index.shape for index in by_axis.values()))
    other_axes = [axis for axis in range(view.ndim) if axis not in by_axis]
    row_shape = [view.shape[axis] for axis in other_axes]

    start = min(by_axis) if _adjacent(items) else 0
    values = xp.broadcast_to(xp.asarray(values, array.dtype), (*row_shape[:start], *index_shape, *row_shape[start:]))
    index_axes = range(start, start + len(index_shape))
    if not values.size or not any(values.shape[axis] > 1 and values.strides[axis] for axis in index_axes):
        return None
    values = xp.moveaxis(values, tuple(index_axes), tuple(range(len(index_axes))))
    return Selection(view.transpose(*by_axis, *other_axes), tuple(by_axis.values()), values)


def is_basic(item: Any) -> bool:
    """Whether this part of a key selects a view."""
    return _is_range(item) or (np.isscalar(item) and not isinstance(item, bool | np.bool_))


def _is_range(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def _items(xp: Any, key: Any) -> list[Any] | None:
    """The parts of the key, with lists and foreign arrays made arrays of `xp`."""
    items = list(key) if isinstance(key, tuple) else [key]
    for at, item in enumerate(items):
        if not is_basic(item):
            try:
                items[at] = xp.asarray(item)
            except (TypeError, ValueError):
                return None
            if items[at].dtype.kind not in "biu":
                return None
    return items


def _split(array: Array, items: list[Any]) -> tuple[Array, dict[int, Array]] | None:
    """The view that the slices and integers select, and the integer array that indexes each of its other axes."""
    named_axes = sum(_axes_taken(item) for item in items)
    basic: list[Any] = []
    arrays: dict[int, Array] = {}
    axis = 0
    for item in items:
        if is_basic(item):
            basic.append(item)
            axis += array.ndim - named_axes if item is Ellipsis else _is_range(item)
        else:
            # A lone True indexes an axis of its own.
            new_axes = (_EVERYTHING,) * _axes_taken(item) or (None,)
            arrays[axis] = item if item.ndim or item.dtype != bool else item.reshape(1)
            basic += new_axes
            axis += len(new_axes)
    view = array[tuple(basic)]
    by_axis: dict[int, Array] = {}
    for axis, item in arrays.items():
        if item.dtype == bool and item.shape != view.shape[axis : axis + item.ndim]:
            return None
        by_axis.update(enumerate(item.nonzero() if item.dtype == bool else [item], axis))
    return view, by_axis


def _axes_taken(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if not is_basic(item) and item.dtype == bool else 1


def _adjacent(items: list[Any]) -> bool:
    """Whether the arrays and integers stand side by side. If not, their axes come first in the result."""
    places = [at for at, item in enumerate(items) if not _is_range(item)]
    return places[-1] - places[0] < len(places)
