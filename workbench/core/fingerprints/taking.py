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
from workbench.core.fingerprints.fingerprint import HOST, Memory, Slot


def fingerprint(array: Memory) -> Slot:
    return host.fingerprint(array) if array.device == HOST else _launcher(array.device).launch_one(array)


def fingerprints(arrays: Sequence[Memory]) -> list[Slot]:
    """Those on the host are done on return. Contiguous arrays of one GPU and stream share a launch."""
    if len(arrays) <= 1:
        return list(map(fingerprint, arrays))
    _, _, _, _, device, stream, _ = arrays[0]
    if device != HOST and all(not each.axes and each.device == device and each.stream == stream for each in arrays):
        return _launcher(device).launch(arrays)
    slots: dict[int, Slot] = {}
    launches: dict[tuple[int, int, int], list[int]] = {}
    for number, array in enumerate(arrays):
        if array.device == HOST:
            slots[number] = host.fingerprint(array)
        else:
            launches.setdefault((array.device, array.stream, number if array.axes else -1), []).append(number)
    for (gpu, _, _), numbers in launches.items():
        slots.update(zip(numbers, _launcher(gpu).launch([arrays[number] for number in numbers]), strict=True))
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
def _launcher(device: int) -> Any:
    from workbench.core.fingerprints.device import Launcher

    return Launcher(device)
