"""What the widget does when cells are run beside it."""

import pytest
from IPython import get_ipython

from tests.widgets.screen import Gated, line_of, press, text_of
from workbench.diagnosis.fixes.pasting import pasteable
from workbench.execution.controls.control import Lines, Setting
from workbench.execution.targets.function import Function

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


@pytest.mark.parametrize("cell_runs", [False, True])
def test_a_result_that_varies_says_that_a_cell_ran_meanwhile(notebook, bench_for, cell_runs):
    bench = bench_for(gate := Gated(1), runs=3)
    press(bench, "Run")
    assert gate.reached.wait(60)
    if cell_runs:
        get_ipython().run_cell("pass")
    gate.go_on.set()
    assert any("A cell ran meanwhile" in note for note in bench.wait().notes) == cell_runs
