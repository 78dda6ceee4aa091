"""The memory in which a rewritten kernel sums. kernels/exact_atomics/shadow.cuh has its layout."""

from __future__ import annotations

import ctypes
import enum
import functools
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic
from typing import Any, NamedTuple

from workbench.core.cuda import nvrtc
from workbench.core.cuda.graph_capture import is_capturing
from workbench.core.cuda.launching import launch_words
from workbench.core.devices import beside_captures

PAGE_TARGETS = 128
WORDS = {4: 12, 8: 69}
"""The most tiles that a page can claim, by the bytes of a target."""

_TILE_BYTES = 8 * PAGE_TARGETS
_BOOKKEEPING_BYTES = 12  # a tile's key, and its entry in the list of those claimed
_FEWEST_TILES = 256
_FEWEST_ADDENDS_FOR_A_CARRY = 256  # a digit has at most 55 bits, and a word 63
_FIRST_TRIAL_TILES, _GROWTH = 1 << 14, 4
_SHARE_OF_GPU_MEMORY = 16
_LONGEST_WAIT = 2.0
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_FOLD = "exact_atomics/fold.cu"


class Failure(enum.Flag):
    OUT_OF_ROOM = 1
    NOT_IN_GLOBAL_MEMORY = 2


class Tally(ctypes.Structure):
    _fields_ = (("claimed_tiles", ctypes.c_uint32), ("failures", ctypes.c_uint32))


def bytes_for(tiles: int) -> int:
    return _TILE_BYTES + tiles * (_TILE_BYTES + _BOOKKEEPING_BYTES)


def tiles_that_always_suffice(array_bytes: Iterable[int], target_sizes: Iterable[int]) -> int:
    """For any addends to every element of these arrays. An array may begin and end within a page."""
    sizes = list(target_sizes)
    pages = ((nbytes // (PAGE_TARGETS * size) + 2, size) for nbytes in array_bytes for size in sizes)
    return _tiles_for_claims(sum(count * WORDS[size] for count, size in pages))


def tiles_for_addends(nbytes: int) -> int:
    """For so many bytes of addends, wherever they go. Each 4 bytes may claim a tile, and so may a carry."""
    return _tiles_for_claims(nbytes // 4 + nbytes // 4 // _FEWEST_ADDENDS_FOR_A_CARRY)


def _tiles_for_claims(claimed: int) -> int:
    return max(1 << (2 * claimed - 1).bit_length(), _FEWEST_TILES)


class Table(NamedTuple):
    """Zeroed memory of `bytes_for(tiles)`. Its methods work on CuPy's current stream."""

    address: int
    tiles: int

    def fold(self) -> None:
        self._launch_over_tiles("fold")

    def clear(self) -> None:
        self._launch_over_tiles("clear")
        launch_words(nvrtc.kernel(_FOLD, "reset_tally"), 1, 1, self)

    def zero(self) -> None:
        from cupy import cuda

        cuda.runtime.memsetAsync(self.address, 0, bytes_for(self.tiles), cuda.get_current_stream().ptr)

    def trap_on_failure(self) -> None:
        """For a launch that nobody waits for."""
        launch_words(nvrtc.kernel(_FOLD, "trap_on_failure"), 1, 1, self)

    def wait_for_tally(self) -> Tally:
        from cupy import cuda

        stream, runtime, tally = cuda.get_current_stream(), cuda.runtime, Tally()
        size = ctypes.sizeof(tally)
        runtime.memcpyAsync(ctypes.addressof(tally), self.address, size, runtime.memcpyDeviceToHost, stream.ptr)
        stream.synchronize()
        return tally

    def _launch_over_tiles(self, name: str) -> None:
        kernel = nvrtc.kernel(_FOLD, name)
        launch_words(kernel, min(nvrtc.resident_blocks(kernel, PAGE_TARGETS), self.tiles // 2), PAGE_TARGETS, self)


class Shadow:
    """One for each GPU. Launches on several streams take turns with it."""

    def __init__(self) -> None:
        import cupy

        self._cuda = cupy.cuda
        total = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["totalGlobalMem"]
        affordable = total // _SHARE_OF_GPU_MEMORY // (_TILE_BYTES + _BOOKKEEPING_BYTES)
        self.most_tiles: int = 1 << (affordable.bit_length() - 1)
        self._table, self._crowded_tiles = Table(0, 0), 0
        self._memory: Any = None
        self._is_free = cupy.cuda.Event(disable_timing=True)
        self._lock = threading.Lock()

    def turn(self, tiles: int) -> AbstractContextManager[Table]:
        """Within the block, launch one kernel on the current stream, and then `fold`. A full GPU gives fewer tiles."""
        return self._in_graph(tiles) if is_capturing() else self._shared(tiles)

    def tiles_to_try(self, ample: int) -> int:
        """For a launch that can be made twice. Near the `ample` room it takes that, as no launch must then wait."""
        trial = max(self._crowded_tiles * _GROWTH, _FIRST_TRIAL_TILES)
        is_worth_it = trial * _GROWTH < ample and self._table.tiles < ample
        return trial if is_worth_it and not is_capturing() and self._drains_soon() else ample

    def wait_for_failures(self, table: Table) -> Failure:
        """A crowded table is slow even if it was enough, so the next trial is larger."""
        tally = table.wait_for_tally()
        if tally.claimed_tiles * _GROWTH > table.tiles:
            self._crowded_tiles = max(self._crowded_tiles, table.tiles)
        return Failure(tally.failures)

    def _drains_soon(self) -> bool:
        """The host must wait for a trial, which it may not if the current stream is waiting for the host."""
        stream, deadline = self._cuda.get_current_stream(), monotonic() + _LONGEST_WAIT
        with self._lock, beside_captures():
            stream.wait_event(self._is_free)
            while not (is_idle := stream.done) and monotonic() < deadline:
                continue
        return bool(is_idle)

    @contextmanager
    def _shared(self, tiles: int) -> Iterator[Table]:
        stream = self._cuda.get_current_stream()
        with self._lock, beside_captures():
            stream.wait_event(self._is_free)
            if tiles > self._table.tiles:
                self._grow(tiles)
            try:
                yield self._table
            finally:
                self._table.clear()
                self._is_free.record(stream)

    @contextmanager
    def _in_graph(self, tiles: int) -> Iterator[Table]:
        """A graph may be replayed at any time, so it allocates a table of its own."""
        runtime, stream = self._cuda.runtime, self._cuda.get_current_stream().ptr
        table = Table(runtime.mallocAsync(bytes_for(tiles), stream), tiles)
        try:
            table.zero()
            yield table
        finally:
            runtime.freeAsync(table.address, stream)

    def _grow(self, tiles: int) -> None:
        """Not from CuPy's pool, which an experiment may have replaced."""
        self._is_free.synchronize()
        self._memory, self._table = None, Table(0, 0)
        while self._memory is None:
            try:
                self._memory = self._cuda.Memory(bytes_for(tiles))
            except self._cuda.runtime.CUDARuntimeError as error:
                if error.status != _OUT_OF_MEMORY or tiles <= _FEWEST_TILES:
                    raise
                tiles //= 2
        self._table = Table(self._memory.ptr, tiles)
        self._table.zero()


@functools.cache
def shadow_of(_device: int) -> Shadow:
    """Call it while that GPU is the current one."""
    return Shadow()
