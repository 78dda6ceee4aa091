"""The course of a diagnosis, for a function and a program alike."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from workbench.core.errors import WorkbenchError
from workbench.diagnosis.causes import process_choice
from workbench.diagnosis.causes.evidence import Evidence, Experiment, Knowledge, ProcessExperiment, gather, not_run
from workbench.diagnosis.causes.experiments import EXPERIMENTS
from workbench.diagnosis.causes.places import find_places, remember_conditions
from workbench.diagnosis.causes.reasoning.conclusion import conclude
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.recorded.shortcut import has_varied_when_recorded
from workbench.execution.children.child import ChildFailed
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import DEFAULT_BUDGET, Ending, OutOfTime
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun

_LOG = logging.getLogger(__name__)
_LEAST_RUNS, _SHARE_AS_WRITTEN = 4, 0.1
_AMPLE_SECONDS, _AMPLE_RUNS = 1.5, 100  # for each unit of weight, within the default budget
_MOST_FAILURES = 5
_VARIED_EARLIER = "results differed in the recorded runs before them"


class Procedure:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.knowledge = runner, Knowledge()
        self._planned = [each for each in EXPERIMENTS if each.needs is None or runner.can_apply(each.needs)]
        self._failures = 0

    def run(self) -> None:
        runner = self.runner
        with runner.monitor.counting(runner.target.name, len(self._planned) + 1, "experiment"):
            if isinstance(runner, FunctionRunner):
                self._run_with_children(runner)
            else:
                self._run_as_written()
                self._perform_pending()

    def result(self, ending: Ending | Exception) -> Diagnosis:
        runner = self.runner
        fields = conclude(runner.as_written, self.knowledge, self._planned, ending, runner.monitor.budget)
        fields["notes"] = list(dict.fromkeys([*fields["notes"], *runner.target.notes]))
        doubt = _VARIED_EARLIER if has_varied_when_recorded(runner) else runner.target.inconclusive
        if fields["verdict"] == "reproducible" and doubt:
            fields |= {"verdict": "inconclusive", "inconclusive": doubt}
        return Diagnosis(provenance=runner.provenance, title=runner.target.name, seconds=runner.monitor.spent, **fields)

    def _run_with_children(self, runner: FunctionRunner) -> None:
        """Make the same steps, around the choice of a process. A function's findings then get their lines."""
        with process_choice.children_for(runner, self._planned):
            self._run_as_written()
            self.knowledge.choice_of_process, is_steady_there = process_choice.choose_process(runner)
            self._perform_pending()
            has_missed_it = is_steady_there and runner.as_written.varies and not self.knowledge.causes
            if has_missed_it and runner.monitor.budget_left > runner.monitor.budget / 4:
                reason = "The variation did not show in a child process."
                self.knowledge.choice_of_process = process_choice.stay_here(runner, reason)
                self._redo(lambda experiment, _: not isinstance(experiment, ProcessExperiment))
            self._find_places(runner)
            process_choice.wait_for_late_children(runner)
            self._redo(_lacked_a_child)

    def _run_as_written(self) -> None:
        runner = self.runner
        runner.observe_results(runner.usual_limits(_LEAST_RUNS, runner.monitor.budget * _SHARE_AS_WRITTEN))
        runner.target.require_results()
        self._show_progress()

    def _perform_pending(self) -> None:
        """Make, in order, each experiment that has no evidence yet."""
        results, monitor = self.knowledge.results, self.runner.monitor
        generosity = max(monitor.budget / DEFAULT_BUDGET, 1.0)
        while pending := [experiment for experiment in self._planned if experiment not in results]:
            monitor.check()
            ample = (_AMPLE_SECONDS + _AMPLE_RUNS * self.runner.as_written.seconds) * generosity
            seconds = pending[0].weight * min(monitor.budget_left / sum(each.weight for each in pending), ample)
            _LOG.debug("Experiment, in %.1f s: %s", seconds, pending[0].title)
            rows: list[Evidence] = []
            try:
                self._perform(pending[0], seconds, rows)
            except OutOfTime as error:
                results[pending[0]] = [*rows, not_run(error)]
                raise
            results[pending[0]] = rows
            self.runner.memory.holds = self.knowledge.holds
            for row in rows:
                _LOG.debug("%s: %s", row.status, row.conclusion)
            self._show_progress()

    def _perform(self, experiment: Experiment, seconds: float, rows: list[Evidence]) -> None:
        """After a crash or a hang, go on in a new child without the treatment that brought it about."""
        if isinstance(experiment, ProcessExperiment):
            try:
                gather(experiment.run(self.runner, self.knowledge), rows)
            except ChildFailed as failure:
                rows.append(not_run(failure))
            return
        suspected = set()
        while self._failures < _MOST_FAILURES:
            earlier = len(rows)
            try:
                gather(self.runner.perform(_experiment, experiment, self.knowledge, seconds), rows)
                return
            except ChildFailed as failure:
                del rows[earlier:]
                self._failures += 1
                treatment = failure.doing
                if experiment.crash_means and treatment in suspected:
                    conclusion = f"Twice, a child that had survived the control {failure.how}, with {treatment}."
                    rows[:] = [
                        Evidence(conclusion, cause=experiment.crash_means, subject="memory that steers the call")
                    ]
                    return
                if experiment.crash_means and treatment:
                    suspected.add(treatment)
                    continue
                rows.append(not_run(failure))
                if not treatment or not experiment.is_essential:
                    return
                self.runner.memory.fatal.add(treatment)
        rows.append(not_run("Too many child processes had crashed or hung."))

    def _redo(self, is_chosen: Callable[[Experiment, list[Evidence]], bool]) -> None:
        results = self.knowledge.results.items()
        self.knowledge.results = {each: rows for each, rows in results if not is_chosen(each, rows)}
        self.runner.memory.holds = self.knowledge.holds
        self._perform_pending()

    def _find_places(self, runner: FunctionRunner) -> None:
        """A place is a courtesy, so no trouble in finding one is an error."""
        if self.knowledge.causes:
            with suppress(CannotRun, WorkbenchError):
                found = runner.perform(find_places, runner.injection.folder, runner.provenance, slowdown=4)
                self.knowledge.places.update(found)

    def _show_progress(self) -> None:
        self.runner.monitor.advance()
        self.runner.monitor.update(lambda: self.result(Ending.RUNNING))


def _experiment(runner: Runner, experiment: Experiment, knowledge: Knowledge, seconds: float) -> Iterator[Evidence]:
    runner.allot(seconds)
    for row in experiment.run(runner, knowledge):
        remember_conditions(runner, row)
        yield replace(row, variants=())  # they hold this process's arrays


def _lacked_a_child(experiment: Experiment, rows: list[Evidence]) -> bool:
    """Whether its processes were still starting when its turn came."""
    return isinstance(experiment, ProcessExperiment) and any(row.lacked_time for row in rows)
