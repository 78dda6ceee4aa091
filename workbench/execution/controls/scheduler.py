"""Lets one of a call's threads or pool tasks run at a time."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

_wait = threading.Condition.wait  # before anything replaces it


@dataclass(eq=False)
class ScheduledTask:
    index: int
    pool: Any = None
    workers: int = 1
    ready: Callable[[], bool] | None = None
    """Set while the task waits to be scheduled."""
    deadline: float = math.inf
    rank: float = 0.0
    done: bool = False


class Scheduler:
    """A task that runs for more than `patience` seconds may be waiting in C. It runs on beside the next."""

    def __init__(self, rank: Callable[[ScheduledTask], float], patience: float) -> None:
        self.caller = ScheduledTask(0)
        self.caller.rank = rank(self.caller)
        self.tasks: list[ScheduledTask] = []
        self._rank, self._patience = rank, patience
        self._live = [self.caller]
        self._changed = threading.Condition()
        self._running: ScheduledTask | None = self.caller
        self._since = self._last_look = monotonic()
        self._released = False

    @property
    def unfinished(self) -> int:
        return len(self._live) - 1

    def add(self, pool: Any = None, workers: int = 1) -> ScheduledTask:
        with self._changed:
            task = ScheduledTask(len(self.tasks) + 1, pool, workers, ready=lambda: True)
            task.rank = self._rank(task)
            self.tasks.append(task)
            self._live.append(task)
            return task

    def arrive(self, task: ScheduledTask) -> None:
        """Wait to be scheduled, which may have happened already."""
        with self._changed:
            while task.ready is not None and not self._released:
                self._dispatch()
                if task.ready is not None:
                    _wait(self._changed, max(min(self._patience / 2, task.deadline - monotonic()), 1e-3))

    def wait(self, task: ScheduledTask, ready: Callable[[], bool], timeout: float | None = None) -> bool:
        """Yield to the other tasks until `ready`. False if the timeout came first."""
        with self._changed:
            task.ready, task.deadline = ready, math.inf if timeout is None else monotonic() + timeout
            self._yield(task)
            self.arrive(task)
            return self._released or ready()

    def leave(self, task: ScheduledTask) -> None:
        with self._changed:
            if not task.done:
                task.done = True
                self._live.remove(task)
                self._yield(task)
                self._changed.notify_all()

    def reconsider(self) -> None:
        with self._changed:
            self._dispatch()

    def drain(self) -> None:
        """Give the tasks that the call left behind time to end, so that they cannot disturb the next one."""
        with self._changed:
            self.release()
            deadline = monotonic() + self._patience
            while self.unfinished and (left := deadline - monotonic()) > 0:
                _wait(self._changed, left)

    def release(self) -> None:
        with self._changed:
            self._released = True
            self._changed.notify_all()

    def _yield(self, task: ScheduledTask) -> None:
        if self._running is task:
            self._running = None
        self._dispatch()

    def _dispatch(self) -> None:
        now = monotonic()
        if now - self._last_look > 0.75 * self._patience:  # the whole process stood still, as for a garbage collection
            self._since = now
        self._last_look = now
        if self._released or (self._running is not None and now - self._since < self._patience):
            return
        busy: dict[int, int] = {}
        candidates = []
        for task in self._live:
            busy[id(task.pool)] = ahead = busy.get(id(task.pool), 0) + 1
            has_worker = task.pool is None or ahead <= task.workers
            if has_worker and task.ready is not None and (task.ready() or now >= task.deadline):
                candidates.append(task)
        if candidates:
            self._running, self._since = min(candidates, key=lambda task: task.rank), now
            self._running.ready = None
            self._changed.notify_all()
