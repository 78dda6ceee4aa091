"""What the runner does for every verb: it remembers runs, ends those that hang, and follows the monitor."""

import itertools
import os
import sys
import threading
import time

import numpy as np
import pytest

import workbench as wb
from tests.programs import COUNT
from workbench.execution.contrast import TooFewRuns, contrast
from workbench.execution.controls.clock import Clock
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.seed import Seed
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import Monitor, OutOfTime
from workbench.execution.observation import RunLimits
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target


def runner_of(fn, **options):
    return runner_for(as_target(fn, (), None), Monitor(**options))


def test_runs_as_written_and_baselines_are_made_once(numbered_runs):
    with runner_of(wb.Command(["sh", "-c", f"{COUNT} echo loss 1"])) as runner:
        for runs in (2, 3, 3):
            runner.observe(RunLimits.exactly(runs))
        baseline = runner.baseline()
        assert runner.baseline() is baseline
    assert len(numbered_runs.read_text()) == 3 + len(baseline)


def test_each_kind_of_target_takes_the_controls_that_have_its_form():
    function, program = runner_of(float), runner_of(wb.Command(["true"]))
    assert [(each.can_apply(Seed), each.can_apply(Clock)) for each in (function, program)] == [
        (True, True),
        (True, False),
    ]


def test_a_program_that_hangs_under_a_control_is_ended(monkeypatch):
    monkeypatch.setattr(ProgramRunner, "least_patience_seconds", 0.2)
    with runner_of(wb.Command(["sh", "-c", 'echo loss 1; [ -z "$WORKBENCH_INJECTION_SEED" ] || sleep 600'])) as runner:
        runner.observe(RunLimits.exactly(1))
        assert "timeout" in runner.run(Conditions().plus(Seed())).error


@pytest.mark.slow
def test_a_function_that_hangs_under_a_remedy_fails_that_trial(monkeypatch):
    monkeypatch.setattr(FunctionRunner, "least_patience_seconds", 0.4)

    def draw():
        number = np.random.random()
        while number == 0.5488135039273248:  # the first that the seed 0 gives
            time.sleep(0.1)
        return number

    stored = wb.load("tests/released/v1/diagnosis.wb")
    found = wb.try_fixes(draw, diagnosis=stored.__class__(**vars(stored) | {"findings": []}), progress=False)
    assert "gave no sign" in found.table.filter(fix="seeds")["note"][0]


@pytest.mark.slow
def test_a_function_that_hangs_while_it_is_audited_is_an_error(monkeypatch):
    monkeypatch.setattr(FunctionRunner, "least_patience_seconds", 0.02)

    def second_call_hangs():
        os.calls = getattr(os, "calls", 0) + 1
        while os.calls > 1:
            time.sleep(0.1)
        return 1

    with pytest.raises(wb.WorkbenchError, match="ended as hung"):
        wb.audit(second_call_hangs, progress=False)


@pytest.mark.parametrize(("every", "is_found"), [(1, True), (3, True), (1000, False)])
def test_timing_must_work_more_often_than_luck_explains(every, is_found):
    treated = itertools.count()
    os.is_odd = lambda: time.time() < 1.71e9 and next(treated) % every == 0  # the held clock is earlier than today
    with runner_of(lambda: float(os.is_odd())) as runner:
        found = contrast(runner, [Conditions().plus(Clock())], Conditions().plus(), tries=3)
    del os.is_odd
    assert (found.treatment is not None) == is_found


def test_a_lone_hit_without_time_for_more_runs_is_no_clean_result(monkeypatch):
    treated = itertools.count()
    monkeypatch.setattr(os, "is_odd", lambda: time.time() < 1.71e9 and not next(treated), raising=False)
    with runner_of(lambda: float(os.is_odd())) as runner:
        monkeypatch.setattr(runner, "affordable", lambda wanted, least=1: least)
        with pytest.raises(TooFewRuns):
            contrast(runner, [Conditions().plus(Clock())], tries=3)


@pytest.mark.slow
def test_a_larger_budget_buys_a_program_more_runs():
    program = wb.Command(["sh", "-c", "sleep 0.3; echo loss 1"])

    def runs_as_written(budget):
        stop = threading.Event()
        return wb.diagnose(program, budget=budget, stop=stop, on_update=lambda _: stop.set(), progress=False).runs

    assert runs_as_written(10) == 4 < runs_as_written(60)


def test_only_a_default_budget_may_be_overrun():
    default, given = Monitor(default_budget=1e-9), Monitor(budget=1e-9)
    for monitor in (default, given):
        monitor.allow_overrun(600)
    default.check(60)
    with pytest.raises(OutOfTime):
        given.check()


@pytest.mark.parametrize(
    "target", [np.negative, wb.Command([sys.executable, "-c", "print(1)"])], ids=["function", "program"]
)
def test_a_stop_clears_nothing(target):
    (stop := threading.Event()).set()
    options = {"args": () if isinstance(target, wb.Command) else (np.ones((4, 2)),), "stop": stop, "progress": False}
    assert wb.diagnose(target, **options).verdict == wb.audit(target, **options).verdict == "inconclusive"
    with pytest.raises(wb.WorkbenchError, match="was stopped"):
        wb.locate(target, **options)
    if options["args"]:
        assert wb.invariance(target, **options).inconclusive


def test_progress_may_be_a_function():
    told = []
    wb.repeat(float, runs=4, progress=lambda *each: told.append(each))
    assert told == [(0.25, "Run 2 of 4"), (0.5, "Run 3 of 4"), (0.75, "Run 4 of 4"), (1.0, "Run 4 of 4")]
