"""The course of a program's diagnosis."""

from __future__ import annotations

import statistics
from time import monotonic

from workbench.core.progress import Progress
from workbench.diagnosis.causes.evidence import Evidence, Experiment, gathered
from workbench.diagnosis.causes.procedure import Procedure
from workbench.diagnosis.causes.programs.experiments import EXPERIMENTS
from workbench.diagnosis.causes.programs.runner import ProgramRunner, outcome_of
from workbench.execution.loop import run_loop
from workbench.execution.programs.command import Command

_LEAST_RUNS, _MOST_RUNS, _PLAINLY_VARYING = 4, 100, 8
_SHARE_AS_WRITTEN = 0.15
_RUNS_OF_THE_DEFAULT_BUDGET = 80


class ProgramProcedure(Procedure):
    target: Command
    experiments = EXPERIMENTS

    def run(self, bar: Progress) -> None:
        self.provenance = self.target.provenance(self.provenance)
        with ProgramRunner(self.target, self.knowledge, self.budget) as self._runner:
            with self.target.repeated():
                self._run_as_written()
            self.show_progress(bar)
            self.perform_pending(bar)

    def perform(self, experiment: Experiment, seconds: float) -> list[Evidence]:
        self._runner.share_seconds = min(seconds, 3 * experiment.weight)
        return gathered(experiment.run(self._runner))

    def _run_as_written(self) -> None:
        seen, times = self.knowledge.observation, []

        def once(_: int) -> None:
            self.budget.check(seen.seconds)
            self.target._history.wait_for_turn()
            started = monotonic()
            outcome = outcome_of(self.target)
            times.append(monotonic() - started)  # with the time to read its output, which the budget must cover too
            seen.digests.append(outcome.digest)
            seen.first_seconds, seen.seconds = times[0], statistics.median_low(times)
            self.budget.make_room_for(_RUNS_OF_THE_DEFAULT_BUDGET * times[0])

        def is_enough() -> bool:
            is_late = sum(times) > min(self.budget.seconds * _SHARE_AS_WRITTEN, 5)
            if self.target._history.has_only_failed:
                return False
            return seen.count.differing >= _PLAINLY_VARYING or (seen.runs >= _LEAST_RUNS and is_late)

        run_loop(once, _MOST_RUNS, is_enough)
