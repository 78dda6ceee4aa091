import importlib.util
import os
import random
import subprocess
import sys
import threading
import types

import numpy as np
import psutil
import pytest

import workbench as wb
from tests.diagnosis.fixes.pasting import results_of
from workbench.diagnosis.fixes import trials
from workbench.diagnosis.remedies import REMEDIES, Case
from workbench.execution.controls import code
from workbench.execution.controls.code import code_to_paste
from workbench.execution.controls.control import Lines, Setting, Situation
from workbench.execution.targets.function import Function

FIRST_SEED = random.Random(0).getrandbits(32)
OF_NUMPY = np.random.default_rng(FIRST_SEED).random()
SIMULATION = """
class Sim:
    def __init__(self): self.parts = {"rng": np.random.default_rng()}
    def draw(self): return self.parts["rng"].random()
    __call__ = draw
"""


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Imports a source as a module of the user's."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)

    def make(source):
        (tmp_path / "users_model.py").write_text(source)
        return importlib.import_module("users_model")

    yield make
    sys.modules.pop("users_model", None)


def setting_of(name, function, libraries=("random", "numpy")):
    (remedy,) = (each for each in REMEDIES if each.name == name)
    return remedy.control(Case(Situation(frozenset(libraries), False), {}, function))


@pytest.mark.slow
def test_from_the_diagnosis_to_code_that_works_when_pasted(define):
    source = (
        "from random import random\nimport numpy as np\ndef noisy(x):\n    return x + random() + np.random.random()"
    )
    x, state, children = np.zeros(2), random.getstate(), psutil.Process().children()
    found = wb.try_fixes(define(source).noisy, (x,), progress=False)
    assert (found.diagnosis.causes, found.best.name, found.best.processes) == (["unseeded-rng"], "seeds", 2)
    assert found.table.select("fix", "reproducible").rows() == [("seeds", True), ("seed-new-generators", False)]
    expected = random.Random(0).random() + np.random.RandomState(0).random()
    assert results_of(source, found.best, "float(noisy(np.zeros(2))[0])") == {repr(expected)}
    assert (x.any(), random.getstate(), psutil.Process().children()) == (False, state, children)


@pytest.mark.slow
def test_a_result_that_follows_the_hash_seed_is_tried_in_many_processes(define, naming):
    source = "def words():\n    return list(set('abcdefghijklmnop'))"
    found = wb.try_fixes(define(source).words, diagnosis=naming("process-dependent"), progress=False)
    assert (found.best.name, found.best.processes, found.best.max_ulp) == ("hash-seed", 8, None)
    assert len(results_of(source, found.best, "words()")) == 1
    without_the_variable = subprocess.run([sys.executable, "-c", found.best.code], capture_output=True, text=True)
    assert "AssertionError" in without_the_variable.stderr


@pytest.mark.slow
def test_zeroed_memory_only_hides_the_bug(define, naming):
    source = """
import os, numpy as np
def total():
    np.frombuffer(os.urandom(256), np.int64).copy()  # NumPy hands out this block next
    return np.empty(32, np.int64).sum()
"""
    found = wb.try_fixes(define(source).total, diagnosis=naming("uninitialized-memory"), progress=False)
    assert (found.verdict, found.best) == ("hidden", None)
    assert found.table.select("fix", "reproducible").rows() == [("zero-memory", True)]


@pytest.mark.slow
def test_a_training_step_with_pytorchs_flag(define, naming, monkeypatch):
    torch = pytest.importorskip("torch")
    source = """
import time, torch
weights = torch.ones(4)
def step():  # it stands for a kernel with atomics, which a CPU has only by the luck of its threads
    noise = 0 if torch.are_deterministic_algorithms_enabled() else time.perf_counter_ns() % 997 + 1
    weights.add_(noise * 2.0**-23)
    return weights.mul_(1.5).remainder_(7)
"""
    monkeypatch.setattr(
        "workbench.diagnosis.fixes.search.REMEDIES", [each for each in REMEDIES if each.name != "one-thread"]
    )
    monkeypatch.setattr(trials, "_PROCESSES", 1)  # each imports PyTorch
    module = define(source)
    found = wb.try_fixes(module.step, diagnosis=naming("hidden-state", "rounding-order"), progress=False)
    assert found.best.name == "restore-state + torch-deterministic"
    assert 0 < found.best.max_ulp <= 1496
    assert (module.weights.tolist(), torch.are_deterministic_algorithms_enabled()) == ([1] * 4, False)
    assert results_of(source, found.best, "step()[0].item()", processes=1) == {"1.5", "2.25", "3.375"}


@pytest.mark.slow
def test_a_steady_function_has_no_fix_to_verify(naming):
    found = wb.try_fixes(np.cumsum, (np.ones(3),), diagnosis=naming(verdict="reproducible"), progress=False)
    assert (found.verdict, found.best, found.distinct) == ("unverified", None, 1)


