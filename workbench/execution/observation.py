"""Runs the function as written, before anything is changed."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from workbench.core.devices import gpu_available, wait_for_gpu
from workbench.core.frameworks import loaded_frameworks
from workbench.execution.controls.control import Conditions
from workbench.execution.harness import Harness, starting_from
from workbench.execution.loop import run_loop
from workbench.execution.outcome import Outcome

DEFAULT_BUDGET = 25.0
"""Seconds. A verb tells by its identity that the user gave none, since a program needs far more."""

_LEAST_RUNS = 3
_WORTH_MORE_TIME = range(16, 100)  # a function that is quick, on a machine that is busy
_PLAINLY_VARYING = 24


class Count(NamedTuple):
    runs: int
    differing: int

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> Count:
        return cls.of_digests([outcome.digest for outcome in outcomes])

    @classmethod
    def at(cls, outcomes: list[Outcome], paths: list[str]) -> Count:
        """By these leaves alone."""
        return cls.of_digests([tuple(outcome.digests.get(path) for path in paths) for outcome in outcomes])

    @classmethod
    def of_digests(cls, digests: Sequence[Hashable]) -> Count:
        """How many differ from the commonest."""
        return cls(len(digests), len(digests) - max(Counter(digests).values(), default=0))

    def would_show_in(self, runs: int) -> bool:
        """Whether variation at this rate leaves so many runs equal less than one time in twenty."""
        return bool(self.runs) and (1 - self.differing / self.runs) ** (runs - 1) < 0.05


@dataclass
class Observation:
    """The function as written."""

    digests: list[str] = field(default_factory=list)
    first_seconds: float = 0.0
    seconds: float = 0.0
    """A typical call."""
    gpu: bool = False
    error: str | None = None
    """What a later call raised."""
    not_compared: list[str] = field(default_factory=list)
    """The parts of the output that only their type stands for."""

    @property
    def runs(self) -> int:
        return len(self.digests)

    @property
    def varies(self) -> bool:
        return len(set(self.digests)) > 1

    @property
    def count(self) -> Count:
        return Count.of_digests(self.digests)

    @property
    def last_new_result(self) -> int:
        """The run that gave the third distinct result, or else the second; 0 if there is none."""
        return self.digests.index(list(dict.fromkeys(self.digests))[:3][-1])


def observe(
    harness: Harness, runs: int, seconds: float, after_run: Callable[[Observation], None] | None = None
) -> Observation:
    """One set of copies of the arguments serves every run, so each call meets what the last one left.

    An exception in the first call is the user's to see. In a later one it is a result like another, and the last.
    """
    seen, times, started = Observation(), [], 0.0

    def once(run: int) -> None:
        nonlocal started
        outcome = harness.run(Conditions())
        if not run:
            if outcome.raised is not None:
                raise outcome.raised
            seen.gpu, seen.first_seconds = uses_gpu(harness, outcome), outcome.seconds
            seen.not_compared = outcome.not_compared
            started = monotonic()  # the first call may have compiled
        times.append(outcome.seconds)
        seen.digests.append(outcome.digest)
        seen.seconds, seen.error = statistics.median_low(times[-9:]), outcome.error
        if after_run is not None:
            after_run(seen)

    def is_enough() -> bool:
        allowance = seconds * (2 if seen.runs in _WORTH_MORE_TIME else 1)
        is_late = seen.runs >= _LEAST_RUNS and monotonic() - started > allowance
        return is_late or bool(seen.error) or (seen.runs % 8 == 0 and seen.count.differing >= _PLAINLY_VARYING)

    harness.stage(starting_from(harness.cold))
    run_loop(once, runs, is_enough)
    return seen


def uses_gpu(harness: Harness, first: Outcome) -> bool:
    has_a_library = any(framework.uses_gpu() for framework in loaded_frameworks(harness.cold.reachable.modules))
    return (first.on_gpu or harness.cold.on_gpu or has_a_library) and wait_for_gpu() and gpu_available()
