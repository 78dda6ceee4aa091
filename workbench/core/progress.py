"""A progress bar that appears only once the work has taken a while."""

from __future__ import annotations

import sys
import time
from typing import Any, Self

QUIET_SECONDS = 1.0


class Progress:
    def __init__(self, label: str, total: int | None, *, enabled: bool = True, unit: str = "run") -> None:
        self._options = {"desc": label, "total": total, "unit": unit}
        self._show_at = time.perf_counter() + QUIET_SECONDS if enabled else float("inf")
        self._done = 0
        self._bar: Any = None

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.perf_counter() >= self._show_at:
            self._bar = self._open()

    def _open(self) -> Any:
        from tqdm.auto import tqdm

        class Bar(tqdm):
            monitor_interval = 0  # tqdm's watchdog thread would outlive the work

        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        interval = 0.2 if watched else 5
        return Bar(initial=self._done, leave=False, miniters=1, mininterval=interval, **self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
