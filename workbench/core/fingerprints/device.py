"""Queues kernels/fingerprint.cu behind the work that makes an array. Nothing here waits for that work."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import struct
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from workbench.core.cuda import nvrtc
from workbench.core.fingerprints.fingerprint import FINGERPRINT, KERNEL_TYPES, MOST_STRIDED, Memory, Slot, in_lanes

_BLOCK, _MOST_ARRAYS, _MOST_AXES = 256, 128, 8
_SLOT_BYTES = FINGERPRINT.itemsize
_PAGE_BYTES = 8192 * _SLOT_BYTES
_HEAD, _AXIS, _ARRAY = struct.Struct("3Q"), struct.Struct("Qq"), struct.Struct("QQHHI")
_LAYOUT_BYTES = _MOST_AXES * _AXIS.size
_ARRAYS_AT = _HEAD.size + MOST_STRIDED * _LAYOUT_BYTES


class _Page(NamedTuple):
    partial: int
    finished: int
    memory: memoryview


class _OpenPage(NamedTuple):
    slots: np.ndarray
    partial: int
    finished: int


class _Kernel(NamedTuple):
    address: int
    lanes_per_turn: int
    resident_blocks: int

    @classmethod
    def of(cls, most_arrays: int, lanes_per_turn: int) -> _Kernel:
        kernel = nvrtc.kernel("fingerprint.cu", "fingerprint", MOST_ARRAYS=most_arrays)
        return cls(kernel.ptr, lanes_per_turn, nvrtc.resident_blocks(kernel, _BLOCK))


class Launcher:
    """Hands out the slots of one page after another. A page is used again once nothing holds its slots."""

    def __init__(self, device: int) -> None:
        previous = driver.ctxGetCurrent()
        runtime.setDevice(device)
        self._context = driver.ctxGetCurrent()
        self._for_few, self._for_many = _Kernel.of(MOST_STRIDED, 1 << 13), _Kernel.of(_MOST_ARRAYS, 1 << 15)
        self._own_stream = cupy.cuda.Stream(non_blocking=True)
        self._free: list[_Page] = []
        self._page, self._used = self._open_page(), 0
        driver.ctxSetCurrent(previous or self._context)
        self._lock = threading.Lock()
        self._argument = ctypes.create_string_buffer(_ARRAYS_AT + _MOST_ARRAYS * _ARRAY.size)
        self._arguments = ctypes.c_void_p(ctypes.addressof(self._argument))
        self._table = ctypes.addressof(self._arguments)

    def for_native_code(self) -> tuple[Any, ...]:
        """Give what kernels/speedups/launcher.h needs to launch by itself, into pages of its own."""

        def next_page() -> _OpenPage:
            with self._lock:
                return self._open_page()

        library = ctypes.CDLL("libcuda.so.1")
        calls = [ctypes.cast(library[name], ctypes.c_void_p).value for name in ("cuLaunchKernel", "cuCtxGetCurrent")]
        return *calls, self._context, self._for_few, self._for_many, _PAGE_BYTES // _SLOT_BYTES, next_page

    def launch(self, arrays: Sequence[Memory]) -> list[Slot]:
        """They are ready on one stream."""
        if driver.ctxGetCurrent() != self._context:
            with self._in_context():
                return self.launch(arrays)
        with self._lock:
            count = len(arrays)
            if count <= MOST_STRIDED and self._used + count * _SLOT_BYTES <= _PAGE_BYTES:
                return self._launch(self._for_few, arrays)
            slots: list[Slot] = []
            while len(slots) < count:
                if self._used == _PAGE_BYTES:
                    self._page, self._used = self._open_page(), 0
                room = min(_MOST_ARRAYS, (_PAGE_BYTES - self._used) // _SLOT_BYTES)
                slots += self._launch(self._for_many, arrays[len(slots) : len(slots) + room])
            return slots

    def _launch(self, kernel: _Kernel, arrays: Sequence[Memory]) -> list[Slot]:
        buffer, partial, finished = self._page
        argument, offset, blocks = self._argument, self._used, 0
        slots: list[Slot] = []
        _HEAD.pack_into(argument, 0, partial + offset, finished + offset, len(arrays))
        for number, (address, fmt, size, axes, _, _, _) in enumerate(arrays):
            lanes, layout = size * fmt.lanes, b""
            if axes:
                at, layout = _HEAD.size + number * _LAYOUT_BYTES, _packed_layout(axes, fmt.lanes)
                argument[at : at + len(layout)] = layout  # type: ignore[call-overload]
            blocks += _blocks_for(kernel, lanes)
            at = _ARRAYS_AT + number * _ARRAY.size
            _ARRAY.pack_into(argument, at, address, lanes, KERNEL_TYPES[fmt.name], len(layout) // _AXIS.size, blocks)
            slots.append((buffer, offset))
            offset += _SLOT_BYTES
        driver.launchKernel(kernel.address, blocks, 1, 1, _BLOCK, 1, 1, 0, arrays[0].stream, self._table, 0)
        self._used = offset
        return slots

    def _open_page(self) -> _OpenPage:
        page = self._free.pop() if self._free else self._new_page()
        _done_flags(page)[:] = 0
        slots = np.frombuffer(page.memory, np.uint8)
        weakref.finalize(slots, self._take_back, page, os.getpid()).atexit = False
        return _OpenPage(slots, page.partial, page.finished)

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


@functools.lru_cache(maxsize=4096)
def _blocks_for(kernel: _Kernel, lanes: int) -> int:
    """One wave, since a second would leave most of the GPU idle, in which all take as many turns."""
    turns = math.ceil(lanes / kernel.lanes_per_turn) or 1
    return math.ceil(turns / math.ceil(turns / kernel.resident_blocks))


@functools.lru_cache(maxsize=4096)
def _packed_layout(axes: tuple[tuple[int, int], ...], lanes: int) -> bytes:
    return b"".join(_AXIS.pack(*axis) for axis in reversed(in_lanes(axes, lanes)))


def _done_flags(page: _Page) -> np.ndarray:
    return np.frombuffer(page.memory, FINGERPRINT)["is_done"]
