"""What `investigate` asks of a recorded run beyond its rows: to end early, and to fill memory from `empty`."""

from __future__ import annotations

import _thread
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

_LAST_STEP = "last-step"
_MARGIN = 3
"""Steps by which one rank may be ahead of another."""
_SECONDS_TO_UNWIND, _SECONDS_FOR_THREADS = 120.0, 10.0


@dataclass
class Probing:
    steps: int | None = None
    """After so many, the job is ended as by `sys.exit(0)`."""
    seconds: float | None = None
    """Or a few steps after it has been stepping for so long."""
    fill: float | None = None
    _first_step_at: float | None = field(default=None, repr=False)

    def is_over(self, steps_done: int, folder: Path) -> bool:
        """The first rank whose time is up tells the others through the folder, so that all end at one step."""
        if self.steps is None and self.seconds is not None:
            self._first_step_at = self._first_step_at or time.monotonic()
            if time.monotonic() > self._first_step_at + self.seconds:
                with suppress(FileExistsError), (folder / _LAST_STEP).open("x") as file:
                    file.write(str(steps_done + _MARGIN))
            self.steps = chosen_steps(folder)
        return self.steps is not None and steps_done >= self.steps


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


def chosen_steps(folder: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int((folder / _LAST_STEP).read_text())
    return None
