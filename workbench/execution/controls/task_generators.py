"""Notes which of a call's threads and pool tasks draw from one generator, or gives each its own numbers."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from workbench.core.frameworks import global_sources
from workbench.core.frameworks.framework import OpaqueState
from workbench.core.references import Origin, Variable
from workbench.core.usercode import UserCode
from workbench.core.values.reachable import ReachableState
from workbench.execution.controls.control import InProcess, Run
from workbench.execution.controls.patches import unpatched

_SEARCHED_TASKS = 8  # a search is slow, and a shared generator is within reach of the first few


@dataclass(frozen=True)
class TaskGenerators(InProcess[dict[str, list[int]]]):
    """For tasks that run one at a time. Reports, by shared generator, the tasks that drew from it, in their order."""

    new_report = dict

    apart: tuple[str, ...] = ()
    """The generators to seed anew for each task."""

    def apply(self, run: Run, report: dict[str, list[int]]) -> None:
        draws = _Draws(run.function.user, self.apart)
        run.task_contexts.append(draws.of_task)
        run.afterwards.append(lambda: report.update(draws.shared()))


class _Draws:
    def __init__(self, user: UserCode, apart: tuple[str, ...]) -> None:
        self._user, self._apart = user, apart
        self._sources: dict[int, tuple[str, OpaqueState]] = {}
        self._drawers: dict[int, list[int]] = defaultdict(list)
        self._started = self._running = 0

    def shared(self) -> dict[str, list[int]]:
        return {self._sources[key][0]: tasks for key, tasks in self._drawers.items() if len(tasks) > 1}

    @contextmanager
    def of_task(self, index: int, work: Callable[..., Any], args: Any, kwargs: Any) -> Iterator[None]:
        self._started += 1
        self._running += 1
        number, is_alone = self._started, self._running == 1
        with unpatched():
            if number <= _SEARCHED_TASKS:
                self._search(work, args, kwargs)
            before = [(key, name, source, source.save()) for key, (name, source) in list(self._sources.items())]
            for _, name, source, _ in before:
                if name in self._apart and source.seed:
                    source.seed(index)
        try:
            yield
        finally:
            self._running -= 1
            for key, name, source, state in before:
                if name in self._apart:
                    source.load(state)
                elif is_alone and number == self._started and source.save() != state:  # else another may have drawn
                    self._drawers[key].append(index)

    def _search(self, work: Callable[..., Any], args: Any, kwargs: Any) -> None:
        given = {"task": work, "args": args, "kwargs": kwargs}
        if isinstance(thread := getattr(work, "__self__", None), threading.Thread):
            given |= {name: vars(thread).get(f"_{name}") for name in ("target", "args", "kwargs")}
        reach = ReachableState([Variable(given, name, Origin(name)) for name in given], self._user)
        for name, source in [*global_sources().items(), *((origin.path, each) for origin, each in reach.states)]:
            if source.seed:
                self._sources.setdefault(id(source.owner), (name, source))
