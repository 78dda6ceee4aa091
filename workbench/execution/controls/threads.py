"""Runs a call's threads and pool tasks one at a time in a chosen order, or interleaves them finely.

The scheduler switches tasks only where Python itself would wait: at a join, or at a `Condition`, on which events,
queues, barriers and futures are built. So every order is one that the system could produce by itself.
"""

from __future__ import annotations

import functools
import queue
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

from workbench.core.usercode import UserCode
from workbench.execution.controls.control import InProcess, Phase, Run
from workbench.execution.controls.scheduler import ScheduledTask, Scheduler

_LIBRARY_THREADS = ("concurrent", "multiprocessing", "tqdm")  # these wait in C, where we cannot see it
_MOST_PAUSES = 120
_sleep = time.sleep


@dataclass
class ThreadCounts:
    tasks: int = 0
    unfinished: int = 0
    """When the call returned."""
    unscheduled: int = 0
    """Threads of libraries, which run freely."""

    @property
    def any(self) -> bool:
        return bool(self.tasks or self.unscheduled)


@dataclass(frozen=True)
class ThreadOrder(InProcess[ThreadCounts]):
    phase = Phase.THREADS
    new_report = ThreadCounts

    order: Literal["forward", "reverse", "shuffled", "interleaved"] = "forward"
    caller: Literal["waits", "patient", "hasty"] = "waits"
    """The calling thread waits for each task as it starts it; or goes on until it must wait, and then resumes
    last of all (patient) or as soon as it may (hasty)."""
    seed: int = 0

    @property
    def one_at_a_time(self) -> bool:
        return self.order != "interleaved"

    def apply(self, run: Run, report: ThreadCounts) -> None:
        _Threads(self, run, report).install()

    def rank(self, task: ScheduledTask) -> float:
        """The lowest goes first."""
        if task.index == 0:
            return float("-inf" if self.caller == "hasty" else "inf")
        if self.order == "shuffled":
            return random.Random(self.seed * 1_000_003 + task.index).random()
        return -task.index if self.order == "reverse" or self.caller == "waits" else task.index


