"""Seeds the global and the unseeded random generators, and replaces the system's entropy."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from workbench.core import lineage, seeding
from workbench.core.frameworks import global_sources, loaded_frameworks
from workbench.core.frameworks.framework import OpaqueState
from workbench.core.lineage import Fixed, Stream
from workbench.core.usercode import UserCode
from workbench.core.values.snapshot import Snapshot
from workbench.execution.controls.control import Control, Run
from workbench.execution.controls.restore import Restore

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
        seed = self._for(SYSTEM_ENTROPY)
        patches.enter_context(seeding.start_stream(seed, Fixed.SYSTEM_ENTROPY))
        entropy = _Entropy(seed, user)

        def read(count: int) -> bytes:
            if line := user.calling_line():
                report[line] = None
            return entropy.read(count)

        def read_unless_seeded(count: int) -> bytes:
            stream = lineage.current()  # it is another within the function's own `wb.seed`
            return stream.read(count) if stream and Fixed.NEW_GENERATORS in stream.fixed else read(count)

        for name, source in unseeded_sources(run.conditions[Restore].state).items():
            if source.seed is not None:
                source.seed(self._for(name))
        for replacement in (*seeding.system_entropy(read), *seeding.unseeded_randoms(read_unless_seeded)):
            patches.replace(*replacement)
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
    """Generators start again for each task of a forked worker, so that it does not matter which worker takes it.

    Ids and tokens do not, since workers name their files by them.
    """

    def __init__(self, seed: int, user: UserCode) -> None:
        self._seed, self._user, self._process = seed, user, os.getpid()
        self._of_the_call = self._of_the_task = Stream(seed, "call", Fixed.SYSTEM_ENTROPY)
        self._task: FrameType | None = None

    def read(self, count: int) -> bytes:
        if os.getpid() == self._process:
            return self._of_the_call.read(count)
        if set(lineage.callers()[:-1]) != {"random"}:  # through which alone a generator gets its seed
            return (lineage.current() or self._of_the_call).read(count, self._seed)
        if (task := self._task_in_worker()) is not self._task:
            self._task, self._of_the_task = task, Stream(self._seed, "task", Fixed.SYSTEM_ENTROPY)
        return self._of_the_task.read(count)

    def _task_in_worker(self) -> FrameType | None:
        """The outermost frame of the user's code that was entered after the fork."""
        task = None
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals.get("__name__") == "multiprocessing.process":
                break
            task = frame if self._user.owns_frame(frame) else task
        return task