@pytest.mark.parametrize(
    ("remedy", "source", "call", "expected"),
    [
        ("seeds", "rng = np.random.default_rng()\ndef f(): return rng.random()", "f()", OF_NUMPY),
        (
            "seeds",
            "import random\nr = random.Random()\ndef f(): return r.random()",
            "f()",
            random.Random(FIRST_SEED).random(),
        ),
        ("seeds", f"{SIMULATION}\nf = Sim()", "fixed_fn()", OF_NUMPY),
        ("seeds", f"{SIMULATION}\nf = draw = Sim().draw", "fixed_draw()", OF_NUMPY),
        ("seeds", "f = lambda: np.random.random()", "fixed_fn()", 0.5488135039273248),
        ("seeds", "def f(n): return f(n - 1) if n else np.random.random()", "fixed_f(2)", 0.5488135039273248),
        (
            "seeds",
            "a, b = (np.random.default_rng() for _ in 'ab')\ndef f(): return a.random() - b.random()",
            "f()",
            None,
        ),
        ("copy-arguments", "x = [1]\ndef f(v): v.append(2); return len(v)", "f(x)", 2),
        ("copy-arguments", "from copy import copy\nx = [1]\ndef f(v): v += [2]; return len(copy(v))", "f(v=x)", 2),
        ("seed-new-generators", "def f(): return np.random.default_rng(0).random()", "f()", 0.6369616873214543),
        (
            "seed-new-generators",
            "new = np.random.default_rng\ndef f(): return new().random() - new().random()",
            "f()",
            None,
        ),
    ],
)
def test_pasted_code_does_what_it_says(define, remedy, source, call, expected):
    module = define(f"import numpy as np\n{source}")
    function = Function(module.f, [[]], {})
    exec(code_to_paste(setting_of(remedy, function), function), variables := vars(module) | {"fn": module.f})
    vars(module).update(variables)
    (result,) = {eval(call, vars(module)) for _ in range(3)}
    assert result == expected if expected else result != 0


def test_what_is_passed_in_order_to_be_changed_is_not_copied():
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(2, 2)
    for value in (model, model.weight, torch.optim.SGD(model.parameters()), np.random.default_rng(0), iter([1])):
        assert setting_of("copy-arguments", Function(id, [{"state": [value]}], {})) is None
    assert setting_of("copy-arguments", Function(id, [{"batch": [torch.ones(2), np.ones(2), 0.5, "text"]}], {}))


def test_only_the_call_and_the_wait_for_its_work_are_timed(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)

    def spend(seconds):
        clock.now += seconds

    monkeypatch.setattr(code, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(code, "wait_for_gpu", lambda: spend(10))
    monkeypatch.setattr(os, "spend", spend, raising=False)
    lines = Lines("", ("import os",), once=("os.spend(1000)",), each_call=("os.spend(2)",))
    function = code.pasted(Function(spend, [1], {}), Setting(lines=(lines,)))
    function()
    assert function.latest_seconds == 1 + 2 + 10


@pytest.mark.slow
def test_the_slowdown_leaves_out_each_first_call(define, naming, monkeypatch):
    source = """
import math, random, workbench.execution.controls.code as timing
def draw():
    is_first = not hasattr(timing, "now")
    if is_first:
        timing.now = math.ceil(timing.perf_counter())
    number = random.random()
    timing.now += (3 if number == 0.8444218515250481 else 1) + (500 if is_first else 0)
    timing.perf_counter = lambda: timing.now
    return number
"""
    monkeypatch.setattr("workbench.diagnosis.fixes.search.REMEDIES", REMEDIES[:4])
    found = wb.try_fixes(define(source).draw, diagnosis=naming("unseeded-rng"), progress=False)
    assert found.table["slowdown"].to_list() == [3.0, 1.0]


def test_stop_gives_a_result_that_claims_nothing(naming):
    (stop := threading.Event()).set()
    found = wb.try_fixes(os.getpid, diagnosis=naming("unknown"), stop=stop, progress=False)
    assert (found.summary, found.best) == ("No fix could be verified (stopped).", None)


def test_an_exception_in_the_function_reaches_the_user():
    with pytest.raises(ZeroDivisionError):
        wb.try_fixes(divmod, (1, 0), progress=False)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (float, {"runs": 1}, "runs=1"),
        (float, {"budget": 0}, "budget=0"),
        (float, {"diagnosis": "race"}, "diagnosis='race'"),
        (float, {"restore": "some"}, "restore='some'"),
        (wb.Command(["true"]), {"restore": True}, "needs a Python function"),
        (next, {"args": ((each for each in [1]),)}, "cannot be sent to a child process"),
    ],
)
def test_bad_input_is_refused(target, options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.try_fixes(target, **options)


def test_a_setting_with_nothing_to_do_for_each_call_defines_no_function():
    assert "def " not in code_to_paste(Setting((("A", 'b "c'),)), Function(float, [], {}))
