"""Tells from CPU time whether a function gives work to native threads, such as those of OpenMP or BLAS."""

from __future__ import annotations

import time
from collections.abc import Sequence

from workbench.execution.controls.control import Conditions
from workbench.execution.harness import other_threads_seconds
from workbench.execution.outcome import Outcome
from workbench.execution.runner import Runner

_LEAST_SHARE = 0.1
_IDLE_SECONDS, _MOST_IDLE_WAITS = 0.05, 20  # a pool spins for up to 0.2 s after its last work
_IDLE_SHARE = 0.02
_MOST_RUNS = 16


def uses_native_threads(runner: Runner, variants: list[Conditions], outcomes: Sequence[Outcome]) -> bool:
    """Other threads must be at rest while the function is not called, and work when it is."""
    if sum(each.other_threads_seconds for each in outcomes) <= _LEAST_SHARE * sum(each.seconds for each in outcomes):
        return False
    if not any(_are_other_threads_idle() for _ in range(_MOST_IDLE_WAITS)):
        return False
    before = other_threads_seconds()
    again = runner.series(variants, runner.affordable(min(len(outcomes), _MOST_RUNS), 1))
    time.sleep(_IDLE_SECONDS / 5)  # the kernel counts a running thread's time only at its next tick
    return other_threads_seconds() - before > _LEAST_SHARE * sum(each.seconds for each in again)


def _are_other_threads_idle() -> bool:
    before = other_threads_seconds()
    time.sleep(_IDLE_SECONDS)
    return other_threads_seconds() - before < _IDLE_SHARE * _IDLE_SECONDS
