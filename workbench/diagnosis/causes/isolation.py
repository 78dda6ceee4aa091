"""Makes the experiments in a child process, where a crash does no harm; or here, if the function cannot be sent."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

from workbench.core.errors import WorkbenchError
from workbench.core.provenance import Provenance
from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.children import MAIN_CHILD, Children
from workbench.diagnosis.causes.evidence import (
    Evidence,
    Experiment,
    Knowledge,
    OutOfTime,
    ProcessExperiment,
    gathered,
    not_run,
)
from workbench.diagnosis.causes.places import find_places
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.execution.children.child import ChildFailed, StillStarting
from workbench.execution.harness import Harness
from workbench.execution.observation import Observation, observe
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun

_TITLE = "move to a child process"
_TRIAL_RUNS = 12
_TRIAL_SECONDS = 0.5
_MOST_FAILURES = 5


class ProcessIsolation(ExitStack):
    def __init__(self, function: Function, children: Children, budget: Budget) -> None:
        super().__init__()
        self._function, self._children, self._budget = function, children, budget
        self._knowledge = children.knowledge
        self._local_runner: ExperimentRunner | None = None
        self._in_child: Observation | None = None
        self._failures = 0

    def choose_process(self) -> None:
        """The child, if the function behaves there as it does here."""
        here = self._knowledge.observation
        try:
            child = self._children.ready(MAIN_CHILD)
            child.submit(_observe, min(max(int(_TRIAL_SECONDS / (here.seconds + 1e-6)), 1), _TRIAL_RUNS))
            (there,) = self._children.results(child)
        except OutOfTime:
            raise
        except StillStarting as error:
            return self.use_this_process(str(error))
        except CannotRun as error:
            self._children.give_up(error)
            return self.use_this_process(str(error))
        if not here.varies and len(set(there.digests[1:])) > 2:
            return self.use_this_process(
                "It varies in a child process but not in this one, which must be set up differently."
            )
        self._in_child = there if there.runs == _TRIAL_RUNS else None
        conclusion = "The experiments were made in a child process, on a copy of the function and its data."
        self._knowledge.choice_of_process = Evidence(conclusion, there.count, title=_TITLE)

    def use_this_process(self, reason: str) -> None:
        self._children.dismiss(MAIN_CHILD)
        harness = self.enter_context(Harness.around(self._function))
        self._local_runner = ExperimentRunner(harness, lambda _: self._budget.check())
        self.callback(setattr, self, "_local_runner", None)  # frees its device memory now, not at the next collection
        self._knowledge.choice_of_process = not_run(f"{reason} The experiments were made in this process.", _TITLE)

    @property
    def missed_the_variation(self) -> bool:
        """Whether what varies here never showed in the child, and nothing was found there that would explain it."""
        is_steady_there = self._local_runner is None and self._in_child is not None and not self._in_child.varies
        return is_steady_there and self._knowledge.observation.varies and not self._knowledge.causes

    def perform(self, experiment: Experiment, seconds: float) -> list[Evidence]:
        if isinstance(experiment, ProcessExperiment):
            return gathered(experiment.run(self._children))
        if self._local_runner is not None:
            return gathered(_perform(self._local_runner, experiment, self._knowledge, seconds, self._budget.left))
        return self._perform_in_the_child(experiment, seconds)

    def find_places(self, provenance: Provenance) -> None:
        """A place is a courtesy, so no trouble in finding one is an error."""
        if not self._knowledge.causes:
            return
        arguments = self._knowledge, self._budget.left, self._children.injection.folder, provenance
        with suppress(CannotRun, WorkbenchError):
            if self._local_runner is None:
                (child := self._children.ready(MAIN_CHILD)).submit(find_places, *arguments)
            found = (
                find_places(self._local_runner, *arguments) if self._local_runner else self._children.results(child, 4)
            )
            for cause, where in found:
                self._knowledge.places[cause] = where

    def _perform_in_the_child(self, experiment: Experiment, seconds: float) -> list[Evidence]:
        """After a crash or a hang, go on in a new child without the treatment that brought it about."""
        rows: list[Evidence] = []
        suspected = set()
        while self._failures < _MOST_FAILURES:
            try:
                child = self._children.loading(MAIN_CHILD)
                child.wait_until_ready(math.inf)
                child.submit(_perform, experiment, self._knowledge, seconds, self._budget.left)
                return rows + gathered(self._children.results(child), reraise=ChildFailed)
            except ChildFailed as failure:
                self._children.dismiss(MAIN_CHILD)
                self._failures += 1
                treatment = failure.doing
                if experiment.crash_means and treatment in suspected:
                    conclusion = f"Twice, a child that had survived the control {failure.how}, with {treatment}."
                    return [Evidence(conclusion, cause=experiment.crash_means, subject="memory that steers the call")]
                if experiment.crash_means and treatment:
                    suspected.add(treatment)
                    continue
                rows.append(not_run(failure))
                if not treatment or not experiment.is_essential:
                    return rows
                self._knowledge.fatal.add(treatment)
        return [*rows, not_run("Too many child processes had crashed or hung.")]


def _observe(runner: ExperimentRunner, runs: int) -> Iterator[Observation]:
    yield observe(runner.harness, runs, _TRIAL_SECONDS)


def _perform(
    runner: ExperimentRunner, experiment: Experiment, knowledge: Knowledge, seconds: float, most_seconds: float
) -> Iterator[Evidence]:
    runner.begin_experiment(knowledge, seconds, most_seconds)
    for row in experiment.run(runner):
        if row.cause and row.variants:
            runner.conditions_by_cause.setdefault(row.cause, row.variants)
        yield replace(row, variants=())  # they hold this process's arrays
