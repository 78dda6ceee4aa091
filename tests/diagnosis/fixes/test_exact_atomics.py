"""Exact atomics as a remedy and as evidence."""

import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.diagnosis.fixes import on_gpu
from tests.diagnosis.fixes.pasting import outputs_of
from tests.execution.targets.test_kernel import TOTAL, total
from workbench.diagnosis.causes.experiments import exact_atomics
from workbench.diagnosis.fixes.pasting import pasteable
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.exact_atomics import AS_A_REMEDY, ExactAtomics, Launches
from workbench.execution.monitor import Monitor
from workbench.execution.observation import Observation
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import Function

CLEARS_ITS_TOTAL = TOTAL.replace("  for (", "  if (blockIdx.x + threadIdx.x == gridDim.x - 1) *out = 0;\n  for (")
ALSO_READS_THE_CLOCK = TOTAL.replace("SCALE * x[i]", "x[i] + (i == 0) * (clock64() % 1000)")
DYNAMICS = Path(__file__).parents[2] / "ops" / "switch" / "dynamics.py"


@pytest.fixture
def args():
    cupy = pytest.importorskip("cupy")
    x = cupy.asarray(np.random.default_rng(0).standard_normal(1 << 18, np.float32))
    return x, cupy.zeros(1, np.float32), x.size


def exact_row(diagnosis):
    return diagnosis.evidence.filter(experiment="exact atomics").row(0, named=True)


def test_a_kernel_gets_a_keyword_to_paste_and_a_function_gets_one_block(monkeypatch):
    kernel, x, remedy = total(), np.ones(4), {"exact-atomics": AS_A_REMEDY}
    monkeypatch.setitem(vars(sys.modules["__main__"]), "terms", x)
    code = pasteable(kernel.bound((x, None, 4), {"block": 64}), remedy).code
    assert code.splitlines()[-1] == "total(terms, None, 4, block=64, exact_atomics=True)"
    assert "    with wb.deterministic(kernels=True):\n" in pasteable(Function(np.sum, [x], {}), remedy).code


class Scripted:
    """Stands in for a function's runner, whose runs with exact atomics give these outputs."""

    as_written, usual_runs, is_each_run_a_process = Observation(gpu=True), 20, False

    def __init__(self, outputs, launches):
        self._outputs, self._launches = iter(outputs), launches

    def held(self):
        return Conditions()

    def is_fatal(self, conditions):
        return False

    def affordable(self, wanted, least):
        return least

    def run(self, conditions):
        return replace(Outcome.of(next(self._outputs)), reports={ExactAtomics: self._launches})


@pytest.mark.parametrize(
    ("before", "after", "launches", "cause", "words"),
    [
        (range(12), [0] * 20, Launches(["k"]), "rounding-order", "ends with exact atomics in `k`"),
        (range(12), [0, 0, 1], Launches(["k"], ["Not j."]), None, "something else varies. Not j."),
        ([1] + [0] * 50, [0] * 20, Launches(["k"]), None, "20 equal runs with exact atomics are too few"),
        (range(12), [0] * 20, Launches([], ["Not j."]), None, "Not j."),
    ],
)
def test_only_enough_equal_runs_of_a_changed_kernel_prove_the_cause(before, after, launches, cause, words):
    varying = [Outcome.of(output) for output in before]
    row = exact_atomics.evidence(Scripted(after, launches), varying, varying_paths(varying))
    assert row.cause == cause
    assert words in row.conclusion


@pytest.mark.gpu
def test_investigate_gives_a_kernel_the_fix_and_it_can_be_pasted(args):
    case = wb.investigate(total(), args, progress=False)
    (finding,) = case.findings
    assert (finding.cause, finding.fix.name) == ("rounding-order", "exact-atomics")
    assert finding.fix.slowdown > 0
    assert exact_row(case.diagnosis)["cause"] == "rounding-order"
    assert args[1][0] == 0
    exec(finding.fix.code, {"total": total(), "args": args})
    assert args[1][0] == np.float32(sum(map(Fraction, args[0].get().tolist())))


@pytest.mark.gpu
def test_a_kernel_with_exact_atomics_is_cleared(args):
    found = wb.diagnose(total(exact_atomics=True), args, budget=200, progress=False)
    assert (found.verdict, found.causes) == ("reproducible", []), found.evidence.rows()
    assert found.evidence.filter(experiment="delay warps")["status"].to_list() == ["ran"]


@pytest.mark.gpu
def test_a_kernel_that_clears_its_own_total_keeps_its_race(args):
    found = wb.try_fixes(wb.Kernel(CLEARS_ITS_TOTAL, "total", grid=1024, block=256), args, progress=False)
    assert "race" in found.diagnosis.causes
    assert (found.best, exact_row(found.diagnosis)["cause"]) == (None, None)
    assert "source.cu:6" in exact_row(found.diagnosis)["conclusion"]


@pytest.mark.gpu
def test_what_still_varies_has_another_fault(args):
    found = wb.diagnose(wb.Kernel(ALSO_READS_THE_CLOCK, "total", grid=132, block=256), args, budget=200)
    assert (exact_row(found)["cause"], exact_row(found)["treatment_differing"]) == (None, 1)


@pytest.mark.gpu
def test_a_function_with_a_raw_kernel_is_fixed(naming):
    add_up, args = on_gpu.own_atomics()
    found = wb.try_fixes(add_up, args, diagnosis=naming("rounding-order"), progress=False)
    assert found.best.name == "exact-atomics"
    exec(found.best.code, variables := {"total": add_up})
    assert wb.repeat(variables["total"], args, runs=30).reproducible


@pytest.mark.gpu
def test_a_script_that_repeats_with_exact_atomics_has_its_cause_proven():
    with runner_for(wb.Command([sys.executable, DYNAMICS]), Monitor()) as runner:
        assert runner.situation().gpu
        varying = runner.series([runner.held()], 4)
        row = exact_atomics.evidence(runner, varying, varying_paths(varying))
    assert (row.cause, row.conclusion) == ("rounding-order", "The variation ends with exact atomics in `pair_forces`.")


@pytest.mark.gpu
def test_an_unchanged_script_gets_a_command_line(naming):
    found = wb.try_fixes(wb.Command([sys.executable, DYNAMICS]), diagnosis=naming("rounding-order"), progress=False)
    assert found.best.name == "exact-atomics"
    assert "fix --with exact-atomics --" in found.best.code
    assert len(outputs_of(found.best.code)) == 1
