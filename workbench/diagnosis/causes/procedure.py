"""What the diagnoses of a function and of a program share: making the experiments in turn, and the result."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from workbench.core.progress import Progress
from workbench.core.provenance import Provenance
from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.evidence import Evidence, Experiment, Knowledge, OutOfTime, not_run
from workbench.diagnosis.causes.reasoning.conclusion import Ending, conclude
from workbench.diagnosis.causes.result import Diagnosis
from workbench.execution.targets.target import Target

_LOG = logging.getLogger(__name__)
_AMPLE_SECONDS, _AMPLE_RUNS = 1.5, 100  # for each unit of weight; a larger budget does not lengthen an experiment


class Procedure(ABC):
    experiments: ClassVar[Sequence[Experiment]]

    def __init__(self, target: Target, budget: Budget, on_update: Callable[[Diagnosis], None] | None) -> None:
        self.target, self.budget, self.knowledge = target, budget, Knowledge()
        self.provenance, self._on_update = Provenance.here(), on_update

    @abstractmethod
    def run(self, bar: Progress) -> None:
        """Run the target as written, and then call `perform_pending`."""

    @abstractmethod
    def perform(self, experiment: Experiment, seconds: float) -> list[Evidence]:
        """Make one experiment, in the process that suits it. `seconds` is its share of the time."""

    def perform_pending(self, bar: Progress | None) -> None:
        """Make, in order, each experiment that has no evidence in `knowledge` yet."""
        results = self.knowledge.results
        while pending := [experiment for experiment in self.experiments if experiment not in results]:
            self.budget.check()
            ample = _AMPLE_SECONDS + _AMPLE_RUNS * self.knowledge.observation.seconds
            seconds = pending[0].weight * min(self.budget.left / sum(each.weight for each in pending), ample)
            _LOG.debug("Experiment, in %.1f s: %s", seconds, pending[0].title)
            try:
                results[pending[0]] = self.perform(pending[0], seconds)
            except OutOfTime as error:
                results[pending[0]] = [*error.found, not_run(error)]
                raise
            for row in results[pending[0]]:
                _LOG.debug("%s: %s", row.status, row.conclusion)
            self.show_progress(bar)

    def show_progress(self, bar: Progress | None) -> None:
        if bar is not None:
            bar.advance()
        if self._on_update is not None:
            self._on_update(self.result(Ending.RUNNING))

    def result(self, ending: Ending | Exception) -> Diagnosis:
        fields = conclude(self.knowledge, self.experiments, ending, self.budget.seconds)
        fields["notes"] += self.target.notes
        if fields["verdict"] == "reproducible" and self.target.inconclusive:
            fields |= {"verdict": "inconclusive", "inconclusive": self.target.inconclusive}
        return Diagnosis(provenance=self.provenance, title=self.target.name, seconds=self.budget.spent, **fields)
