"""The memory in which a rewritten kernel sums. kernels/exact_atomics/shadow.cuh has its layout."""

from __future__ import annotations

import ctypes
import enum
import functools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from workbench.core.cuda import nvrtc
from workbench.core.cuda.launching import launch_words

PAGE_TARGETS = 128
WORDS = {4: 12, 8: 69}
"""The most tiles that a page can claim, by the bytes of a target."""

_TILE_BYTES = 8 * PAGE_TARGETS
_BOOKKEEPING_BYTES = 12  # a tile's key, and its entry in the list of those claimed
_FEWEST_TILES = 256
_SHARE_OF_GPU_MEMORY = 16
_FOLD = "exact_atomics/fold.cu"


class Failure(enum.Flag):
    OUT_OF_ROOM = 1
    NOT_IN_GLOBAL_MEMORY = 2


class _Tally(ctypes.Structure):
    _fields_ = (("claimed_tiles", ctypes.c_uint32), ("failures", ctypes.c_uint32))


def bytes_for(tiles: int) -> int:
    return _TILE_BYTES + tiles * (_TILE_BYTES + _BOOKKEEPING_BYTES)


def tiles_that_always_suffice(array_bytes: Iterable[int], target_sizes: Iterable[int]) -> int:
    """For any addends to every element of these arrays. An array may begin and end within a page."""
    sizes = list(target_sizes)
    claimed = sum((nbytes // (PAGE_TARGETS * size) + 2) * WORDS[size] for nbytes in array_bytes for size in sizes)
    return max(1 << (2 * claimed - 1).bit_length(), _FEWEST_TILES)


class Shadow:
    """One for each GPU. Launches on several streams take turns with it."""

    def __init__(self) -> None:
        import cupy

        self._cuda = cupy.cuda
        affordable = cupy.cuda.Device().mem_info[1] // _SHARE_OF_GPU_MEMORY // (_TILE_BYTES + _BOOKKEEPING_BYTES)
        self.most_tiles: int = 1 << (affordable.bit_length() - 1)
        self.tiles = 0
        self._memory: Any = None
        self._is_free = cupy.cuda.Event(disable_timing=True)
        self._lock = threading.Lock()

    @property
    def address(self) -> int:
        return int(self._memory.ptr)

    @contextmanager
    def turn(self, tiles: int) -> Iterator[None]:
        """Within the block, launch one kernel on the current stream, and then `fold`."""
        stream = self._cuda.get_current_stream()
        with self._lock:
            stream.wait_event(self._is_free)
            if tiles > self.tiles:
                self._grow(tiles, stream)
            self._cuda.runtime.memsetAsync(self.address, 0, ctypes.sizeof(_Tally), stream.ptr)
            try:
                yield
            finally:
                self._launch("clear")
                self._is_free.record(stream)

    def fold(self) -> None:
        self._launch("fold")

    def wait_for_failures(self) -> Failure:
        stream, runtime, tally = self._cuda.get_current_stream(), self._cuda.runtime, _Tally()
        size = ctypes.sizeof(tally)
        runtime.memcpyAsync(ctypes.addressof(tally), self.address, size, runtime.memcpyDeviceToHost, stream.ptr)
        stream.synchronize()
        return Failure(tally.failures)

    def _grow(self, tiles: int, stream: Any) -> None:
        """Not from CuPy's pool, which an experiment may have replaced."""
        self._is_free.synchronize()
        self._memory, self.tiles = None, 0
        self._memory = self._cuda.Memory(bytes_for(tiles))
        self._cuda.runtime.memsetAsync(self.address, 0, bytes_for(tiles), stream.ptr)
        self.tiles = tiles

    def _launch(self, name: str) -> None:
        kernel = nvrtc.kernel(_FOLD, name)
        blocks = min(nvrtc.resident_blocks(kernel, PAGE_TARGETS), self.tiles // 2)
        launch_words(kernel, blocks, PAGE_TARGETS, (self.address, self.tiles))


@functools.cache
def shadow_of(_device: int) -> Shadow:
    """Call it while that GPU is the current one."""
    return Shadow()
