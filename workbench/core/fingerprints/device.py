"""Queues kernels/fingerprint.cu behind the work that makes an array. Nothing here waits for that work."""

from __future__ import annotations

import ctypes
import os
import struct
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from workbench.core.bits import FORMATS
from workbench.core.cuda import nvrtc
from workbench.core.fingerprints.fingerprint import FINGERPRINT, SKETCHED, Memory, Slot, lane_type

MOST_AXES = 8

_BLOCK, _FEW_ARRAYS, _MOST_ARRAYS = 256, 4, 128
_LANES_PER_BLOCK, _MOST_BLOCKS = 1 << 15, 2048
_SLOT_BYTES = FINGERPRINT.itemsize
_PAGE_BYTES = 8192 * _SLOT_BYTES
_HEAD, _AXIS, _ARRAY = struct.Struct("4Q"), struct.Struct("Qq"), struct.Struct("QQII")
_ARRAYS_AT = _HEAD.size + MOST_AXES * _AXIS.size
_ONE = struct.Struct(f"3Q{_ARRAYS_AT - 24}xQQII")
_TYPES = {
    name: 4 + SKETCHED.index(lane_type(fmt)) if lane_type(fmt) in SKETCHED else (8, 16, 32, 64).index(fmt.width)
    for name, fmt in FORMATS.items()
}


class _Page(NamedTuple):
    partial: int
    finished: int
    memory: memoryview


class Launcher:
    """Hands out the slots of one page after another. A page is used again once nothing holds its slots."""

    def __init__(self, device: int) -> None:
        previous = driver.ctxGetCurrent()
        runtime.setDevice(device)
        self._context = driver.ctxGetCurrent()
        self._for_few = nvrtc.kernel("fingerprint.cu", "fingerprint", MOST_ARRAYS=_FEW_ARRAYS).ptr
        self._for_many = nvrtc.kernel("fingerprint.cu", "fingerprint", MOST_ARRAYS=_MOST_ARRAYS).ptr
        self._own_stream = cupy.cuda.Stream(non_blocking=True)
        self._free: list[_Page] = []
        self._used = 0
        self._turn_page()
        driver.ctxSetCurrent(previous or self._context)
        self._lock = threading.Lock()
        self._argument = ctypes.create_string_buffer(_ARRAYS_AT + _MOST_ARRAYS * _ARRAY.size)
        self._arguments = ctypes.c_void_p(ctypes.addressof(self._argument))
        self._table = ctypes.addressof(self._arguments)

    def launch_one(self, array: Memory) -> Slot:
        """A shortcut for the commonest case, in which the host's microseconds show."""
        address, fmt, size, axes, _, stream, _ = array
        with self._lock:
            start = self._used
            if not axes and start < _PAGE_BYTES and driver.ctxGetCurrent() == self._context:
                lanes, (partial, finished, _) = size * fmt.lanes, self._page
                blocks = min(-(-lanes // _LANES_PER_BLOCK), _MOST_BLOCKS) or 1
                _ONE.pack_into(
                    self._argument, 0, partial + start, finished + start, 1, address, lanes, _TYPES[fmt.name], blocks
                )
                driver.launchKernel(self._for_few, blocks, 1, 1, _BLOCK, 1, 1, 0, stream, self._table, 0)
                self._used = start + _SLOT_BYTES
                return self._slots, start
        return self.launch([array])[0]

    def launch(self, arrays: Sequence[Memory]) -> list[Slot]:
        """They are ready on one stream. Each is contiguous, unless it is the only one."""
        if driver.ctxGetCurrent() != self._context:
            with self._in_context():
                return self.launch(arrays)
        slots: list[Slot] = []
        with self._lock:
            while len(slots) < len(arrays):
                if self._used == _PAGE_BYTES:
                    self._turn_page()
                room = min(_MOST_ARRAYS, (_PAGE_BYTES - self._used) // _SLOT_BYTES)
                slots += self._launch(arrays[len(slots) : len(slots) + room])
        return slots

    def _launch(self, arrays: Sequence[Memory]) -> list[Slot]:
        argument, page, start, blocks = self._argument, self._page, self._used, 0
        axes = arrays[0].lane_axes()[::-1] if arrays[0].axes else ()
        _HEAD.pack_into(argument, 0, page.partial + start, page.finished + start, len(arrays), len(axes))
        for number, axis in enumerate(axes):
            _AXIS.pack_into(argument, _HEAD.size + number * _AXIS.size, *axis)
        at = _ARRAYS_AT
        for address, fmt, size, _, _, _, _ in arrays:
            lanes = size * fmt.lanes
            blocks += min(-(-lanes // _LANES_PER_BLOCK), _MOST_BLOCKS) or 1
            _ARRAY.pack_into(argument, at, address, lanes, _TYPES[fmt.name], blocks)
            at += _ARRAY.size
        kernel = self._for_few if len(arrays) <= _FEW_ARRAYS else self._for_many
        driver.launchKernel(kernel, blocks, 1, 1, _BLOCK, 1, 1, 0, arrays[0].stream, self._table, 0)
        self._used += len(arrays) * _SLOT_BYTES
        return [(self._slots, offset) for offset in range(start, self._used, _SLOT_BYTES)]

    def _turn_page(self) -> None:
        self._page = page = self._free.pop() if self._free else self._new_page()
        _done_flags(page)[:] = 0
        self._slots, self._used = np.frombuffer(page.memory, np.uint8), 0
        weakref.finalize(self._slots, self._take_back, page, os.getpid()).atexit = False

    def _take_back(self, page: _Page, process: int) -> None:
        """A forked process does not have the page, and a kernel that is not done may yet write there."""
        if process == os.getpid() and _done_flags(page).all():
            self._free.append(page)

    def _new_page(self) -> _Page:
        """Pages are never freed, since that waits for the GPU. There are as many as were ever in use at once."""
        size = _PAGE_BYTES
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


def _done_flags(page: _Page) -> np.ndarray:
    return np.frombuffer(page.memory, FINGERPRINT)["is_done"]
