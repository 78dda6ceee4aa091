"""Gives a run other rows of its batched arguments, at a chosen address and with chosen strides."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.core.arrays import Array, array_module, on_device_of
from workbench.core.bits import Format
from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import framework_of, view_of
from workbench.core.values.copies import with_replaced
from workbench.core.values.nested import arrays_in
from workbench.core.values.outputs import flatten
from workbench.core.values.regions import ALIGNMENT, ArrayLayout, allocate, space_of
from workbench.execution.controls.control import InProcess, Phase, Run
from workbench.execution.targets.function import Function


class BatchedArray(NamedTuple):
    argument: int | str
    path: str
    """Within that argument."""
    axis: int

    def holder(self, function: Function) -> Any:
        return function.args if isinstance(self.argument, int) else function.kwargs

    def of(self, function: Function) -> Any:
        return arrays_in(self.holder(function)[self.argument], "")[self.path]


class Strides(enum.Enum):
    """The values describe them to the user."""

    DENSE = "dense"
    GIVEN = "the strides as given"
    TRANSPOSED = "axes in the opposite order in memory"
    PADDED = f"gaps of {ALIGNMENT} bytes along the outermost axis"
    SPACED = "a gap after each element"


@dataclass(frozen=True)
class Arrangement(InProcess[Any]):
    """A batch of `size` rows. Position i holds the given row `first + i * step`, counted round and round."""

    phase = Phase.ARRAYS

    arrays: tuple[BatchedArray, ...]
    size: int
    first: int = 0
    step: int = 1
    halved: tuple[int, ...] = ()
    """With 0, the values at even positions are halved; with 1, those at odd ones."""
    offset: int = 0
    """Bytes past an aligned address, rounded up to whole elements."""
    lead: int = 0
    """Position 0 gets the alignment that this position would have."""
    strides: Strides = Strides.DENSE

    def apply(self, run: Run, report: Any) -> None:
        _replace_arrays(run, self.arrays, lambda each, array: self._build(array, each.axis))

    def rows(self, given: int) -> np.ndarray:
        """The row at each position, out of so many given."""
        return (self.first + self.step * np.arange(self.size)) % given

    def bits(self, array: Any, axis: int) -> Array:
        """The new array's bit patterns, with a last axis for the lanes of an element."""
        leaf = flatten(view_of(array))[0]
        with on_device_of(leaf.bits):
            xp = array_module(leaf.bits)
            bits = leaf.bits.reshape(*leaf.shape, leaf.format.lanes).take(xp.asarray(self.rows(leaf.shape[axis])), axis)
            for parity in self.halved:
                chosen = (*[slice(None)] * axis, slice(parity, None, 2))
                bits[chosen] = _halved(bits[chosen], leaf.format)
        return bits

    def layout(self, given: Array, axis: int) -> ArrayLayout:
        """That of the new array, with its offset from an aligned address."""
        shape, itemsize = (*given.shape[:axis], self.size, *given.shape[axis + 1 :]), given.itemsize
        inner_first = list(reversed(range(given.ndim)))
        if not given.flags.c_contiguous:
            inner_first.sort(key=lambda each: abs(given.strides[each]) or np.inf)
        if self.strides is Strides.TRANSPOSED:
            inner_first.reverse()
        strides, stride = list(given.strides), itemsize * (2 if self.strides is Strides.SPACED else 1)
        for each in () if self.strides is Strides.GIVEN else inner_first:
            is_padded = self.strides is Strides.PADDED and each == inner_first[-1] and given.ndim > 1
            strides[each] = stride + ALIGNMENT if is_padded else stride
            stride *= max(shape[each], 1)
        offset = -(-self.offset // itemsize) * itemsize + self.lead * strides[axis]
        return ArrayLayout(offset % ALIGNMENT, shape, given.dtype, tuple(strides), None)

    def _build(self, array: Any, axis: int) -> Any:
        given, bits = view_of(array), self.bits(array, axis)
        layout = self.layout(given, axis)
        reaches = [max(length - 1, 0) * stride for length, stride in zip(layout.shape, layout.strides, strict=True)]
        before = -sum(min(reach, 0) for reach in reaches)
        # No less memory than was given, in case compiled code takes the size for granted.
        size = max(sum(map(abs, reaches)) + given.itemsize, given.nbytes)
        raw = allocate(space_of(given), size, layout.offset - before)
        lanes = ArrayLayout(before, bits.shape, bits.dtype, (*layout.strides, bits.itemsize), None)
        with on_device_of(raw):
            raw.fill(0)
            lanes.view(raw)[...] = bits
            wait_for_gpu()  # another library may read it from a stream of its own
            return framework_of(array).array_like(array, layout._replace(offset=before).view(raw), raw[before:])


@dataclass(frozen=True, eq=False)
class Substitution(InProcess[Any]):
    """Gives arrays other values, which may have another shape."""

    phase = Phase.ARRAYS

    values: Mapping[BatchedArray, np.ndarray]

    def apply(self, run: Run, report: Any) -> None:
        _replace_arrays(run, self.values, self._build)

    def _build(self, each: BatchedArray, array: Any) -> Any:
        values = np.ascontiguousarray(self.values[each])
        raw = allocate(space_of(view_of(array)), values.nbytes, 0)
        with on_device_of(raw):
            raw[...] = array_module(raw).asarray(values.reshape(-1).view(np.uint8))
            wait_for_gpu()
            layout = ArrayLayout(0, values.shape, values.dtype, values.strides, None)
            return framework_of(array).array_like(array, layout.view(raw), raw)


def _replace_arrays(run: Run, chosen: Iterable[BatchedArray], build: Callable[[BatchedArray, Any], Any]) -> None:
    function, made = run.function, {}
    arrays = [(each, each.of(function)) for each in chosen]
    for each, array in arrays:
        if (id(array), each.axis) not in made:  # one array that is passed twice stays one
            made[id(array), each.axis] = build(each, array)
    for argument, holder in {each.argument: each.holder(function) for each, _ in arrays}.items():
        new = {id(array): made[id(array), each.axis] for each, array in arrays if each.argument == argument}
        run.until_read.callback(holder.__setitem__, argument, holder[argument])
        holder[argument] = with_replaced(holder[argument], new)
    run.merges_leaves = False
    wait_for_gpu()


def _halved(bits: Array, fmt: Format) -> Array:
    """Halving keeps an index or a probability in range. Masks, negative labels, NaNs and tiny values stay."""
    where, number = array_module(bits).where, fmt.unsigned.type
    if fmt.kind != "float":
        is_halved = bits > number(1) if fmt.kind == "unsigned" else (bits > number(1)) & (bits < fmt.sign)
        return where(is_halved, bits >> number(1), bits)
    one, exponent = number(1 << fmt.mantissa_bits), bits & fmt.infinity
    return where((exponent > one) & (exponent < fmt.infinity), bits - one, bits)
