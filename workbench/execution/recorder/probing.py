"""What `investigate` asks of a recorded run beyond its rows: to end early, and to fill memory from `empty`."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_LAST_STEP = "last-step"
_MARGIN = 3
"""Steps by which one rank may be ahead of another."""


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


def chosen_steps(folder: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int((folder / _LAST_STEP).read_text())
    return None
