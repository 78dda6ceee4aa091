import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.measure.logs import writers
from tests.measure.traces.writers import LAUNCHES, nvbit
from tests.programs import COUNT, COUNT_IN_PYTHON

PRINTS_THE_NEXT_LOG = COUNT_IN_PYTHON + "import sys; print(open(sys.argv[n]).read(), end='')"


@pytest.fixture(autouse=True)
def files(workbench, numbered_runs):
    for name, run in {"a": writers.run(1), "same": writers.run(2), "b": writers.run(3, (4, 1))}.items():
        Path(f"{name}.log").write_text(text := writers.FORMATS["pairs"](run))
        Path(f"{name}.nvbit").write_text(text + nvbit(LAUNCHES))
    Path("short.log").write_text(writers.FORMATS["pairs"](writers.run(1)[:5]))
    Path("next.py").write_text(PRINTS_THE_NEXT_LOG)
    Path("model.py").write_text(
        "import itertools\nvalues = itertools.cycle([100.0, 101.0])\nstep = lambda: next(values)"
    )
    for name, arrays in {
        "x": {"x": 100.0},
        "near": {"x": 101.0},
        "far": {"x": 200.0},
        "more": {"x": 100.0, "y": 1},
    }.items():
        np.savez(name, **arrays)


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("compare a.log same.log", 0, "Not compared: clock and step_time; unprinted digits."),
        ("compare a.log same.log b.log", 1, "Different from step 40 (b.log), in loss"),
        ("compare a.log short.log --rtol 1", 1, "short.log ends before step 50"),
        ("compare a.log b.log --rtol 1e-4", 0, "Within rtol=0.0001, atol=0."),
        ("compare a.log b.log --ignore loss", 0, "clock, loss and step_time"),
        ("compare a.log same.log --compare step_time", 1, "in step_time"),
        ("compare a.log b.log --step nothing", 2, "names no such column"),
        ("compare a.log x.npz", 2, "is a log"),
        ("compare a.nvbit b.nvbit", 0, "identical"),
        ("compare a.nvbit b.nvbit --log", 1, "Different from step 40"),
        ("compare a.nvbit b.nvbit --rtol 1", 2, "does not apply to traces"),
        ("compare x.npz near.npz --rtol 0.01", 0, "Relative error: up to 0.0099."),
        ("compare x.npz near.npz --atol 0.5", 1, "Not within rtol=0, atol=0.5."),
        ("compare x.npz more.npz --atol 9", 1, "output['y'] is only in more.npz. In the rest, the same bits"),
        ("compare x.npz near.npz --rtol -1", 2, "rtol=-1.0 is not allowed"),
        ("compare x.npz near.npz --step s", 2, "does not apply"),
        ("run model.py:step --rtol 0.01", 0, "Within"),
        ("run model.py:step --rtol 0.001", 1, "Not within"),
        ("run model.py:step --rtol 0.01 --runs 1", 3, "Not shown to be within"),
        ("run model.py:step --log", 2, "does not apply"),
    ],
)
def test_verdicts(workbench, line, code, words):
    done = workbench(line)
    assert done.code == code
    assert words in done.out + done.err


def test_json_and_files(workbench):
    found = workbench("compare --json --save d.wb --atol 1e-9 a.log b.log").json
    assert (found["first_step"], found["first_columns"], found["within"]) == (40, ["loss"], False)
    assert wb.load("d.wb").first_step == 40
    workbench("compare --save d.wb --rtol 0.01 x.npz near.npz far.npz")
    assert wb.load("d.wb").labels == ("x.npz", "far.npz")


@pytest.mark.slow
def test_what_a_program_prints_is_also_read_as_a_log(workbench):
    found = workbench(
        "run --json --runs 3 --ignore step=10\\ .* --", sys.executable, "next.py", "a.log", "same.log", "b.log"
    ).json
    assert (found["exit_code"], found["drift"]["first_step"], found["drift"]["first_line"]) == (1, 40, 5)
    assert found["notes"][0].startswith("As logs: Different from step 40 (run 2), in loss")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "other", "code"),
    [("", "same.log", 0), ("--log", "same.log", 0), ("--log", "b.log", 1), ("--log --rtol 1e-4", "b.log", 0)],
)
def test_with_log_the_steps_decide(workbench, options, other, code):
    assert workbench(f"run --runs 2 {options} --", sys.executable, "next.py", "a.log", other).code == code


@pytest.mark.parametrize("options", ["--log", "--log --rtol 1"])
def test_with_log_a_file_that_differs_still_counts(workbench, options):
    script = COUNT + "echo step 1 loss 0.5 took $n s; echo step 2 loss 0.$n; echo $n > weights"
    assert workbench(f"run --runs 2 {options} -- sh -c", script).code == 1


@pytest.mark.slow
def test_runs_that_were_not_read_as_logs_leave_it_open(workbench, monkeypatch):
    monkeypatch.setattr("workbench.measure.logs.printed.MAX_TEXTS", 2)
    done = workbench("run --runs 3 --log --rtol 1 --", sys.executable, "next.py", "a.log", "b.log", "same.log")
    assert done.code == 3
    assert "Runs from 2 on were not read" in done.out
