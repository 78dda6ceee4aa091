"""Takes the fingerprints of arrays, wherever they are."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.bits import Format, format_of
from workbench.core.fingerprints import host
from workbench.core.fingerprints.fingerprint import HOST, MOST_STRIDED, Memory, Slot


def fingerprints(arrays: Sequence[Memory]) -> list[Slot]:
    """Those on the host are done on return. Arrays of one GPU and stream share a launch."""
    if not arrays:
        return []
    device, stream = arrays[0].device, arrays[0].stream
    for each in arrays:
        if each.device != device or each.stream != stream or (each.axes and len(arrays) > MOST_STRIDED):
            return _in_groups(arrays)
    return list(map(host.fingerprint, arrays)) if device == HOST else launcher(device).launch(arrays)


def _in_groups(arrays: Sequence[Memory]) -> list[Slot]:
    groups: dict[tuple[int, int, int], list[int]] = {}
    for number, array in enumerate(arrays):
        groups.setdefault((array.device, array.stream, number // MOST_STRIDED if array.axes else -1), []).append(number)
    slots: dict[int, Slot] = {}
    for numbers in groups.values():
        slots.update(zip(numbers, fingerprints([arrays[number] for number in numbers]), strict=True))
    return [slots[number] for number in range(len(arrays))]


def memory_of(array: Array, fmt: Format | None = None) -> Memory:
    """Describe a NumPy or CuPy array. With `fmt`, it is the contiguous lanes of values of that format."""
    size = array.size // fmt.lanes if fmt else array.size
    fmt = fmt or format_of(array.dtype)
    strides = [stride // array.itemsize for stride in array.strides]
    axes = () if array.flags.c_contiguous else tuple(zip(array.shape, strides, strict=True))
    if not on_device(array):
        return Memory(np.asarray(array).ctypes.data, fmt, size, axes, owner=array)
    stream = sys.modules["cupy"].cuda.get_current_stream(array.device.id)
    return Memory(array.data.ptr, fmt, size, axes, array.device.id, stream.ptr, array)


@functools.cache
def launcher(device: int) -> Any:
    from workbench.core.fingerprints.device import Launcher

    return Launcher(device)
