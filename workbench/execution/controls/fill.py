"""Fills the memory that a call allocates, and puts guard bands around it."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import framework_of, loaded_frameworks
from workbench.core.references import Origin
from workbench.core.values.regions import device_bytes, regions_of
from workbench.execution.controls import numpy_allocator
from workbench.execution.controls.control import AtStart, InProcess, Launch, Phase, Run
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.controls.patches import unpatched
from workbench.execution.controls.patterns import GUARD_BYTES, ZERO, Buffers, Pattern, paint
from workbench.execution.controls.preloading import preload

HOST_MEMORY, DEVICE_MEMORY = "memory from malloc", "fresh device memory"
"""A program's two buffers."""

_MOST_HELD_BYTES = 1 << 30
_MOST_HELD_BLOCKS = 2048


@dataclass(frozen=True)
class Fill(InProcess[Buffers], AtStart[Buffers]):
    """A buffer's name is that of the line that asks for it."""

    phase = Phase.ALLOCATORS
    new_report = Buffers

    pattern: Pattern = ZERO
    only: str | None = None
    """The one buffer that gets the pattern. The others get zero."""

    def pattern_for(self, buffer: str) -> Pattern:
        return self.pattern if self.only in (None, buffer) else ZERO

    def apply(self, run: Run, report: Buffers) -> None:
        run.during_call.enter_context(np.errstate(all="ignore"))  # sound code may compute with filler and discard it
        _Allocations(self, run, report).install()

    def at_start(self, launch: Launch, report: Buffers) -> None:
        report.names |= dict.fromkeys([DEVICE_MEMORY, HOST_MEMORY] if launch.gpu else [HOST_MEMORY])
        launch.tell_the_agent("FILL", self.pattern_for(DEVICE_MEMORY).word & 0xFFFF_FFFF)
        # glibc fills with the complement of this, but not the small blocks that it keeps for each thread.
        launch.variables["MALLOC_PERTURB_"] = str(self.byte_for_malloc ^ 0xFF)
        tunables = [launch.given.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"]
        launch.variables["GLIBC_TUNABLES"] = ":".join(filter(None, tunables))

    def in_words(self, buffer: str) -> str:
        return f"the byte {self.byte_for_malloc:#04x}" if buffer == HOST_MEMORY else self.pattern.name

    @property
    def byte_for_malloc(self) -> int:
        """0xff cannot be had, since its complement turns the fill off."""
        return min(self.pattern_for(HOST_MEMORY).word & 0xFF, 0xFE)


@dataclass(frozen=True)
class FilledSites(AtStart[Any]):
    """Logs the call sites at which a binary allocates, and fills what some of them get. It goes with a `Fill`."""

    slowdown = 5.0

    byte: int
    sites: frozenset[int]

    def at_start(self, launch: Launch, report: Any) -> None:
        preload(launch, "allocations.c", "The library that fills allocations")
        launch.variables["WORKBENCH_FILLED_BYTE"] = str(self.byte)
        launch.variables |= {f"WORKBENCH_FILLED_SITE_{site}": "1" for site in self.sites}


class _Allocations:
    """CuPy's memory always gets bands. Other arrays do only with `everywhere`, as each then becomes a view."""

    def __init__(self, fill: Fill, run: Run, report: Buffers) -> None:
        self._fill, self._bands = fill, run.conditions.get(GuardBands) or GuardBands()
        self._run, self._report = run, report
        self._held: list[tuple[str, Array]] = []
        self._held_bytes = 0
        self._lock = threading.RLock()

    def install(self) -> None:
        run, patches = self._run, self._run.during_call
        run.afterwards.append(self._check_bands)
        for framework in loaded_frameworks():
            for owner, name in framework.unwritten_allocators:
                patches.replace(owner, name, functools.partial(self._make, True))
            for owner, name in framework.zeroed_allocators if self._bands.everywhere else ():
                patches.replace(owner, name, functools.partial(self._make, False))
        if run.is_disposable:
            patches.enter_context(numpy_allocator.filling(lambda: self._next()[1:] if patches.in_call() else None))
        if run.gpu:
            self._replace_device_allocator()
        if run.gpu and run.is_disposable:
            self._fill_cached_blocks()

    def _next(self) -> tuple[str, Pattern, Pattern]:
        """The name, fill and guard of the buffer that is being allocated."""
        line = self._run.function.user.calling_line()
        name = f"the buffer allocated at {line}" if line else "a buffer that a library allocates"
        self._report.names[name] = None
        return name, self._fill.pattern_for(name), self._bands.pattern_for(name)

    def _hold(self, name: str, block: Array) -> None:
        with self._lock:
            self._held.append((name, block))
            self._held_bytes += block.size
            if self._held_bytes > _MOST_HELD_BYTES or len(self._held) > _MOST_HELD_BLOCKS:
                self._check_bands()

    def _check_bands(self) -> None:
        with self._lock, unpatched():
            wait_for_gpu()
            for name, block in self._held:
                self._report.check(name, block, self._bands.pattern_for(name))
            self._held, self._held_bytes = [], 0

    def _make(self, unwritten: bool, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        guarded = self._bands.everywhere and self._run.function.user.owns_frame(sys._getframe(2))
        with unpatched():
            array = original(*args, **kwargs)
            return array if "out" in kwargs else self._prepared(array, unwritten, guarded)

    def _prepared(self, array: Any, unwritten: bool, guarded: bool) -> Any:
        name, fill, guard = self._next()
        for region in regions_of([(Origin(name), array)]):
            cuda = sys.modules["cupy"].cuda if on_device(region.raw) else None
            if cuda and (stream := framework_of(array).stream_pointer(region.raw.device.id)) is not None:
                cuda.runtime.streamSynchronize(stream)  # its memory may still be in use there
            if unwritten:
                paint(region.raw, fill, None)
            if guarded and region.movable:
                paint(block := region.copy(GUARD_BYTES), None, guard)
                self._hold(name, block)
                array = region.layouts[0].array(block[GUARD_BYTES:-GUARD_BYTES])
            if cuda:
                cuda.get_current_stream(region.raw.device.id).synchronize()
        return array

    def _fill_cached_blocks(self) -> None:
        """For allocators that cannot be replaced. Their free blocks would still hold the last call's results.

        Only in a child is no other thread taking one meanwhile.
        """
        for framework in loaded_frameworks():
            name = f"a buffer that {framework} allocates"
            for device, start, size in framework.cached_blocks():
                self._report.names[name] = None
                paint(device_bytes(device, start, size), self._fill.pattern_for(name), None)
        wait_for_gpu()

    def _replace_device_allocator(self) -> None:
        import cupy

        cuda, patches = cupy.cuda, self._run.during_call
        usual = cuda.get_allocator()

        def allocate(size: int) -> Any:
            if not size or not patches.in_call():
                return usual(size)
            (name, fill, guard), total = self._next(), size + 2 * GUARD_BYTES
            block = cupy.ndarray((total,), np.uint8, usual(total))
            # Blocks are held until the device is idle, so this one is not in use. Painting it on a stream of
            # our own therefore adds no order to the user's streams, which would hide missing synchronization.
            stream = _painting_stream(cuda.runtime.getDevice())
            paint(block, fill, guard, stream)
            stream.synchronize()
            self._hold(name, block)
            return block.data + GUARD_BYTES

        if cuda.memory._get_thread_local_allocator() is not None:
            patches.enter_context(cuda.using_allocator(allocate))
        else:
            patches.callback(cuda.set_allocator, usual)
            cuda.set_allocator(allocate)


@functools.cache
def _painting_stream(device: int) -> Any:
    return sys.modules["cupy"].cuda.Stream(non_blocking=True)
