"""Chooses the process for a function's experiments: a child, where a crash does no harm, or else this one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic

from workbench.diagnosis.causes.evidence import Evidence, Experiment, ProcessExperiment, not_run
from workbench.execution.children.child import StillStarting
from workbench.execution.children.children import MAIN_CHILD
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import OutOfTime
from workbench.execution.observation import Observation, RunLimits
from workbench.execution.targets.target import CannotRun

_TITLE = "move to a child process"
_TRIAL_RUNS, _TRIAL_SECONDS = 12, 0.5
_START_UP_SHARE = 0.8  # of the budget; importing PyTorch and its optimisers can take fifteen seconds


@contextmanager
def children_for(runner: FunctionRunner, planned: Sequence[Experiment]) -> Iterator[None]:
    """Make the function's first call while the children import its libraries. They then know whether it uses a GPU."""
    runner.children.start_up_deadline = monotonic() + _START_UP_SHARE * runner.monitor.budget_left

    def start() -> None:
        with suppress(CannotRun):  # each experiment reports this in its turn
            runner.start_ahead(MAIN_CHILD)
            for experiment in planned:
                if isinstance(experiment, ProcessExperiment):
                    experiment.start(runner)

    try:
        start()
        runner.observe(RunLimits.exactly(1))
        start()
        yield
    finally:
        runner.children.dismiss_all()
        runner.children.start_up_deadline = 0.0
        runner.put_back()


def choose_process(runner: FunctionRunner) -> tuple[Evidence, bool]:
    """Take the child, if the function behaves there as it does here. Also tell whether it is stable there."""
    here = runner.as_written
    runner.put_back()
    runs = min(max(int(_TRIAL_SECONDS / (here.seconds + 1e-6)), 1), _TRIAL_RUNS)
    try:
        child = runner.ready(MAIN_CHILD, runner.children.start_up_deadline)
        there, *zeroed = runner.perform_in(child, _observe, runs, here.varies)
    except OutOfTime:
        raise
    except CannotRun as error:
        if not isinstance(error, StillStarting):
            runner.children.give_up(error)
        return stay_here(runner, str(error)), False
    if zeroed and _keeps_changing(zeroed[0]):
        reason = "It varies in a child process but not in this one, which must be set up differently."
        return stay_here(runner, reason), False
    conclusion = "The experiments were made in a child process, on a copy of the function and its data."
    return Evidence(conclusion, there.count, title=_TITLE), there.runs == _TRIAL_RUNS and not there.varies


def stay_here(runner: FunctionRunner, reason: str) -> Evidence:
    runner.stay_here(reason)
    return not_run(f"{reason} The experiments were made in this process.", _TITLE)


def wait_for_late_children(runner: FunctionRunner) -> None:
    """Lift the deadline for starting, once nothing else is left to do."""
    runner.children.start_up_deadline = math.inf


def _observe(runner: FunctionRunner, runs: int, varies_in_the_parent: bool) -> Iterator[Observation]:
    runner.harness.stage(runner.from_the_start())
    seen = runner.repeat(Conditions(), RunLimits(min(runs, 3), runs, _TRIAL_SECONDS))
    if seen.runs == 1 and seen.error:
        raise CannotRun(f"In a child process the function fails, with {seen.error}")
    yield seen
    if not varies_in_the_parent and _keeps_changing(seen):  # unwritten memory may hold the same bytes only there
        yield runner.repeat(Conditions().plus(Fill()), RunLimits.exactly(seen.runs))


def _keeps_changing(seen: Observation) -> bool:
    return len(set(seen.digests[1:])) > 2
