"""Makes each duration that a script measures the same in every run. Only an experiment may."""

from __future__ import annotations

import functools
import itertools
import sys
import time
from collections.abc import Callable
from datetime import datetime, tzinfo
from types import ModuleType
from typing import Any

from workbench.core.after_import import once_imported
from workbench.core.watching import watch, watch_compiled_method
from workbench.execution.injection.script_lines import is_of_the_script

CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")
_TICK = 2**-5  # so that differences of readings are exact


def hold_durations() -> None:
    """A clock starts at its real second, so that a seed from it still changes, and moves only when it is read."""
    reads = itertools.count(1)
    starts = {name: int(getattr(time, name)()) for name in CLOCKS}

    def read(start: int, in_nanoseconds: bool, original: Callable[..., float], *loop: Any) -> float:
        if not is_of_the_script(sys._getframe(2).f_code.co_filename):
            return original(*loop)
        passed = next(reads) * _TICK
        return start * 10**9 + int(passed * 1e9) if in_nanoseconds else start + passed

    def read_date(original: Callable[..., datetime], kind: type[datetime], tz: tzinfo | None = None) -> datetime:
        if not is_of_the_script(sys._getframe(2).f_code.co_filename):
            return original(kind, tz)
        return kind.fromtimestamp(starts["time"] + next(reads) * _TICK, tz)

    def watch_the_loop(asyncio: ModuleType) -> None:
        watch(asyncio.BaseEventLoop, "time", functools.partial(read, starts["monotonic"], False))

    watch_compiled_method(datetime, "now", read_date)
    once_imported({"asyncio": watch_the_loop})
    for name, start in starts.items():
        watch(time, name, functools.partial(read, start, False))
        watch(time, f"{name}_ns", functools.partial(read, start, True))
