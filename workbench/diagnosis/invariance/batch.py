"""Which of a function's arrays hold the batch, and what can be made of them."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from workbench.core.arrays import on_device_of
from workbench.core.bits import has_format
from workbench.core.errors import WorkbenchError, brief
from workbench.core.frameworks import framework_of, view_of
from workbench.core.phrases import counted
from workbench.core.values.nested import arrays_in
from workbench.core.values.regions import ALIGNMENT
from workbench.execution.controls.arrangement import Arrangement, BatchedArray
from workbench.execution.targets.function import Function

BatchAxis = int | Sequence[int | None]


class InputBatch:
    """`axis` is that of the outputs."""

    def __init__(self, function: Function, arrays: Iterable[BatchedArray], axis: int) -> None:
        self.function, self.arrays, self.axis = function, tuple(arrays), axis
        self._given = [(each.of(function), each.axis) for each in self.arrays]
        self._views = [(view_of(array), axis) for array, axis in self._given]
        self.size: int = self._views[0][0].shape[self.arrays[0].axis]
        self.elements: int = self._views[0][0].size
        self.nbytes: int = sum(view.nbytes for view, _ in self._views)
        self.can_be_placed = not any(framework_of(array).chooses_layout for array, _ in self._given)
        self.given = Arrangement(self.arrays, self.size, step=int(self.size > 1))

    @classmethod
    def of(cls, function: Function, batch_axis: BatchAxis) -> InputBatch:
        """The arrays that `batch_axis` names. In a container, those that are as long as the first."""
        axes, arrays, size = _axes(function, batch_axis), [], None
        for argument, axis in axes.items():
            lengths = _lengths(function, argument, axis)
            if not lengths:
                raise WorkbenchError(
                    f"{argument_name(argument)} holds no plain, dense array of numbers with an axis {axis}. If the "
                    "batch is another argument, give an axis or None for each, as in batch_axis=(None, 0)."
                )
            size = next(iter(lengths.values())) if size is None else size
            if size not in lengths.values():
                raise WorkbenchError(
                    f"{argument_name(argument)} has {counted(next(iter(lengths.values())), 'row')} along axis {axis}, "
                    f"but the batch has {size:,}. Give None in batch_axis for an argument that is not batched."
                )
            arrays += [each for each, length in lengths.items() if length == size]
        if not size:
            raise WorkbenchError("The batch is empty. Give it at least one row.")
        return cls(function, arrays, next(iter(axes.values())))

    @classmethod
    def guessed(cls, function: Function) -> InputBatch | None:
        """The first array with two axes or more, and those as long beside it and among the keywords."""
        for argument in (*range(len(function.args)), *function.kwargs):
            for each in _lengths(function, argument, 1):
                batch = cls(function, [each._replace(axis=0)], 0)
                return batch.plus(batch.as_long(dict.fromkeys([argument, *function.kwargs])))
        return None

    def plus(self, arrays: Iterable[BatchedArray]) -> InputBatch:
        return InputBatch(self.function, [*self.arrays, *arrays], self.axis)

    def as_long(self, arguments: Iterable[int | str]) -> list[BatchedArray]:
        """The arrays in these arguments that are not batched, but could be by their shape."""
        lengths = (pair for argument in arguments for pair in _lengths(self.function, argument, self.axis).items())
        return [each for each, length in lengths if length == self.size and each not in self.arrays]

    def arranged(self, size: int, first: int = 0, step: int = 1) -> Arrangement:
        return Arrangement(self.arrays, size, first % self.size, step if size > 1 and self.size > 1 else 0)

    def copies(self, row: int, size: int) -> Arrangement:
        """A batch in which each position has the same row, and so the same neighbours."""
        return self.arranged(size, row, 0)

    def alignments(self, arrangement: Arrangement, positions: Any) -> np.ndarray:
        """For each position and each array, the bytes by which that row lies past an aligned address."""
        layouts = ((arrangement.layout(view, axis), axis) for view, axis in self._views)
        starts = [layout.offset + np.asarray(positions) * layout.strides[axis] for layout, axis in layouts]
        return np.stack(starts, axis=-1) % ALIGNMENT

    def strides(self, arrangement: Arrangement) -> list[int]:
        """Those that matter, of all the arrays."""
        layouts = (arrangement.layout(view, axis) for view, axis in self._views)
        return [step for each in layouts for step, length in zip(each.strides, each.shape, strict=True) if length > 1]

    def have_equal_values(self, one: Arrangement, other: Arrangement) -> bool:
        for (array, axis), (view, _) in zip(self._given, self._views, strict=True):
            with on_device_of(view):
                if (one.bits(array, axis) != other.bits(array, axis)).any():
                    return False
        return True

    @property
    def is_uniform(self) -> bool:
        """Whether each array holds one value throughout."""
        for (array, axis), (view, _) in zip(self._given, self._views, strict=True):
            with on_device_of(view):
                bits = self.given.bits(array, axis)
                elements = bits.reshape(bits.size // bits.shape[-1], bits.shape[-1])
                if (elements != elements[:1]).any():
                    return False
        return True


def argument_name(argument: int | str, path: str = "") -> str:
    return f"`args[{argument}]{path}`" if isinstance(argument, int) else f"`{argument}{path}`"


def _axes(function: Function, batch_axis: Any) -> dict[int | str, int]:
    arguments: list[int | str] = [*range(len(function.args)), *function.kwargs]
    if not arguments:
        raise WorkbenchError(f"{function.name} is given no arguments, so there is no batch. Pass it, as in args=(x,).")
    is_one_for_each = isinstance(batch_axis, tuple | list)
    axes = list(batch_axis) if is_one_for_each else [batch_axis]
    given = [axis for axis in axes if axis is not None]
    if not given or any(isinstance(axis, bool) or not isinstance(axis, numbers.Integral) for axis in given):
        raise WorkbenchError(
            f"batch_axis={brief(batch_axis)} is not allowed: give the axis of the first argument, "
            "or a tuple with an axis or None for each argument, and at least one axis."
        )
    if is_one_for_each and len(axes) not in (len(function.args), len(arguments)):
        raise WorkbenchError(
            f"batch_axis={brief(batch_axis)} does not fit {counted(len(function.args), 'positional argument')}. "
            "Give an axis or None for each, and then for all the keyword arguments or for none."
        )
    return {argument: int(axis) for argument, axis in zip(arguments, axes, strict=False) if axis is not None}


def _lengths(function: Function, argument: int | str, axis: int) -> dict[BatchedArray, int]:
    value = function.args[argument] if isinstance(argument, int) else function.kwargs[argument]
    return {
        BatchedArray(argument, path, axis % len(array.shape)): array.shape[axis]
        for path, array in arrays_in(value, "").items()
        if _can_be_rearranged(array) and -len(array.shape) <= axis < len(array.shape)
    }


def _can_be_rearranged(array: Any) -> bool:
    framework = framework_of(array)
    return framework.parts(array) is None and framework.can_be_rearranged(array) and _holds_numbers(array)


def _holds_numbers(array: Any) -> bool:
    try:
        return has_format(view_of(array).dtype)
    except WorkbenchError:
        return False
