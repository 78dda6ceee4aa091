"""What the trials of a function and of a program share: the record of their runs, and how many are needed."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from workbench.core.leaf import Leaf
from workbench.core.provenance import Provenance
from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.fixes.remedy import Change, Situation
from workbench.execution.observation import Count

_MOST_DIAGNOSIS_SECONDS = 60.0
_LUCK = 0.01  # stricter than a diagnosis, since several remedies each get a chance


def runs_against_luck(digests: Sequence[str]) -> int:
    """So many equal runs would come by chance less than one time in a hundred, at the rate of these."""
    runs, differing = Count.of_digests(digests)
    # A few runs that all differ do not show that none can be equal, so the rule of succession is a floor.
    commonest = max((runs - differing) / runs, (runs - differing + 1) / (runs + 2))
    return 1 + math.ceil(math.log(_LUCK) / math.log(commonest))


class RunLimits(NamedTuple):
    least: int
    most: int
    seconds: float
    """After which it ends, once it has the least."""
    differing: int = 1
    """So many runs unlike the commonest end it at once."""

    def is_reached(self, digests: Sequence[str], seconds: float) -> bool:
        is_late = len(digests) >= self.least and seconds > self.seconds
        return is_late or (len(set(digests)) > 1 and Count.of_digests(digests).differing >= self.differing)


@dataclass
class TrialRuns:
    """The runs of the target with one change, or as written."""

    digests: list[str] = field(default_factory=list)
    outputs: dict[str, list[Leaf]] = field(default_factory=dict)
    """The first two distinct ones, on the host, by their digests."""
    processes: int = 0
    slowdown: float | None = None
    error: str | None = None
    inconclusive: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def varies(self) -> bool:
        return len(set(self.digests)) > 1

    @property
    def repeats(self) -> bool:
        return not (self.varies or self.error or self.inconclusive)

    def keep(self, digest: str, leaves: Sequence[Leaf]) -> None:
        if len(self.outputs) < 2 and digest not in self.outputs:
            self.outputs[digest] = [leaf.on_host() for leaf in leaves]


class Pasteable(NamedTuple):
    code: str
    shareable_code: str
    script_lines: str = ""


class TrialRunner(ExitStack, ABC):
    """Runs one target in fresh processes. Every method may raise OutOfTime."""

    baseline_limits: ClassVar[RunLimits]
    usual_runs: ClassVar[int]
    """For a fix, if they are quick."""

    situation: Situation
    """Known after `run_as_written`."""

    def __init__(self, budget: Budget, provenance: Provenance) -> None:
        super().__init__()
        self.budget, self.provenance = budget, provenance

    @property
    def diagnosis_seconds(self) -> float:
        return min(_MOST_DIAGNOSIS_SECONDS, self.budget.seconds / 2)

    @abstractmethod
    def diagnose(self) -> Diagnosis | None:
        """None where it would take too long."""

    @abstractmethod
    def run_as_written(self, limits: RunLimits, *, is_process_dependent: bool) -> TrialRuns:
        """Comes before any `run`, whose times are compared with it."""

    @abstractmethod
    def run(self, changes: Mapping[str, Change], limits: RunLimits) -> TrialRuns:
        """`changes` are by the names of their remedies."""

    @abstractmethod
    def pasteable(self, changes: Mapping[str, Change]) -> Pasteable: ...
