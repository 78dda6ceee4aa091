"""The few calls into CUPTI that `capture` makes.

NVIDIA's bindings are tied to one minor version of CUDA, so installing them would replace the user's libraries.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Protocol

import numpy as np

_CONCURRENT_KERNEL = 10
_FLUSH_FORCED = 1
_BufferRequest = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_BufferReturn = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class CuptiError(Exception):
    """With CUPTI's name for it."""


class KernelRecord(ctypes.Structure):
    """The start of `CUpti_ActivityKernel9`. Later versions only add to it."""

    _fields_ = (
        ("kind", c_uint32),
        ("_caches", c_uint32 * 3),
        ("start_ns", c_uint64),
        ("end_ns", c_uint64),
        ("_completed", c_uint64),
        ("device", c_uint32),
        ("_context", c_uint32),
        ("stream", c_uint32),
        *((f"{shape}_{axis}", ctypes.c_int32) for shape in ("grid", "block") for axis in "xyz"),
        ("_memory_and_ids", c_uint32 * 7),
        ("name", c_char_p),
    )


class Receiver(Protocol):
    def next_buffer_bytes(self) -> int: ...

    def keep(self, kernels: Iterator[KernelRecord]) -> None: ...


class Cupti:
    """Get it from `load`, which keeps it, since CUPTI holds on to its callbacks for good."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._callbacks = _BufferRequest(self._give_buffer), _BufferReturn(self._take_buffer)
        self._buffers: dict[int, np.ndarray] = {}

    def start(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        self._call("cuptiActivityEnable", _CONCURRENT_KERNEL)

    def stop(self) -> None:
        self._call("cuptiActivityDisable", _CONCURRENT_KERNEL)

    def flush(self) -> None:
        self._call("cuptiActivityFlushAll", _FLUSH_FORCED)

    def dropped(self) -> int:
        """The records lost since the last call."""
        self._call("cuptiActivityGetNumDroppedRecords", None, 0, byref(count := c_size_t()))
        return count.value

    def timestamp(self) -> int:
        self._call("cuptiGetTimestamp", byref(now := c_uint64()))
        return now.value

    def _call(self, name: str, *args: Any) -> None:
        if status := self._library[name](*args):
            self._library.cuptiGetResultString(c_int(status), byref(text := c_char_p()))
            raise CuptiError((text.value or b"error %d" % status).decode())

    def _give_buffer(self, address: Any, size: Any, most_records: Any) -> None:
        address[0], size[0], most_records[0] = None, 0, 0  # this declines, should what follows fail
        buffer = np.zeros(self._receiver.next_buffer_bytes() // 8, np.uint64)
        if buffer.size:
            self._buffers[buffer.ctypes.data] = buffer
            address[0], size[0] = buffer.ctypes.data, buffer.nbytes

    def _take_buffer(self, _context: int, _stream: int, address: int, _size: int, filled: int) -> None:
        self._receiver.keep(self._kernels_in(address, filled))
        self._buffers.pop(address, None)

    def _kernels_in(self, address: int, filled: int) -> Iterator[KernelRecord]:
        record = c_void_p()
        arguments = c_void_p(address), c_size_t(filled), byref(record)
        while filled and not self._library.cuptiActivityGetNextRecord(*arguments) and record.value:
            if (kernel := KernelRecord.from_address(record.value)).kind == _CONCURRENT_KERNEL:
                yield kernel


@functools.cache
def load(path: Path) -> Cupti:
    """Or the library of that name that PyTorch or JAX has loaded, since two would not know of each other."""
    try:
        return Cupti(ctypes.CDLL(path.name, os.RTLD_NOLOAD))
    except OSError:
        return Cupti(ctypes.CDLL(str(path)))
