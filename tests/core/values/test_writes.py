"""A function that returns None is judged by what it changes."""

import functools
import io
import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb

X = np.arange(4.0)
latest = None


class Solver:
    """Its source of errors is an iterator, which is not compared."""

    def __init__(self, *errors):
        self.errors = itertools.cycle(errors)
        self.state, self.loss = np.zeros(4), 0.0

    def step(self, x=X, scale=1):
        self.state = x * scale + next(self.errors)

    def evaluate(self, x):
        self.loss = 1.0 + next(self.errors)

    def publish(self, x):
        global latest
        latest = x + next(self.errors)

    def choose(self, a, b):
        self.best = (a, b)[next(self.errors)]


def undecorated(fn):
    return lambda *args: fn(*args)


CALLS = {
    "method": lambda solver: (solver.step, (X,)),
    "no arguments": lambda solver: (solver.step, ()),
    "object as an argument": lambda solver: (Solver.step, (solver,)),
    "scalar": lambda solver: (solver.evaluate, (X,)),
    "global": lambda solver: (solver.publish, (X,)),
    "choice of an argument": lambda solver: (solver.choose, (X, X + 1)),
    "lambda": lambda solver: (lambda: solver.step(X), ()),
    "lambda of an object": lambda solver: (lambda each: each.step(), (solver,)),
    "partial": lambda solver: (functools.partial(solver.step, X), ()),
    "wrapper": lambda solver: (undecorated(solver.step), ()),
    "library's decorator": lambda solver: (np.errstate(all="ignore")(solver.evaluate), (X,)),
}


@pytest.mark.parametrize("restore", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_what_it_writes_is_compared(name, restore):
    assert wb.repeat(*CALLS[name](Solver(1)), runs=4, restore=restore).reproducible
    study = wb.repeat(*CALLS[name](Solver(1, 1, 0, 1)), runs=4, restore=restore)
    assert (study.differing_runs, study.structure_changes) == (1, 0)


def test_a_write_has_its_path_and_distance():
    study = wb.repeat(Solver(0.0, 2**-52).evaluate, (X,), runs=2)
    assert (study.diff().first_path, study.max_ulp) == ("['self.loss']", 1)


def test_a_write_is_seen_where_the_code_does_not_show_that_it_returns_none():
    steps = [Solver(0, 1).step]
    assert not wb.repeat(lambda x: [step(x) for step in steps][0], (X,), runs=3).reproducible  # noqa: RUF015


def test_a_function_that_only_prints_is_refused():
    with pytest.raises(wb.WorkbenchError, match="nothing to compare"):
        wb.repeat(lambda: print(X))


def test_a_file_is_named_as_left_out(tmp_path):
    with (tmp_path / "log").open("w") as log:
        study = wb.repeat(lambda x: print(x, file=log), (X,), runs=2)
    assert "Not compared: what it prints or writes to a file and `log`." in study.notes[0]


def test_text_written_to_memory_is_compared():
    text = io.StringIO()

    def write(x):
        text.write("a")

    assert not wb.repeat(write, (X,), runs=2).reproducible


@pytest.mark.parametrize("restore", [False, True, "all"])
@pytest.mark.parametrize("make", [np.zeros, lambda n: np.zeros(n, "f4,i4"), np.ma.zeros])
def test_array_arguments_alone_keep_their_digest(make, restore):
    def fill(out):
        out[:] = 1

    fill(expected := make(3))
    digest = wb.repeat(lambda: {"args[0]": expected}, runs=1).digest
    assert wb.repeat(fill, (make(3),), runs=2, restore=restore).digest == digest


def test_a_reference_need_cover_only_the_arguments():
    solver = Solver(1)

    def double(x):
        solver.step(x)
        x *= 2

    def reference(x):
        x += x

    study = wb.repeat(double, (X,), runs=2, restore=True, reference=reference)
    assert [(leaf.path, leaf.max_ulp) for leaf in study.accuracy] == [("['args[0]']", 0)]


def test_each_setting_of_a_sweep_compares_what_the_first_wrote():
    table = wb.sweep(Solver(0).step, (X,), over={"scale": [2, 2.0, 3]}, runs=2).table
    assert table["same_as_first"].to_list() == [True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [ThreadPoolExecutor, functools.partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_workers_compare_what_it_writes(start):
    def make(step):
        state = np.zeros(2)

        def advance():
            state[:] = state * step + 1

        return advance

    with start(1) as executor:
        assert wb.repeat(make(0), runs=7, executor=executor).reproducible
        assert not wb.repeat(make(1), runs=7, executor=executor).reproducible
        assert wb.repeat(make(1), runs=7, executor=executor, restore="all").reproducible
