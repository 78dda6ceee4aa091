"""The record of a series of runs, and when it is long enough."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.core.leaf import Leaf
from workbench.execution.controls.exact_atomics import ExactAtomics, Launches
from workbench.execution.outcome import Outcome

_RECENT_RUNS = 9


class Count(NamedTuple):
    runs: int
    differing: int

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> Count:
        return cls.of_digests([outcome.digest for outcome in outcomes])

    @classmethod
    def at(cls, outcomes: list[Outcome], paths: list[str]) -> Count:
        """Count by these leaves alone."""
        return cls.of_digests([tuple(outcome.digests.get(path) for path in paths) for outcome in outcomes])

    @classmethod
    def of_digests(cls, digests: Sequence[Hashable]) -> Count:
        """Count those that differ from the commonest."""
        return cls(len(digests), len(digests) - max(Counter(digests).values(), default=0))

    def runs_against_luck(self, luck: float = 0.05) -> float:
        """So many runs would all be equal less often than `luck`, at this rate of variation."""
        if not self.differing:
            return math.inf
        equal = self.runs - self.differing
        # A few runs that all differ do not show that none can be equal, so the rule of succession is a floor.
        commonest = max(equal / self.runs, (equal + 1) / (self.runs + 2))
        return 1 + math.ceil(math.log(luck) / math.log(commonest))

    def would_show_in(self, runs: int) -> bool:
        return runs >= self.runs_against_luck()


@dataclass
class Observation:
    digests: list[str] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    gpu: bool = False
    error: str | None = None
    """What the last run raised."""
    failure: str | None = None
    """The last words of the first run of a program that failed."""
    has_output: bool = False
    notes: list[str] = field(default_factory=list)
    inconclusive: str | None = None
    launches: Launches = field(default_factory=Launches)
    """The kernels that got exact atomics in the last run, and those that could not."""
    outputs: dict[str, list[Leaf]] | None = None
    """If it is a dict, it gets the first two distinct outputs, on the host, by their digests."""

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
    def first_seconds(self) -> float:
        return self.times[0] if self.times else 0.0

    @property
    def seconds(self) -> float:
        """The time of a typical run."""
        return statistics.median_low(self.times[-_RECENT_RUNS:] or [0.0])

    @property
    def last_new_result(self) -> int:
        """The run that gave the third distinct result, or else the second; 0 if there is none."""
        return self.digests.index(list(dict.fromkeys(self.digests))[:3][-1])

    def add(self, outcome: Outcome) -> None:
        self.digests.append(outcome.digest)
        self.times.append(outcome.seconds)
        self.error, self.failure = outcome.error, self.failure or outcome.failure
        self.has_output |= outcome.has_output
        self.launches = outcome.report(ExactAtomics)
        if outcome.raised is None:
            self.notes, self.inconclusive = outcome.notes, outcome.inconclusive
        if self.outputs is not None and len(self.outputs) < 2 and outcome.digest not in self.outputs:
            self.outputs[outcome.digest] = outcome.leaves_to_measure()

    def extend(self, other: Observation) -> None:
        """Add the runs that another process made."""
        self.digests += other.digests
        self.times += other.times
        self.error, self.failure = other.error or self.error, self.failure or other.failure
        self.gpu, self.has_output = self.gpu or other.gpu, self.has_output or other.has_output
        self.notes, self.inconclusive = other.notes, other.inconclusive
        self.launches = other.launches
        if self.outputs is not None:
            self.outputs = dict(list((self.outputs | (other.outputs or {})).items())[:2])


class RunLimits(NamedTuple):
    least: int
    most: int
    seconds: float = math.inf
    """After which a series ends, once it has the least."""
    differing: float = math.inf
    """So many runs unlike the commonest end it at once."""

    @classmethod
    def exactly(cls, runs: int) -> RunLimits:
        return cls(runs, runs)

    def are_reached(self, seen: Observation, seconds: float) -> bool:
        if seen.runs >= self.most or (seen.runs >= self.least and seconds > self.seconds):
            return True
        return seen.runs > self.differing and seen.count.differing >= self.differing
