"""Seeds the global and the unseeded random generators, and replaces the system's entropy."""

from __future__ import annotations

import os
import random
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from workbench.frameworks import global_sources, loaded_frameworks
from workbench.frameworks.framework import OpaqueState
from workbench.harness.control import Control, Run
from workbench.harness.controls.restore import Restore
from workbench.usercode import UserCode
from workbench.values.snapshot import Snapshot

SYSTEM_ENTROPY = "system entropy"


@dataclass(frozen=True)
class Seed(Control[dict[str, None]]):
    """Reports the lines that ask the system for entropy."""

    new_report = dict

    value: int = 0
    only: str | None = None
    """The one generator, or SYSTEM_ENTROPY, that gets the value. The others get zero."""

    def apply(self, run: Run, report: dict[str, None]) -> None:
        user, patches = run.function.user, run.during_call
        entropy = _Entropy(self._for(SYSTEM_ENTROPY), user)

        def urandom(_: Any, count: int) -> bytes:
            if line := user.calling_line():
                report[line] = None
            return entropy.read(count)

        def seed(original: Callable[..., None], a: Any = None, version: int = 2) -> None:
            original(urandom(None, 16) if a is None else a, version)

        for name, source in unseeded_sources(run.conditions[Restore].state).items():
            if source.seed is not None:
                source.seed(self._for(name))
        patches.replace(os, "urandom", urandom)
        patches.replace(random, "_urandom", urandom)  # `secrets` and NumPy draw their seeds here
        patches.replace(random, "seed", seed)
        patches.replace(random.Random, "seed", lambda original, self, *a, **k: seed(original.__get__(self), *a, **k))
        for framework in loaded_frameworks():
            patches.enter_context(framework.unsaved_sources_replaced())

    def _for(self, name: str) -> int:
        return self.value if self.only in (None, name) else 0


@dataclass(frozen=True)
class SeedLog(Control[list[str]]):
    """Reports the seeds that the call itself gives to generators."""

    def apply(self, run: Run, report: list[str]) -> None:
        def noting(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            report.extend(
                repr(each) for each in (*args, *kwargs.values()) if isinstance(each, int | float | np.integer)
            )
            return original(*args, **kwargs)

        for framework in loaded_frameworks():
            for owner, name in framework.seeders:
                run.during_call.replace(owner, name, noting)


def unseeded_sources(state: Snapshot) -> dict[str, OpaqueState]:
    """The generators that `Seed` seeds, by name."""
    sources = ((origin, source) for origin, source in state.reachable.states if source.seed and not source.is_seeded)
    return {origin.path: source for origin, source in sources if not origin.is_argument} | global_sources()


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
