"""Lets our kernels read another library's GPU array after our function has returned.

DLPack orders the owner's work before ours, but not ours before what the owner does next: overwrite the array, or
free it and hand its memory to another.
"""

from __future__ import annotations

import sys
import weakref
from contextlib import suppress
from typing import Any

from workbench.core.arrays import Array, adopt, is_torch, on_device


def borrow(value: Any) -> Array:
    """`adopt(value)`. Once that and its views are dropped, the owner waits for CuPy's current stream."""
    array = adopt(value)
    if array is value or not on_device(array):
        return array
    ours = sys.modules["cupy"].cuda.get_current_stream(array.device.id)
    theirs = sys.modules["torch"].cuda.current_stream(value.device).cuda_stream if is_torch(value) else None
    if theirs != ours.ptr and not (ours.ptr and ours.is_capturing()):
        weakref.finalize(array if array.base is None else array.base, _hand_back, array.device, ours, theirs)
    return array


def _hand_back(device: Any, ours: Any, theirs: int | None) -> None:
    """Only PyTorch tells which stream it works on. For any other owner, the host waits."""
    cuda = sys.modules["cupy"].cuda
    with suppress(cuda.runtime.CUDARuntimeError), device:  # the next call reports a lost context
        if theirs is None:
            ours.synchronize()
        else:
            passed = ours.record()
            cuda.runtime.streamWaitEvent(theirs, passed.ptr)
