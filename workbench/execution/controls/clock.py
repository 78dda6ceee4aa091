"""Gives the user's code, and no library, a clock that reads the same in every run."""

from __future__ import annotations

import functools
import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from workbench.execution.controls.control import InProcess, Run
from workbench.execution.injection.durations import CLOCKS


@dataclass(frozen=True)
class Clock(InProcess[dict[str, None]]):
    """It moves only when it is read, so that loops which wait for it still end. Reports the lines that read it."""

    new_report = dict

    start: float = 1_700_000_000.0
    tick: float = 1e-4

    def apply(self, run: Run, report: dict[str, None]) -> None:
        user, reads = run.function.user, itertools.count(1)

        def read(in_nanoseconds: bool, original: Callable[[], float]) -> float:
            if not user.owns_frame(sys._getframe(2)):
                return original()
            if line := user.calling_line():
                report[line] = None
            now = self.start + next(reads) * self.tick
            return int(now * 1e9) if in_nanoseconds else now

        for name in CLOCKS:
            run.during_call.replace(time, name, functools.partial(read, False))
            run.during_call.replace(time, f"{name}_ns", functools.partial(read, True))


OTHER_CLOCKS = (Clock(start=1_712_345_678.9), Clock(start=1_798_765_431.2, tick=3e-4))
