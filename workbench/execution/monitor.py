"""The stop, the deadline and the progress of one verb's work."""

from __future__ import annotations

import copy
import enum
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from workbench.core.errors import WorkbenchError, brief, require_seconds
from workbench.execution.targets.target import CannotRun

Progress = bool | Callable[[float, str], object]
"""Whether to show a bar; or a function that takes the share that is done, and a few words."""

DEFAULT_BUDGET = 25.0
UPDATE_SECONDS = 0.25
"""Browsers draw about four updates a second; more would queue up."""
QUIET_SECONDS = 1.0


class Ending(enum.Enum):
    """The values are what a result's `stopped` says."""

    FINISHED = None
    RUNNING = "running"
    OUT_OF_TIME = "out of time"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"


class OutOfTime(CannotRun):
    """The budget is spent, or the user has asked to stop."""

    lacked_time = True


class Monitor:
    """A verb makes one of its keywords, and hands it to all that works for it."""

    def __init__(
        self,
        *,
        progress: Progress = False,
        stop: threading.Event | None = None,
        on_update: Callable[[Any], None] | None = None,
        budget: float | None = None,
        default_budget: float = math.inf,
    ) -> None:
        if stop is not None and not hasattr(stop, "is_set"):
            raise WorkbenchError(f"stop={brief(stop)} is not allowed: give a threading.Event.")
        if on_update is not None and not callable(on_update):
            raise WorkbenchError(f"on_update={brief(on_update)} is not allowed: give a function of one result.")
        self.budget = default_budget if budget is None else require_seconds("budget", budget)
        """The seconds that are shared out."""
        self.on_update, self._progress, self._stop = on_update, progress, stop
        self._may_overrun, self._overrun = budget is None, 0.0
        self._started, self._next_update = monotonic(), 0.0
        self._counter: _Counter | None = None

    @property
    def spent(self) -> float:
        return monotonic() - self._started

    @property
    def budget_left(self) -> float:
        return max(self.budget - self.spent, 0.0)

    @property
    def seconds_left(self) -> float:
        """Until the deadline, after which no run starts."""
        return self.budget + self._overrun - self.spent

    @property
    def is_stopped(self) -> bool:
        return self._stop is not None and self._stop.is_set()

    @property
    def early_ending(self) -> Ending:
        return Ending.STOPPED if self.is_stopped else Ending.OUT_OF_TIME

    def allow_overrun(self, seconds: float) -> None:
        """Move the deadline past the budget, for the runs that a slow target needs at least. Not past the user's."""
        if self._may_overrun:
            self._overrun = max(self._overrun, seconds)

    def allows(self, seconds: float = 0.0) -> bool:
        return not self.is_stopped and self.seconds_left >= seconds

    def check(self, seconds: float = 0.0) -> None:
        """Raise OutOfTime unless work of this length may start."""
        if not self.allows(seconds):
            raise OutOfTime("The work was stopped." if self.is_stopped else "The time budget was spent.")

    @property
    def has_default_budget(self) -> bool:
        return self._may_overrun

    def for_a_part(self, budget: float | None) -> Monitor:
        """Give one with the same stop, a budget of its own or else the usual one, and no updates.

        It shows its own progress, unless there is a bar already.
        """
        progress = False if self._counter is not None and self._counter.has_a_bar else self._progress
        return Monitor(progress=progress, stop=self._stop, budget=budget, default_budget=DEFAULT_BUDGET)

    def updating(self, on_update: Callable[[Any], None]) -> Monitor:
        """Give one whose updates go there instead, if there are any."""
        other = copy.copy(self)
        other.on_update, other._next_update = self.on_update and on_update, 0.0
        return other

    @contextmanager
    def counting(self, label: str, total: int | None, unit: str = "run") -> Iterator[None]:
        """Show what `advance` counts. Within another such block, that one goes on counting."""
        if self._counter is not None or not self._progress:
            yield
            return
        self._counter = _Counter(self._progress, label, total, unit)
        try:
            yield
        finally:
            self._counter.close()
            self._counter = None

    def advance(self, steps: int = 1) -> None:
        if self._counter is not None:
            self._counter.advance(steps)

    def describe(self, work: str) -> None:
        """Say in a few words what the next runs are for."""
        if self._counter is not None:
            self._counter.work = work

    def during_a_run(self) -> None:
        """Call this often while another process runs. It keeps the progress alive, and raises OutOfTime at a stop."""
        if self.is_stopped:
            raise OutOfTime("The work was stopped.")
        if self._counter is not None:
            self._counter.tick()

    def update(self, result_so_far: Callable[[], Any]) -> None:
        if self.on_update is not None:
            self.on_update(result_so_far())

    def update_if_due(self, result_so_far: Callable[[], Any]) -> None:
        """Let the first update through, and then so few that they take at most a quarter of the time."""
        if self.on_update is not None and (began := monotonic()) >= self._next_update:
            self.on_update(result_so_far())
            now = monotonic()
            self._next_update = now + max(UPDATE_SECONDS, 3 * (now - began))


class _Counter:
    """The bar is made only once the work has taken a while, since importing tqdm takes longer than most studies."""

    def __init__(self, progress: Progress, label: str, total: int | None, unit: str) -> None:
        self._progress, self._label, self._total, self._unit = progress, label, total, unit
        self._show_at, self._done = monotonic() + QUIET_SECONDS, 0
        self._next_tick = self._show_at
        self._bar: Any = None
        self.work = ""

    @property
    def has_a_bar(self) -> bool:
        return self._bar is not None

    def advance(self, steps: int) -> None:
        self._done += steps
        if callable(self._progress):
            self._progress(*self._in_words())
        elif self._bar is not None:
            self._bar.set_description_str(self._description, refresh=False)
            self._bar.update(steps)
        elif monotonic() >= self._show_at:
            self._bar = self._open_bar()

    def tick(self) -> None:
        if monotonic() >= self._next_tick:
            self._next_tick = monotonic() + QUIET_SECONDS
            self.advance(0)
            if self._bar is not None and _is_watched():
                self._bar.refresh()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.total = None  # in a notebook, tqdm leaves a bar that ends short of its total, in red
            self._bar.close()

    @property
    def _description(self) -> str:
        return self._label if self._total is not None else f"{self._label}. {self._in_words()[1]}"

    def _in_words(self) -> tuple[float, str]:
        noun = self._unit.capitalize()
        if self._total is None:
            return self._done / (self._done + 3), ": ".join(filter(None, [f"{noun} {self._done + 1:,}", self.work]))
        return min(self._done / self._total, 1.0), f"{noun} {min(self._done + 1, self._total):,} of {self._total:,}"

    def _open_bar(self) -> Any:
        from tqdm.auto import tqdm

        class Bar(tqdm):
            monitor_interval = 0  # tqdm's watchdog thread would outlive the work

        return Bar(
            desc=self._description,
            bar_format="{desc} [{elapsed}]" if self._total is None else None,
            total=self._total,
            unit=self._unit,
            initial=self._done,
            leave=False,
            miniters=1,
            mininterval=0.2 if _is_watched() else 5,
        )


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
