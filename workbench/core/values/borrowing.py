"""Lets our kernels read another library's GPU array after our function has returned.

DLPack orders the owner's work before ours, but not ours before what the owner does next: overwrite the array, or
free it and hand its memory to another.
"""

from __future__ import annotations

import sys
import weakref
from contextlib import suppress
from typing import Any

from workbench.core.arrays import Array, on_device
from workbench.core.frameworks import framework_of, view_of


def borrow(value: Any) -> Array:
    """`view_of(value)`. Once that and its views are dropped, the owner waits for CuPy's current stream."""
    array = view_of(value)
    if array is value or not on_device(array):
        return array
    ours = sys.modules["cupy"].cuda.get_current_stream(array.device.id)
    theirs = framework_of(value).stream_pointer(array.device.id)
    if theirs != ours.ptr and not (ours.ptr and ours.is_capturing()):
        weakref.finalize(array if array.base is None else array.base, _hand_back, array.device, ours, theirs)
    return array


def _hand_back(device: Any, ours: Any, theirs: int | None) -> None:
    """For an owner that does not tell which stream it works on, the host waits."""
    cuda = sys.modules["cupy"].cuda
    with suppress(cuda.runtime.CUDARuntimeError), device:  # the next call reports a lost context
        if theirs is None:
            ours.synchronize()
        else:
            passed = ours.record()
            cuda.runtime.streamWaitEvent(theirs, passed.ptr)
