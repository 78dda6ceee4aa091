"""Makes each duration that a script measures the same in every run. Only an experiment may."""

from __future__ import annotations

import functools
import itertools
import sys
import time
from collections.abc import Callable

from workbench.core.watching import watch
from workbench.execution.injection.script_lines import is_of_the_script

CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_TICK = 2**-5  # so that differences of readings are exact


def hold_durations() -> None:
    """A clock starts at its real second, so that a seed from it still changes, and moves only when it is read."""
    reads = itertools.count(1)

    def read(start: int, in_nanoseconds: bool, original: Callable[[], float]) -> float:
        if not is_of_the_script(sys._getframe(2).f_code.co_filename):
            return original()
        passed = next(reads) * _TICK
        return start * 10**9 + int(passed * 1e9) if in_nanoseconds else start + passed

    for name in CLOCKS:
        start = int(getattr(time, name)())
        watch(time, name, functools.partial(read, start, False))
        watch(time, f"{name}_ns", functools.partial(read, start, True))
