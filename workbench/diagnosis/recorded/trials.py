"""Keeps what the search in recorded runs has tried, for the table of evidence."""

from __future__ import annotations

from typing import NamedTuple

from workbench.core.privacy import scrub
from workbench.diagnosis.recorded.runs import Pair
from workbench.execution.controls.exact_atomics import ExactAtomics
from workbench.execution.monitor import Monitor

UNMODIFIED = "unmodified"


class Trial(NamedTuple):
    experiment: str
    runs: int
    result: str
    differs: bool | None = None
    """Whether its runs differed, from each other or from an earlier one. None if that was not the question."""


class TrialLog:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self.trials: list[Trial] = []
        self.notes: list[str] = []
        self.has_varied = False
        """Whether the results of any two runs differed, provoked or not."""

    def announce(self, experiment: str) -> None:
        self._monitor.describe(experiment.replace("`", ""))

    def add(self, experiment: str, runs: int, result: str, differs: bool | None = None) -> None:
        """The unmodified runs come first, whenever they were made."""
        trial = Trial(experiment.replace("`", ""), runs, result.replace("`", ""), differs)
        self.trials.insert(0 if experiment == UNMODIFIED else len(self.trials), trial)

    def add_failure(self, experiment: str, error: Exception) -> None:
        self.add(experiment, 1, scrub(f"The program fails, with {error}"))

    def add_pair(self, experiment: str, runs: int, pair: Pair) -> None:
        self.has_varied |= pair.varies
        has_failed = pair.differs or pair.changed_no_kernel
        refusals = map(scrub, pair.b.outcome.report(ExactAtomics).refusals if has_failed else ())
        self.notes += [each for each in refusals if each not in self.notes]
        self.add(experiment, runs, pair.in_words, pair.differs)
