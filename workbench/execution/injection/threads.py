"""Logs the lines at which a script starts a thread or a pool's task, and has those run early or late.

A script imports this before its first line, so it uses only the standard library.
"""

from __future__ import annotations

import enum
import functools
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from types import ModuleType
from typing import Any

from workbench.core.after_import import AfterImport
from workbench.core.watching import watch
from workbench.execution.injection.script_lines import OUR_FOLDER, scripts_line

_DELAY_SECONDS, _MOST_DELAYS = 1.0, 3
_MOST_WAIT_SECONDS = 5.0
_OF_MAP = "concurrent.futures._base"


class Timing(enum.StrEnum):
    USUAL = enum.auto()
    EARLY = enum.auto()
    """The script waits for each as it starts it. It gives that up for a line whose threads do not end."""
    LATE = enum.auto()
    """The first few of each line begin after a pause."""


class ThreadWatcher:
    """The threads of libraries are left alone: most of them serve the script until it ends."""

    def __init__(self, log: Callable[..., None], timing: Timing) -> None:
        self._log, self._timing = log, timing
        self._started: Counter[tuple[Any, ...]] = Counter()
        self._endless: set[tuple[Any, ...]] = set()
        watch(threading.Thread, "start", self._start)
        sys.meta_path.insert(0, AfterImport({"concurrent.futures.thread": self._watch_pools}))

    def _watch_pools(self, module: ModuleType) -> None:
        watch(module.ThreadPoolExecutor, "submit", self._submit)

    def _start(self, start: Callable[..., None], thread: Any) -> None:
        if isinstance(thread, threading.Timer) or (line := self._note_caller()) is None:
            return start(thread)
        if self._is_delayed(line):
            thread.run = functools.partial(_after_a_pause, thread.run)
        start(thread)
        if self._is_awaited(line):
            thread.join(_MOST_WAIT_SECONDS)
            if thread.is_alive():
                self._endless.add(line)
        return None

    def _submit(self, submit: Callable[..., Any], pool: Any, task: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (line := self._note_caller()) is None:
            return submit(pool, task, *args, **kwargs)
        future = submit(
            pool, functools.partial(_after_a_pause, task) if self._is_delayed(line) else task, *args, **kwargs
        )
        if self._is_awaited(line):
            try:
                future.exception(_MOST_WAIT_SECONDS)
            except TimeoutError:
                self._endless.add(line)
        return future

    def _note_caller(self) -> tuple[Any, ...] | None:
        """Give the script's line, if that made the call itself or through a pool's `map`."""
        caller: Any = sys._getframe(1)
        while caller.f_back and (
            caller.f_code.co_filename.startswith(OUR_FOLDER) or caller.f_globals.get("__name__") == _OF_MAP
        ):
            caller = caller.f_back
        if (found := scripts_line()) != [caller.f_code.co_filename, caller.f_lineno] or found is None:
            return None
        self._started[line := tuple(found)] += 1
        if self._started[line] == 1:
            self._log("thread", file=line[0], line=line[1])
        return line

    def _is_delayed(self, line: tuple[Any, ...]) -> bool:
        return self._timing is Timing.LATE and self._started[line] <= _MOST_DELAYS

    def _is_awaited(self, line: tuple[Any, ...]) -> bool:
        return self._timing is Timing.EARLY and line not in self._endless


def _after_a_pause(task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    time.sleep(_DELAY_SECONDS)
    return task(*args, **kwargs)
