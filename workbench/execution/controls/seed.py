"""Seeds: of the global and the unseeded generators, of the system's entropy, and of Python's hashes."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from workbench.core import lineage, seeding
from workbench.core.frameworks import global_sources, loaded_frameworks
from workbench.core.frameworks.framework import OpaqueState
from workbench.core.lineage import Fixed, Stream
from workbench.core.phrases import listed
from workbench.core.usercode import UserCode
from workbench.core.values.snapshot import Snapshot
from workbench.execution.controls.code import INNER, globals_of
from workbench.execution.controls.control import AtStart, InProcess, Launch, Lines, Run, Setting
from workbench.execution.controls.restore import Restore
from workbench.execution.targets.function import Function

SYSTEM_ENTROPY = "system entropy"


_WARNING = "# Every call gets the same numbers. Where they must differ, as in training, call wb.seed(0) once instead."
_DRAWN = "random.getrandbits(32)"  # with a constant, two generators, and all ranks, would draw the same numbers


@dataclass
class Seeded:
    generators: list[str] = field(default_factory=list)
    entropy_lines: dict[str, None] = field(default_factory=dict)
    """Those that asked the system for entropy. A worker process cannot tell us its own."""
    can_be_told_apart: bool = True

    @property
    def in_words(self) -> dict[str, str]:
        """By what `Seed.only` takes."""
        if not self.can_be_told_apart:
            return {"": "what the program draws without a seed"}
        lines = list(self.entropy_lines)
        entropy = f"the entropy drawn at {listed(lines)}" if lines else "the system's entropy"
        return {name: f"`{name}`" for name in self.generators} | {SYSTEM_ENTROPY: entropy}


@dataclass(frozen=True)
class Seed(InProcess[Seeded], AtStart[Seeded]):
    """It fixes the system's entropy too, from which secrets come, so it has no code to paste. The two below do."""

    new_report = Seeded

    value: int = 0
    only: str | None = None
    """The one generator, or SYSTEM_ENTROPY, that gets the value. The others get zero."""

    def at_start(self, launch: Launch, report: Seeded) -> None:
        launch.tell_the_agent("SEED", self.value)
        report.can_be_told_apart = False

    def apply(self, run: Run, report: Seeded) -> None:
        user, patches = run.function.user, run.during_call
        seed = self._for(SYSTEM_ENTROPY)
        patches.enter_context(seeding.start_stream(seed, Fixed.SYSTEM_ENTROPY))
        entropy = _Entropy(seed, user)

        def read(count: int) -> bytes:
            if line := user.calling_line():
                report.entropy_lines[line] = None
            return entropy.read(count)

        def read_unless_seeded(count: int) -> bytes:
            stream = lineage.current()  # it is another within the function's own `wb.seed`
            return stream.read(count) if stream and Fixed.NEW_GENERATORS in stream.fixed else read(count)

        for name, source in unseeded_sources(run.conditions[Restore].state).items():
            report.generators.append(name)
            if source.seed is not None:
                source.seed(self._for(name))
        for replacement in (*seeding.system_entropy(read), *seeding.unseeded_randoms(read_unless_seeded)):
            patches.replace(*replacement)
        for framework in loaded_frameworks():
            patches.enter_context(framework.unsaved_sources_replaced())

    def _for(self, name: str) -> int:
        return self.value if self.only in (None, name) else 0


def seeding_global_generators(function: Function | None) -> Setting:
    """Seed them, and the unseeded ones among a function's globals and attributes."""
    lines = [_seeding("wb.seed(0, new_generators=False)")]
    if function is not None and (own := tuple(_own_generators(function))):
        lines.append(Lines("random", ("import random",), each_call=own))
    return Setting(lines=tuple(lines))


def seeding_new_generators() -> Setting:
    return Setting(lines=(_seeding("wb.seed(0, global_generators=False)"),))


@dataclass(frozen=True)
class HashSeed(Setting):
    @classmethod
    def of(cls, value: int) -> HashSeed:
        return cls((("PYTHONHASHSEED", str(value)),))

    @staticmethod
    def is_left_to_chance(environment: Mapping[str, str]) -> bool:
        return environment.get("PYTHONHASHSEED", "") in ("", "random")


@dataclass(frozen=True)
class SeedLog(InProcess[list[str]]):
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


def _seeding(call: str) -> Lines:
    """Every script has imported `random` before its first line, and `wb.seed` waits for the other libraries itself."""
    return Lines(
        "random", ("import workbench as wb",), each_call=(_WARNING,), around_the_call=(call,), acts_without_with=True
    )


def _own_generators(function: Function) -> Iterator[str]:
    """One in a closure has no name by which a line could reach it."""
    variables = globals_of(function) | {INNER: function.fn}
    for origin, source in function.reachable().states:
        if source.seed is None or source.is_seeded or origin.is_argument:
            continue
        for name in (origin.path, INNER + origin.steps, f"{INNER}.__self__{origin.steps}"):
            with suppress(Exception):  # it is not reached that way
                if line := _line_that_seeds(name, eval(name, variables), source.owner):
                    yield line
                    break


def _line_that_seeds(name: str, value: Any, generator: object) -> str | None:
    if getattr(value, "bit_generator", None) is generator:
        return f"{name}.bit_generator.state = type({name}.bit_generator)({_DRAWN}).state"
    method = "manual_seed" if hasattr(value, "manual_seed") else "seed"
    return f"{name}.{method}({_DRAWN})" if value is generator else None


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
