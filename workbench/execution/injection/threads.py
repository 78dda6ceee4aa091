"""Logs the lines at which a script starts a thread, a process or a pool's task, and has those run early or late.

A script imports this before its first line, so it uses only the standard library.
"""

from __future__ import annotations

import enum
import functools
import operator
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from workbench.core.after_import import once_imported
from workbench.core.watching import watch
from workbench.execution.injection.script_lines import OUR_FOLDER, scripts_line

_DELAY_SECONDS, _MOST_DELAYS = 1.0, 3
_MOST_WAIT_SECONDS = 5.0
_OF_MAP = ("concurrent.futures._base", "concurrent.futures.process")


class Timing(enum.StrEnum):
    USUAL = enum.auto()
    EARLY = enum.auto()
    """The script waits for each as it starts it. It gives that up for a line whose threads do not end."""
    LATE = enum.auto()
    """The first few of each line begin after a pause."""


class ThreadWatcher:
    """The threads and processes of libraries are left alone: most of them serve the script until it ends."""

    def __init__(self, log: Callable[..., None], timing: Timing) -> None:
        self._log, self._timing = log, timing
        self._started: Counter[tuple[Any, ...]] = Counter()
        self._endless: set[tuple[Any, ...]] = set()
        watch(threading.Thread, "start", self._start)
        actions: dict[str, Callable[[ModuleType], Any]] = {
            "concurrent.futures.thread": lambda module: watch(module.ThreadPoolExecutor, "submit", self._submit),
            "concurrent.futures.process": lambda module: watch(module.ProcessPoolExecutor, "submit", self._submit),
            "multiprocessing.process": lambda module: watch(module.BaseProcess, "start", self._start),
            "multiprocessing.pool": self._watch_pools,
        }
        if timing is Timing.EARLY:
            actions["concurrent.futures"] = lambda module: watch(module, "as_completed", _in_the_given_order)
        once_imported(actions)

    def _watch_pools(self, module: ModuleType) -> None:
        self._ordered_imap = module.Pool.imap
        watch(module.Pool, "apply_async", self._apply_async)
        for name in ("map", "starmap", "imap", "imap_unordered"):
            watch(module.Pool, name, self._map)

    def _start(self, start: Callable[..., None], worker: Any) -> None:
        is_ours = worker.name.startswith("workbench")  # the recorder's starts within the script's first operation
        if is_ours or isinstance(worker, threading.Timer) or (line := self._note_caller(worker)) is None:
            return start(worker)
        if self._is_delayed(line):
            worker.run = functools.partial(_after_a_pause, worker.run)
        start(worker)
        if self._is_awaited(line):
            worker.join(_MOST_WAIT_SECONDS)
            if worker.is_alive():
                self._endless.add(line)
        return None

    def _submit(self, submit: Callable[..., Any], pool: Any, task: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (line := self._note_caller(pool, through=_OF_MAP)) is None:
            return submit(pool, task, *args, **kwargs)
        future = submit(pool, self._timed(task, line), *args, **kwargs)
        if self._is_awaited(line):
            with suppress(TimeoutError):
                future.exception(_MOST_WAIT_SECONDS)
            if not future.done():
                self._endless.add(line)
        return future

    def _apply_async(self, apply: Callable[..., Any], pool: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        if (line := self._note_caller(pool)) is None:
            return apply(pool, func, *args, **kwargs)
        result = apply(pool, self._timed(func, line), *args, **kwargs)
        if self._is_awaited(line):
            result.wait(_MOST_WAIT_SECONDS)
            if not result.ready():
                self._endless.add(line)
        return result

    def _map(self, apply: Any, pool: Any, func: Any, iterable: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
        line = self._note_caller(pool)
        if line is not None and self._is_delayed(line):
            if apply.__name__ == "starmap":
                tasks: Iterable[Any] = zip(_first_one_late(func, iterable))
            else:
                tasks = _first_one_late(func, zip(iterable))
            return apply(pool, operator.call, tasks, *args, **kwargs)
        if line is None or not self._is_awaited(line):
            return apply(pool, func, iterable, *args, **kwargs)
        if apply.__name__.startswith("imap"):
            return self._ordered_imap(pool, func, iterable, *args, **kwargs)
        # One worker gets them all, since a generator in each would draw for whichever task came its way.
        items = list(iterable)
        return apply(pool, func, items, max(len(items), 1))

    def _note_caller(self, starter: Any, through: Container[str] = ()) -> tuple[Any, ...] | None:
        """Give the script's line, if that made the call itself or `through` these modules."""
        caller: Any = sys._getframe(1)
        while caller.f_back and (
            caller.f_code.co_filename.startswith(OUR_FOLDER) or caller.f_globals.get("__name__") in through
        ):
            caller = caller.f_back
        if (found := scripts_line()) != [caller.f_code.co_filename, caller.f_lineno] or found is None:
            return None
        self._started[line := tuple(found)] += 1
        if self._started[line] == 1:
            is_a_thread = any("Thread" in kind.__name__ for kind in type(starter).__mro__)
            self._log("thread", file=line[0], line=line[1], worker="thread" if is_a_thread else "worker process")
        return line

    def _timed(self, task: Callable[..., Any], line: tuple[Any, ...]) -> Callable[..., Any]:
        return functools.partial(_after_a_pause, task) if self._is_delayed(line) else task

    def _is_delayed(self, line: tuple[Any, ...]) -> bool:
        return self._timing is Timing.LATE and self._started[line] <= _MOST_DELAYS

    def _is_awaited(self, line: tuple[Any, ...]) -> bool:
        return self._timing is Timing.EARLY and line not in self._endless


def _in_the_given_order(as_completed: Callable[..., Any], fs: Iterable[Any], timeout: float | None = None) -> Any:
    """Futures that are done already would come in the order of their addresses."""
    futures = dict.fromkeys(fs)
    return (each for each in futures) if all(each.done() for each in futures) else as_completed(futures, timeout)


def _first_one_late(task: Any, arguments: Iterable[Any]) -> Iterator[Callable[[], Any]]:
    for index, each in enumerate(arguments):
        yield functools.partial(task, *each) if index else functools.partial(_after_a_pause, task, *each)


def _after_a_pause(task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    time.sleep(_DELAY_SECONDS)
    return task(*args, **kwargs)
