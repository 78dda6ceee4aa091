"""What `investigate` asks of a recorded run beyond its rows: to end early, and to fill memory from `empty`."""

from __future__ import annotations

import _thread
import enum
import multiprocessing
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

HAS_PYTORCH = "has pytorch"
"""The name of a file in the recording. Such a job is ended from within."""
_MARGIN = 3
"""Steps by which one rank may be ahead of another."""
_SECONDS_TO_UNWIND, _SECONDS_FOR_THREADS = 120.0, 10.0


class Unit(enum.StrEnum):
    STEP = "step"
    MODEL_CALL = "model call"
    """For a job that makes no optimizer."""


@dataclass
class Probing:
    steps: int | None = None
    """After so many, the job is ended as by `sys.exit(0)`."""
    seconds: float | None = None
    """Or a few steps after it has been stepping for so long."""
    calls: int | None = None
    patience: float | None = None
    """These two do the same for the calls of a model, as long as there is no optimizer."""
    fill: float | None = None
    has_an_optimizer: bool = field(default=False, init=False)
    _calls_made: int = field(default=0, init=False)
    _began: dict[Unit, float] = field(default_factory=dict, init=False)

    def is_over(self, steps_done: int, folder: Path) -> bool:
        self.has_an_optimizer = True  # also one that was unpickled
        if self.steps is None and self.seconds is not None:
            self.steps = self._last(Unit.STEP, steps_done, self.seconds, folder)
        return self.steps is not None and steps_done >= self.steps

    def is_over_at_a_call(self, folder: Path) -> bool:
        """Count the call that is about to begin."""
        if self.has_an_optimizer or not _can_end_the_job():
            return False
        if self.patience is not None and self.calls is None:
            self.calls = self._last(Unit.MODEL_CALL, self._calls_made, self.patience, folder)
        self._calls_made += 1
        if self.calls is None or self._calls_made <= self.calls:
            return False
        _choose(Unit.MODEL_CALL, self.calls, folder)  # which tells this job from one that has ended by itself
        return True

    def _last(self, unit: Unit, done: int, seconds: float, folder: Path) -> int | None:
        """The first rank whose time is up tells the others through the folder, so that all end at one place."""
        if time.monotonic() > self._began.setdefault(unit, time.monotonic()) + seconds:
            _choose(unit, done + _MARGIN, folder)
        return chosen_last(unit, folder)


def _choose(unit: Unit, last: int, folder: Path) -> None:
    with suppress(FileExistsError), (folder / f"last {unit}").open("x") as file:
        file.write(str(last))


def _can_end_the_job() -> bool:
    """A pool would wait for ever for a task whose worker has exited."""
    return threading.current_thread() is threading.main_thread() and multiprocessing.parent_process() is None


def end_the_job() -> NoReturn:
    """Exit. Python would wait for ever for a thread that still feeds the job, so the process is then ended by force."""

    def force() -> None:
        threading.main_thread().join(_SECONDS_TO_UNWIND)
        time.sleep(_SECONDS_FOR_THREADS)
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(0)

    _thread.start_new_thread(force, ())
    raise SystemExit(0)


def chosen_last(unit: Unit, folder: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int((folder / f"last {unit}").read_text())
    return None
