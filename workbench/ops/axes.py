"""Turns `axis=` into one form: the middle axis of an array of the shape (groups, length, width)."""

from __future__ import annotations

import math
import operator
from typing import Any

from workbench.core.arrays import Array
from workbench.core.errors import WorkbenchError, brief
from workbench.ops.operands import contiguous

Axis = int | tuple[int, ...] | None


def checked_axes(axis: Any, shape: tuple[int, ...], *, several: bool = True) -> tuple[int, ...]:
    """The axes in rising order, counted from 0. None names them all."""
    if axis is None:
        return tuple(range(len(shape)))
    given = axis if several and isinstance(axis, tuple) else (axis,)
    try:
        numbers = [operator.index(None if isinstance(each, bool) else each) for each in given]  # type: ignore[arg-type]
    except TypeError:
        legal = "an integer, a tuple of integers" if several else "one integer"
        raise WorkbenchError(f"axis={brief(axis)} is not allowed: give {legal} or None.") from None
    if not all(-len(shape) <= number < len(shape) for number in numbers):
        legal = f"Give axes from {-len(shape)} to {len(shape) - 1}." if shape else "It has no axes."
        raise WorkbenchError(f"axis={brief(axis)} is out of range for x, which has the shape {shape}. {legal}")
    axes = sorted({number % len(shape) for number in numbers})
    if len(axes) < len(numbers):
        raise WorkbenchError(f"axis={brief(axis)} names an axis twice. Give each once.")
    return tuple(axes)


def around(x: Array, axes: tuple[int, ...]) -> Array:
    """`x` with these axes as its middle one. It is a copy if other axes lie between them."""
    shape = x.shape
    length = math.prod(shape[axis] for axis in axes)
    first, last = (axes[0], axes[-1] + 1) if axes else (0, 0)
    if math.prod(shape[first:last]) == length and x.size:
        return x.reshape(math.prod(shape[:first]), length, math.prod(shape[last:]))
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return contiguous(x.transpose(*kept, *axes)).reshape(math.prod(shape[axis] for axis in kept), length, 1)
