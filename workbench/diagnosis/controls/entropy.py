"""Pins what a call takes from outside: the system's entropy, the global generators and the clock."""

from __future__ import annotations

import functools
import itertools
import os
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from workbench.diagnosis.controls.generators import Source, global_sources
from workbench.diagnosis.controls.patches import Patches
from workbench.diagnosis.controls.usercode import UserCode

SYSTEM_ENTROPY = "system entropy"

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")


class Clock(NamedTuple):
    """A clock that moves only when it is read, so that loops which wait for it still end."""

    start: float = 1_700_000_000.0
    tick: float = 1e-4


class _Entropy:
    """Starts again for each task of a forked worker, so that it does not matter which worker takes which task."""

    def __init__(self, seed: int, user: UserCode) -> None:
        self._seed, self._user, self._process = seed, user, os.getpid()
        self._task: FrameType | None = None
        self._generator = np.random.Generator(np.random.PCG64(seed))

    def read(self, count: int) -> bytes:
        if os.getpid() != self._process and (task := self._task_in_worker()) is not self._task:
            self._task, self._generator = task, np.random.Generator(np.random.PCG64(self._seed))
        return self._generator.bytes(count)

    def _task_in_worker(self) -> FrameType | None:
        """The outermost frame of the user's code that was entered after the fork."""
        task = None
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals.get("__name__") == "multiprocessing.process":
                break
            task = frame if self._user.owns_frame(frame) else task
        return task


def pin(patches: Patches, user: UserCode, sources: dict[str, Source], seed_for: Callable[[str], int]) -> list[str]:
    """Seed every source. Returns a list that gathers the lines which ask the system for entropy."""
    lines: list[str] = []
    entropy = _Entropy(seed_for(SYSTEM_ENTROPY), user)

    def urandom(_: Any, count: int) -> bytes:
        if (line := user.calling_line()) and line not in lines:
            lines.append(line)
        return entropy.read(count)

    def seed(original: Callable[..., None], a: Any = None, version: int = 2) -> None:
        original(urandom(None, 16) if a is None else a, version)

    for name, source in sources.items():
        if source.seed is not None:
            source.seed(seed_for(name))
    patches.replace(os, "urandom", urandom)
    patches.replace(random, "_urandom", urandom)  # `secrets` and NumPy draw their seeds here
    patches.replace(random, "seed", seed)
    patches.replace(random.Random, "seed", lambda original, self, *a, **k: seed(original.__get__(self), *a, **k))
    _forget_cupy_generators(patches)
    return lines


@contextmanager
def global_generators_kept() -> Iterator[None]:
    with Patches({}) as patches, ExitStack() as stack:
        _forget_cupy_generators(patches)
        for source in global_sources().values():
            stack.callback(source.load, source.save())
        yield


def _forget_cupy_generators(patches: Patches) -> None:
    """Their state cannot be read, so they are set aside. CuPy seeds new ones from the system when needed."""
    if (module := sys.modules.get("cupy.random._generator")) is not None:
        patches.assign(module, "_random_states", {})


def hold_clock(patches: Patches, user: UserCode, clock: Clock) -> list[str]:
    """Give the user's code, and no library, this clock. Returns a list that gathers the lines which read it."""
    lines: list[str] = []
    reads = itertools.count(1)

    def read(in_nanoseconds: bool, original: Callable[[], float]) -> float:
        if not user.owns_frame(sys._getframe(2)):
            return original()
        if (line := user.calling_line()) and line not in lines:
            lines.append(line)
        now = clock.start + next(reads) * clock.tick
        return int(now * 1e9) if in_nanoseconds else now

    for name in _CLOCKS:
        patches.replace(time, name, functools.partial(read, False))
        patches.replace(time, f"{name}_ns", functools.partial(read, True))
    return lines


def note_seeds(patches: Patches) -> list[str]:
    """Returns a list that gathers the seeds which the call gives to generators."""
    seeds: list[str] = []

    def noting(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        seeds.extend(repr(value) for value in (*args, *kwargs.values()) if isinstance(value, int | float | np.integer))
        return original(*args, **kwargs)

    seeders = {
        "random": ["seed"],
        "numpy.random": ["seed", "default_rng", "RandomState", "PCG64", "SeedSequence"],
        "cupy.random": ["seed", "default_rng", "RandomState"],
        "torch": ["manual_seed"],
    }
    for module, names in seeders.items():
        for name in names if module in sys.modules else ():
            patches.replace(sys.modules[module], name, noting)
    patches.replace(random.Random, "seed", noting)
    return seeds
