"""Queues kernels/fingerprint.cu behind the work that makes an array. Nothing here waits for that work."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from workbench.core.bits import FORMATS
from workbench.core.cuda import nvrtc
from workbench.core.fingerprints.fingerprint import FINGERPRINT, SKETCHED, Memory, Slot, lane_type

MOST_AXES = 8

_BLOCK, _MOST_ARRAYS = 256, 128
_LANES_PER_BLOCK, _MOST_BLOCKS = 1 << 15, 2048
_PAGE_SLOTS = 8192
_SLOT_BYTES = FINGERPRINT.itemsize
_HEAD, _AXIS, _ARRAY = struct.Struct("4Q"), struct.Struct("Qq"), struct.Struct("QQII")
_ARRAYS_AT = _HEAD.size + MOST_AXES * _AXIS.size
_TYPES = {
    name: 4 + SKETCHED.index(lane_type(fmt)) if lane_type(fmt) in SKETCHED else (8, 16, 32, 64).index(fmt.width)
    for name, fmt in FORMATS.items()
}


def fingerprints(arrays: Sequence[Memory]) -> list[Slot]:
    """They lie on one GPU and are ready on one stream. Each is contiguous, unless it is the only one."""
    return _launcher(arrays[0].device).launch(arrays)


class _Page(NamedTuple):
    partial: int
    finished: int
    buffer: memoryview


class _Lease:
    """A page while its slots are handed out and read."""

    def __init__(self, page: _Page, free: list[_Page]) -> None:
        self.page, self.used, self._free, self._process = page, 0, free, os.getpid()
        self._is_done = np.frombuffer(page.buffer, FINGERPRINT)["is_done"]
        self._is_done[:] = 0

    def __del__(self, getpid: Any = os.getpid) -> None:
        """A forked process does not have the page, and a kernel that is not done may yet write there."""
        if self._process == getpid() and 0 not in self._is_done[: self.used].tolist():
            self._free.append(self.page)


class _Launcher:
    def __init__(self, device: int) -> None:
        previous = driver.ctxGetCurrent()
        runtime.setDevice(device)
        self._context = driver.ctxGetCurrent()
        self._kernel = nvrtc.kernel("fingerprint.cu", "fingerprint")
        self._own_stream = cupy.cuda.Stream(non_blocking=True)
        self._free: list[_Page] = []
        self._lease = _Lease(self._new_page(), self._free)
        driver.ctxSetCurrent(previous or self._context)
        self._lock = threading.Lock()
        self._argument = ctypes.create_string_buffer(_ARRAYS_AT + _MOST_ARRAYS * _ARRAY.size)
        self._arguments = ctypes.c_void_p(ctypes.addressof(self._argument))

    def launch(self, arrays: Sequence[Memory]) -> list[Slot]:
        if driver.ctxGetCurrent() != self._context:
            with self._in_context():
                return self.launch(arrays)
        slots: list[Slot] = []
        with self._lock:
            while len(slots) < len(arrays):
                if self._lease.used == _PAGE_SLOTS:
                    self._lease = _Lease(self._free.pop() if self._free else self._new_page(), self._free)
                room = min(_MOST_ARRAYS, _PAGE_SLOTS - self._lease.used)
                slots += self._launch(arrays[len(slots) : len(slots) + room], self._lease)
        return slots

    def _launch(self, arrays: Sequence[Memory], lease: _Lease) -> list[Slot]:
        argument, page, start, blocks = self._argument, lease.page, lease.used * _SLOT_BYTES, 0
        axes = arrays[0].lane_axes()[::-1] if arrays[0].axes else ()
        _HEAD.pack_into(argument, 0, page.partial + start, page.finished + start, len(arrays), len(axes))
        for number, axis in enumerate(axes):
            _AXIS.pack_into(argument, _HEAD.size + number * _AXIS.size, *axis)
        for number, array in enumerate(arrays):
            lanes = array.size * array.format.lanes
            blocks += min(-(-lanes // _LANES_PER_BLOCK), _MOST_BLOCKS) or 1
            at = _ARRAYS_AT + number * _ARRAY.size
            _ARRAY.pack_into(argument, at, array.address, lanes, _TYPES[array.format.name], blocks)
        table = ctypes.addressof(self._arguments)
        driver.launchKernel(self._kernel.ptr, blocks, 1, 1, _BLOCK, 1, 1, 0, arrays[0].stream, table, 0)
        lease.used += len(arrays)
        return [Slot(page.buffer, at, lease) for at in range(start, lease.used * _SLOT_BYTES, _SLOT_BYTES)]

    def _new_page(self) -> _Page:
        """Pages are never freed, since that waits for the GPU. There are as many as were ever in use at once."""
        size = _PAGE_SLOTS * _SLOT_BYTES
        partial, finished = runtime.malloc(size), runtime.hostAlloc(size, runtime.hostAllocMapped)
        runtime.memsetAsync(partial, 0, size, self._own_stream.ptr)
        self._own_stream.synchronize()
        return _Page(partial, finished, memoryview((ctypes.c_ubyte * size).from_address(finished)).cast("B"))

    @contextmanager
    def _in_context(self) -> Iterator[None]:
        previous = driver.ctxGetCurrent()
        driver.ctxSetCurrent(self._context)
        try:
            yield
        finally:
            driver.ctxSetCurrent(previous)


@functools.cache
def _launcher(device: int) -> Any:
    return _Launcher(device)
