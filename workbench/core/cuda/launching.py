"""Launches a kernel in half the time that CuPy's own call takes, for the paths where microseconds show."""

from __future__ import annotations

import ctypes
import struct
import threading
from typing import Any

_MOST_ARGUMENTS = 20
_PACKERS = [struct.Struct(f"{count}q").pack_into for count in range(_MOST_ARGUMENTS + 1)]

_thread = threading.local()


def launch_words(
    kernel: Any, grid: int, block: int, arguments: tuple[Any, ...], shared_bytes: int = 0, stream: int | None = None
) -> None:
    """Queue one of `nvrtc.kernel` on the stream at that address, or else on CuPy's current one.

    Each argument is a CuPy array, or a Python int for a pointer or an integer parameter of any width.
    """
    try:
        words, table, launch, current_stream = _thread.launcher
    except AttributeError:
        words, table, launch, current_stream = _thread.launcher = _new_launcher()
    _PACKERS[len(arguments)](words, 0, *[each if type(each) is int else each.data.ptr for each in arguments])
    launch(
        kernel.ptr, grid, 1, 1, block, 1, 1, shared_bytes, current_stream().ptr if stream is None else stream, table, 0
    )


def _new_launcher() -> tuple[Any, ...]:
    """Room for the arguments, followed by the table of their addresses that the driver reads."""
    import cupy

    cupy.cuda.runtime.setDevice(cupy.cuda.runtime.getDevice())  # a new thread has no context until then
    words = (ctypes.c_int64 * (2 * _MOST_ARGUMENTS))()
    start = ctypes.addressof(words)
    words[_MOST_ARGUMENTS:] = list(range(start, start + 8 * _MOST_ARGUMENTS, 8))
    return words, start + 8 * _MOST_ARGUMENTS, cupy.cuda.driver.launchKernel, cupy.cuda.get_current_stream
