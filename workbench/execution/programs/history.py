"""What the runs of one program have in common: how they fail, when they start, and how they are interrupted."""

from __future__ import annotations

import math
import os
import signal
import textwrap
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.phrases import counted
from workbench.core.privacy import scrub, without_secrets
from workbench.execution.isolation.workspace import FinishedRun

_BACKDATE_NS = 10 * 10**9  # longer than any file system's tick
_SHOWN_ERROR_BYTES = 1000
_LEAST_FAILURES, _MOST_FAILURES, _FAILING_SECONDS = 3, 30, 20.0
_CLOCK_TICK = 0.02  # by which the clock behind time() may lag


class Failure(NamedTuple):
    ending: str
    """Such as "exited with 1"."""
    last_words: str

    @classmethod
    def of(cls, run: FinishedRun) -> Failure | None:
        if not (code := run.report.status):
            return None
        ending = f"exited with {code}" if code > 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
        with (run.stderr if run.stderr.stat().st_size else run.stdout).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 2 * _SHOWN_ERROR_BYTES, 0))
            said = without_secrets(file.read().decode(errors="replace"))
        return cls(ending, said[-_SHOWN_ERROR_BYTES:].strip())

    @property
    def last_line(self) -> str:
        """Python ends a traceback with the exception."""
        return textwrap.shorten(scrub(self.last_words.rpartition("\n")[2] or self.ending), 200, placeholder=" …")

    def error(self, program: str) -> WorkbenchError:
        return WorkbenchError(
            f"{program} {self.ending}" + (f", and said:\n{self.last_words}" if self.last_words else ".")
        )


@dataclass
class RunHistory:
    """A failure is a result like another, unless every run fails."""

    runs: int = 0
    failures: int = 0
    first_failure: Failure | None = None
    seconds: float = 0.0
    latest_seconds: float | None = None
    """The program's own time, without that for isolating and reading it."""
    _next_start: float = 0.0

    @property
    def has_only_failed(self) -> bool:
        return 0 < self.failures == self.runs

    @property
    def is_hopeless(self) -> bool:
        is_late = self.runs >= _LEAST_FAILURES and self.seconds > _FAILING_SECONDS
        return self.has_only_failed and (is_late or self.runs >= _MOST_FAILURES)

    @property
    def notes(self) -> list[str]:
        if self.first_failure is None:
            return []
        last_line = self.first_failure.last_words.rpartition("\n")[2][:200]
        said = f", after saying: {last_line}" if last_line else "."
        return [f"{self.failures:,} of {counted(self.runs, 'run')} failed. The first {self.first_failure.ending}{said}"]

    def wait_for_turn(self) -> None:
        time.sleep(min(max(self._next_start - time.time(), 0), 1 + _CLOCK_TICK))

    def add(self, seconds: float, failure: Failure | None) -> None:
        if not self.runs and seconds < 1:  # or all runs might take the same seed from the clock's second
            self._next_start = math.ceil(time.time()) + _CLOCK_TICK
        self.runs += 1
        self.seconds += seconds
        self.latest_seconds = seconds
        if failure is not None:
            self.failures += 1
            self.first_failure = self.first_failure or failure


def wait_for_another_second(run_seconds: float) -> None:
    """After a run that no history has, so that a seed from `time(0)` is another in the next."""
    history = RunHistory()
    history.add(run_seconds, None)
    history.wait_for_turn()


@contextmanager
def backdated(path: Path) -> Iterator[None]:
    """For a real file that a run must write. On a disk with a coarse clock, writing it again would not show."""
    if not path.is_file():
        yield
        return
    before = path.stat()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns - _BACKDATE_NS))
    stale = path.stat().st_mtime_ns
    try:
        yield
    finally:
        if path.is_file() and path.stat().st_mtime_ns == stale:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@contextmanager
def terminating_as_interrupt() -> Iterator[None]:
    """So that the runs so far are kept, and the program is ended in good order."""
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    may_set = threading.current_thread() is threading.main_thread()
    taken = [number for number in signals if may_set and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
