"""The line under a result, pasted into the notebook, repeats it."""

import pytest

from tests.widgets.screen import line_of, press

SETUP = """
import functools, sys, weakref
import numpy as np
import workbench as wb

def blocked_sum(x, block=64, dtype=np.float32):
    return x.astype(dtype).reshape(-1, block).sum(axis=1).cumsum()[-1]

class Model:
    def forward(self, x):
        return x * 3

def bump(x):
    return np.add(x, 1, out=x)

x = np.random.default_rng(0).normal(size=4096).astype(np.float32)
dead_proxy = weakref.proxy(Model())
model, pair = Model(), (x[:128], 2)
args, kwargs, over, reference, fn = (x[:64] + 1,), {"block": 1}, {"block": [4]}, 0.0, float
None
"""


def pressed(notebook, arguments, button="Run"):
    notebook(SETUP)
    bench = notebook(f"bench = wb.Workbench({arguments}, runs=3)\nbench")
    press(bench, button)
    return bench.wait(), line_of(bench)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("blocked_sum, (x,), over={'block': [2, 8]}", "wb.repeat(blocked_sum, (x,), kwargs={'block': 2}, runs=3)"),
        ("blocked_sum, (x, 16)", "wb.repeat(blocked_sum, (x, 16), runs=3)"),
        ("blocked_sum, pair", "wb.repeat(blocked_sum, pair, runs=3)"),
        ("model.forward, [x]", "wb.repeat(model.forward, (x,), runs=3)"),
        ("wb.ops.sum, (x,)", "wb.repeat(wb.ops.sum, (x,), runs=3)"),
        ("np.sum, (x,), kwargs={'dtype': np.half}", "wb.repeat(np.sum, (x,), kwargs={'dtype': np.float16}, runs=3)"),
        ("lambda v: v.sum(), (x * 2,)", "wb.repeat(fn_1, args_1, runs=3)  # the widget has defined fn_1 and args_1"),
        ("functools.partial(blocked_sum, block=2), (x,)", None),
        ("blocked_sum, (x,), over={'dtype': [np.dtype('f2')]}", None),
        ("np.clip, (x,), kwargs={'a_min': 0, 'a_max': float('inf')}", None),
        ("bump, (x,), restore=True", None),
        ("wb.Command([sys.executable, '-c', 'import os; print(os.environ[\"N\"])'], env={'N': '7'})", None),
    ],
)
def test_run(notebook, arguments, line):
    study, shown = pressed(notebook, arguments)
    assert line in (shown, None)
    assert notebook(shown).table["digest"].equals(study.table["digest"])


@pytest.mark.parametrize("reference", ["lambda v: v.sum(dtype='f8')", "x.sum(dtype='f8')"])
def test_the_reference_is_the_same(notebook, reference):
    study, shown = pressed(notebook, f"blocked_sum, (x,), over={{'block': [2]}}, reference={reference}")
    assert notebook(shown).accuracy[0].max_absolute == study.accuracy[0].max_absolute > 0


@pytest.mark.parametrize("over", ["{'block': [2, 8]}", "{'dtype': [np.dtype('f2'), 'f4'], 'block': range(1, 3)}"])
def test_sweep(notebook, over):
    grid, shown = pressed(notebook, f"blocked_sum, (x + 1,), over={over}", "Sweep")
    assert notebook(shown).table["digest"].equals(grid.table["digest"])


@pytest.mark.slow
@pytest.mark.parametrize(("restore", "verdict"), [(False, "varies"), (True, "reproducible")])
def test_diagnose(notebook, restore, verdict):
    found, shown = pressed(notebook, f"bump, (x,), restore={restore}", "Diagnose")
    assert notebook(shown).verdict == found.verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize("button", ["Audit", "Invariance"])
def test_the_other_investigations(notebook, button):
    found, shown = pressed(notebook, "lambda v: v / v.max(axis=0), (x.reshape(8, -1),), batch_axis=1", button)
    assert notebook(shown).summary == found.summary


def test_a_missing_import_is_shown(notebook):
    bench = notebook("from workbench import Workbench\nbench = Workbench()\nbench")
    assert notebook(line_of(bench)).digest == bench.result.digest


def test_repeat_never_names_a_variable_that_holds_something_else(notebook):
    notebook(SETUP)
    assert notebook("wb.repeat(np.sum, (x + 1,), runs=2).code") == "wb.repeat(np.sum, args_1, runs=2)"
    assert "secret" not in notebook("wb.repeat(len, ('secret',), runs=2).code")


def test_closing_drops_only_the_widgets_own_variables(notebook):
    pressed(notebook, "lambda v: v.sum(), (x * 2,)")
    assert notebook("fn_1 = 5\nbench.close()\nfn_1, 'args_1' in globals()") == (5, False)
