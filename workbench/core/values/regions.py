"""Arrays as ranges of bytes, so that views of one buffer are saved, copied and sent together."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.core.arrays import Array, on_device, on_device_of
from workbench.core.devices import require_cupy, wait_for_gpu
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks import framework_of, view_of
from workbench.core.frameworks.framework import Rebuilder
from workbench.core.references import Origin
from workbench.core.values.nested import identity

ALIGNMENT = 256
"""A copy's address equals the original's modulo this; libraries choose their kernels by alignment."""

MemorySpace = Literal["host", "pinned"] | int
"""An int is the number of a GPU."""


class ArrayLayout(NamedTuple):
    """Where an array lies in a region. It holds no memory, so it can be sent to another process."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    rebuilder: Rebuilder | None

    def view(self, raw: Array) -> Array:
        if on_device(raw):
            return type(raw)(self.shape, self.dtype, raw.data + self.offset, self.strides)
        return np.ndarray(self.shape, self.dtype, raw, self.offset, self.strides)

    def array(self, raw: Array) -> Any:
        """An array of the original's library."""
        assert self.rebuilder is not None
        return self.rebuilder(self.view(raw), raw[self.offset :])


@dataclass(eq=False)
class Region:
    """Arrays that overlap, and the bytes that they span."""

    origin: Origin
    arrays: list[Any]
    layouts: list[ArrayLayout]
    raw: Array

    @property
    def movable(self) -> bool:
        return all(layout.rebuilder for layout in self.layouts)

    def copy(self, margin: int = 0, shift: int = 0) -> Array:
        """The bytes in new memory, aligned as they are plus `shift`, with `margin` uninitialized bytes at each end."""
        block = allocate(space_of(self.raw), self.raw.size + 2 * margin, address(self.raw) + shift - margin)
        with on_device_of(block):
            block[margin : margin + self.raw.size] = self.raw
        return block

    def arrays_on(self, raw: Array) -> Iterator[tuple[Any, Any]]:
        """Each array, and its like on a copy of the bytes."""
        return ((array, layout.array(raw)) for array, layout in zip(self.arrays, self.layouts, strict=True))


def memory_of(array: Any) -> Array | None:
    """A view of an array that is plain memory which a call could write."""
    if framework_of(array).is_writable_memory(array):
        with suppress(WorkbenchError):
            return view if (view := view_of(array)).size and view.itemsize else None
    return None


def regions_of(arrays: Iterable[tuple[Origin, Any]]) -> list[Region]:
    """In the order of `arrays`, since addresses vary. Host and device memory share one address space."""
    distinct: dict[Any, tuple[Origin, Any]] = {}
    for origin, array in arrays:
        distinct.setdefault(identity(array), (origin, array))
    found = [(*pair, view) for pair in distinct.values() if (view := memory_of(pair[1])) is not None]
    groups: list[list[int]] = []
    end = 0
    for (low, high), index in sorted((_byte_span(view), index) for index, (*_, view) in enumerate(found)):
        if low >= end:
            groups.append([])
        groups[-1].append(index)
        end = max(end, high)
    return [_region(*zip(*(found[index] for index in group), strict=True)) for group in sorted(map(sorted, groups))]


def _region(origins: tuple[Origin, ...], arrays: tuple[Any, ...], views: tuple[Array, ...]) -> Region:
    lows, highs = zip(*map(_byte_span, views), strict=True)
    low, size = min(lows), max(highs) - min(lows)
    if on_device(views[0]):
        raw = device_bytes(views[0].device.id, low, size, owner=views)
    else:
        read_only = not any(view.flags.writeable for view in views)
        interface = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (low, read_only)}
        raw = np.asarray(SimpleNamespace(__array_interface__=interface, owner=views))
    layouts = [
        ArrayLayout(address(view) - low, view.shape, view.dtype, view.strides, framework_of(array).rebuilder(array))
        for array, view in zip(arrays, views, strict=True)
    ]
    return Region(origins[0], list(arrays), layouts, raw)


def address(array: Array) -> int:
    return array.data.ptr if on_device(array) else array.ctypes.data


def _byte_span(array: Array) -> tuple[int, int]:
    """The addresses from the lowest byte that the array reaches to just past the highest."""
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return address(array) + below, address(array) + above + array.itemsize


def device_bytes(device: int, start: int, size: int, owner: object = None) -> Array:
    cupy = sys.modules["cupy"]
    return cupy.ndarray(
        (size,), np.uint8, cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(start, size, owner, device), 0)
    )


def space_of(raw: Array) -> MemorySpace:
    if on_device(raw):
        return raw.device.id
    cupy = sys.modules.get("cupy")
    # Copies to and from pinned memory are asynchronous, so ordinary memory would hide missing synchronization.
    is_pinned = cupy and wait_for_gpu() and cupy.cuda.runtime.pointerGetAttributes(address(raw)).type == 1
    return "pinned" if is_pinned else "host"


def allocate(space: MemorySpace, size: int, aligned_as: int) -> Array:
    if space == "host":
        block = np.empty(size + ALIGNMENT, np.uint8)
    elif space == "pinned":
        pinned = require_cupy("Pinned memory").cuda.alloc_pinned_memory(size + ALIGNMENT)
        block = np.frombuffer(pinned, np.uint8, size + ALIGNMENT)
    else:
        cupy = require_cupy("Device memory")
        with cupy.cuda.Device(space):
            block = cupy.empty(size + ALIGNMENT, np.uint8)
    skip = (aligned_as - address(block)) % ALIGNMENT
    return block[skip : skip + size]
