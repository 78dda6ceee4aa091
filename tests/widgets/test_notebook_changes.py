"""What the widget does when cells are run beside it."""

import numpy as np
import polars as pl
import pytest
from IPython import get_ipython

import workbench as wb
from tests.widgets.screen import Gated, line_of, press, text_of
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.fixes.pasting import pasteable
from workbench.diagnosis.investigation.result import Fault, Investigation
from workbench.execution.controls.control import Lines, Setting
from workbench.execution.targets.function import Function
from workbench.widgets.interference import after_a_cell_ran

pytestmark = pytest.mark.slow

SETUP = """
import random
import numpy as np
import workbench as wb

def noisy(x):
    return x + random.random()

class Model:
    def __call__(self, x):
        return noisy(x)

x, model, n = np.zeros(3), Model(), 2
None
"""
SEEDED = Setting(lines=(Lines("random", ("import random",), each_call=("random.seed(0)",)),))


def run(bench):
    press(bench, "Run")
    return bench.wait()


@pytest.mark.parametrize("target", ["noisy", "model", "model.__call__", "lambda x: noisy(x)"])
def test_run_follows_a_pasted_fix(notebook, target):
    notebook(SETUP)
    fn = notebook(f"held = {target}\nheld")
    bench = notebook("bench = wb.Workbench(held, (x,), runs=3)\nbench")
    assert run(bench).distinct == 3
    press(bench, "Pin")
    notebook(pasteable(Function(fn, (), {}), {"seeds": SEEDED}).code + "\nNone")
    study = run(bench)
    assert study.reproducible
    assert "now runs the new definition" in text_of(bench)
    assert "No parameter differs" not in text_of(bench)
    assert notebook(line_of(bench)).digest == study.digest
    assert run(bench).reproducible
    assert "definition." not in text_of(bench)


def test_a_result_of_the_old_definition_is_marked_as_outdated(notebook):
    notebook(SETUP)
    bench = notebook("bench = wb.Workbench(noisy, (x,), runs=3)\nbench")
    run(bench)
    notebook("def noisy(x): return x\nNone")
    press(bench, "Audit")
    bench.wait()
    press(bench, "Bring it back")
    assert "Edited since this result" in text_of(bench)


@pytest.mark.parametrize(("cell", "name"), [("x = x + 1", "x"), ("model = Model()", "model"), ("n = 3; del x", None)])
def test_a_reassigned_variable_is_named(notebook, cell, name):
    notebook(SETUP)
    bench = notebook("bench = wb.Workbench(model, (x,), runs=n)\nbench")
    notebook(f"{cell}\nNone")
    run(bench)
    assert ("still has the old value" in text_of(bench)) == (name is not None)
    assert name is None or f"has reassigned {name}," in text_of(bench)


def test_widgets_made_in_a_loop_keep_their_own_functions(notebook):
    notebook(SETUP)
    bench = notebook(
        "for fn in (noisy, np.sum): bench = globals().get('bench') or wb.Workbench(fn, (x,), runs=2)\nbench"
    )
    assert run(bench).title == "noisy"
    assert "reassigned" not in text_of(bench)


def with_a_cell_beside(bench, gate, button, cell):
    press(bench, button)
    assert gate.reached.wait(60)
    get_ipython().run_cell(cell)
    gate.go_on.set()
    return bench.wait()


@pytest.mark.parametrize(("cell", "verdict"), [("np.random.random()", "Inconclusive"), ("pass", "Identical")])
def test_a_cell_that_draws_beside_a_seeded_function_makes_it_inconclusive(notebook, bench_for, cell, verdict, tmp_path):
    notebook(SETUP)
    gate = Gated(1)

    def seeded():
        np.random.seed(0)
        gate()
        return np.random.random()

    study = with_a_cell_beside(bench := bench_for(seeded, runs=3), gate, "Run", cell)
    assert study.summary.startswith(verdict)
    assert "Varies" not in text_of(bench)
    assert wb.load(study.save(tmp_path / "study.wb")).summary == study.summary
    assert study.within(atol=1) == study.reproducible


def test_a_cell_that_only_waits_leaves_the_verdict(notebook, bench_for):
    notebook("import threading\nbench = threading.Event()\nbench.set()")
    gate = Gated(1)
    assert with_a_cell_beside(bench_for(gate, runs=3), gate, "Run", "study = bench.wait()").summary.startswith("Varies")


def test_a_sweep_beside_a_cell_is_inconclusive(notebook, bench_for):
    gate = Gated(1)
    bench = bench_for(lambda size: gate() * size, over={"size": [0, 1]}, runs=3)
    assert with_a_cell_beside(bench, gate, "Sweep", "pass").summary.startswith(
        "Inconclusive at 1 of 2 settings: a cell"
    )


def test_no_cause_is_named_beside_a_cell():
    common = {"provenance": wb.repeat(float, runs=1).provenance, "title": "f", "verdict": "varies", "runs": 2}
    common |= {"seconds": 1.0, "evidence": pl.DataFrame()}
    case = after_a_cell_ran(Investigation(**common, findings=[Fault("unseeded-rng", "", "")]))
    assert (case.verdict, case.causes) == ("inconclusive", [])
    assert case.summary.startswith("Inconclusive: runs differed, but a cell ran")
    assert "`unseeded-rng`" in case.notes[0]
    diagnosis = after_a_cell_ran(Diagnosis(**common, findings=[], sensitivities=[], distinct=2))
    assert diagnosis.summary.startswith("Inconclusive: 2 distinct results in 2 runs, but a cell ran")


def test_trials_of_invariance_beside_a_cell_are_kept_and_do_not_count():
    found = wb.invariance(lambda rows: rows / rows.max(), (np.arange(1.0, 33).reshape(8, 4),), progress=False)
    kept = after_a_cell_ran(found)
    assert (kept.invariant, kept.depends_on, kept.table.height) == (False, [], found.table.height)
    assert kept.summary.startswith("Inconclusive")
    assert "neighbours" in kept.notes[1]