class _Threads:
    def __init__(self, schedule: ThreadOrder, run: Run, counts: ThreadCounts) -> None:
        self._schedule, self._call, self._counts = schedule, run, counts
        self._scheduler = Scheduler(schedule.rank, patience=4 * run.call_seconds + 0.06)
        self._deadlock_seconds = 20 * run.call_seconds + 2
        self._own = threading.local()
        self._own.task = self._scheduler.caller
        self._of_thread: dict[threading.Thread, ScheduledTask] = {}

    def install(self) -> None:
        run, patches = self._call, self._call.until_read
        run.threads_at_work = lambda: self._scheduler.unfinished
        run.during_call.callback(self._count)
        patches.callback(self._finish)
        patches.replace(threading.Thread, "start", self._start)
        patches.replace(ThreadPoolExecutor, "submit", self._submit)
        for name in ("set_result", "set_exception"):
            patches.replace(Future, name, self._resolve)
        if not self._schedule.one_at_a_time:
            self._scheduler.release()
            return
        patches.replace(threading.Thread, "join", self._join)
        patches.replace(threading.Condition, "wait", self._wait)
        patches.replace(time, "sleep", self._sleep)
        patches.replace(queue, "SimpleQueue", functools.partial(_simple_queue, run.function.user))
        # `as_completed` takes finished futures from a set, whose order would follow their addresses.
        patches.assign(Future, "__hash__", lambda future: vars(future).get("_task_index") or object.__hash__(future))

    def _count(self) -> None:
        self._counts.tasks, self._counts.unfinished = len(self._scheduler.tasks), self._scheduler.unfinished

    def _finish(self) -> None:
        self._own.task = None
        self._scheduler.drain()

    def _current(self) -> ScheduledTask | None:
        return getattr(self._own, "task", None)

    @contextmanager
    def _unscheduled(self) -> Iterator[None]:
        """Starting a thread waits for it to come up, which must not count as yielding."""
        task, self._own.task = self._current(), None
        try:
            yield
        finally:
            self._own.task = task

    def _run(self, task: ScheduledTask, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._own.task = task
        self._scheduler.arrive(task)
        with ExitStack() as stack:
            for context in self._call.task_contexts:
                stack.enter_context(context(task.index, work, args, kwargs))
            stack.enter_context(
                self._call.following_lines(*[] if self._schedule.one_at_a_time else [self._pauser(task)])
            )
            return work(*args, **kwargs)

    def _leave(self, task: ScheduledTask) -> None:
        self._own.task = None
        self._scheduler.leave(task)

    def _pauser(self, task: ScheduledTask) -> Callable[[], None]:
        chance = random.Random(self._schedule.seed * 1_000_003 + task.index)
        pauses = iter([chance.random() for _ in range(2 * _MOST_PAUSES)])

        def pause() -> None:
            if (draw := next(pauses, 1.0)) < 0.5:
                _sleep(draw * 2e-4)

        return pause

    def _started(self, parent: ScheduledTask) -> None:
        if self._schedule.caller == "waits":
            self._scheduler.wait(parent, lambda: True)

    def _start(self, original: Callable[..., None], thread: threading.Thread) -> None:
        parent, body = self._current(), thread.run
        home = getattr(getattr(thread, "_target", None) or body, "__module__", None) or ""
        if parent is None or home.startswith(_LIBRARY_THREADS):
            self._counts.unscheduled += 1
            with self._unscheduled():
                return original(thread)
        task = self._of_thread[thread] = self._scheduler.add()

        def run() -> None:
            try:
                self._run(task, body)
            finally:
                del vars(thread)["run"]
                self._leave(task)

        vars(thread)["run"] = run
        with self._unscheduled():
            original(thread)
        self._started(parent)

    def _submit(self, original: Callable[..., Future[Any]], pool: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        if (parent := self._current()) is None:
            return original(pool, *args, **kwargs)
        task = self._scheduler.add(pool, pool._max_workers)
        with self._unscheduled():
            future = original(pool, self._run, task, *args, **kwargs)
        vars(future)["_task_index"] = task.index
        future.add_done_callback(lambda done: self._scheduler.leave(task) if done.cancelled() else None)
        self._started(parent)
        return future

    def _resolve(self, original: Callable[..., None], future: Future[Any], outcome: Any) -> None:
        """A pool's task ends once its future has the result, and the future's callbacks have run."""
        task = self._current()
        original(future, outcome)
        if task is not None and task.pool is not None and vars(future).get("_task_index", task.index) == task.index:
            self._leave(task)

    def _await(self, task: ScheduledTask, ready: Callable[[], bool], timeout: float | None) -> bool:
        """An order that deadlocks the program must not take the user's process with it."""
        if timeout is not None or task is not self._scheduler.caller:
            return self._scheduler.wait(task, ready, timeout)
        if not self._scheduler.wait(task, ready, self._deadlock_seconds):
            raise TimeoutError("with its threads in this order, the call did not end")
        return True

    def _join(self, original: Callable[..., None], thread: threading.Thread, timeout: float | None = None) -> None:
        if (me := self._current()) is not None:
            awaited = [task for task in self._scheduler.tasks if thread in getattr(task.pool, "_threads", ())]
            awaited += filter(None, [self._of_thread.get(thread)])
            if not self._await(me, lambda: all(task.done for task in awaited), timeout):
                return None
        return original(thread, timeout)

    def _wait(self, original: Callable[..., bool], condition: Any, timeout: float | None = None) -> bool:
        """`Condition.wait`, with a waiter that tells the scheduler when it is notified."""
        if (me := self._current()) is None or not condition._is_owned():
            return original(condition, timeout)
        waiter = _Waiter(self._scheduler)
        condition._waiters.append(waiter)
        state = condition._release_save()
        try:
            in_time = self._await(me, lambda: not waiter.lock.locked(), timeout)
            return in_time and waiter.lock.acquire(True, -1 if timeout is None else max(timeout, 0))
        finally:
            condition._acquire_restore(state)
            with suppress(ValueError):
                condition._waiters.remove(waiter)

    def _sleep(self, original: Callable[[float], None], seconds: float) -> None:
        """With one task at a time, a task's sleep changes nothing but how long the call takes."""
        original(seconds if threading.current_thread() is self._call.until_read.caller else 0)


def _simple_queue(user: UserCode, original: Callable[[], Any]) -> Any:
    """The usual one waits in C. The standard library has another that waits on a Condition."""
    return vars(queue)["_PySimpleQueue"]() if user.owns_frame(sys._getframe(2)) else original()


class _Waiter:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.lock = threading.Lock()
        self.lock.acquire()

    def release(self) -> None:
        self.lock.release()
        self._scheduler.reconsider()
