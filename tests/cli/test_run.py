import json
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb

MODEL = """
import itertools, os, sys
import numpy as np

calls = itertools.count()

def steady(scale=1):
    print("from Python")
    os.write(1, b"from C")
    return np.float32([1, 2]) * scale

def drifting():
    return np.float32([1, 2 + next(calls) % 2 * 2**-22])

def bump(x):
    x += 1

def inputs():
    return np.zeros(3)

def failing():
    return 1 / (3 - next(calls))

def quitting():
    sys.exit(0)

def interrupted():
    if next(calls) == 3:
        raise KeyboardInterrupt
    return 1

def moving():
    os.chdir(os.path.join(os.path.dirname(__file__), "elsewhere"))
    return 1

def unprintable():
    raise type("Broken", (Exception,), {"__str__": lambda self: self.missing})()

def markup():
    return {"<script>\\x1b[2J": next(calls)}

if __name__ == "__main__":
    raise RuntimeError("ran as a script")
"""


@pytest.fixture(autouse=True)
def model(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)


def test_a_steady_function_and_clean_json(workbench):
    done = workbench("run model.py:steady --rate 0.05 --set scale=2.5 --json")
    assert (done.code, done.json["status"], done.json["runs"], done.json["source"]) == (0, "ok", 59, "measured")
    assert done.json["parameters"] == {"scale": 2.5}
    assert "from Python" in done.err
    assert "from C" in done.err


def test_a_varying_function_with_its_files(workbench):
    done = workbench("run model:drifting --runs 6 --html r.html --save r.wb")
    assert done.code == 1
    assert "Varies: 2 distinct results in 6 runs; 1 of 2 elements changed, by up to 1 ULP." in done.out
    assert wb.load("r.wb").differing_runs == 3
    assert "2 distinct results" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("run model.py:bump --args inputs", 1),
        ("run model.py:bump --args inputs --restore", 0),
        ("run model.py:drifting --restore", 1),
        ("run model.py:drifting --restore-all", 0),
        ("run model.py:steady --over scale=1,1.0", 0),
        ("run model.py:steady --over scale=1,2", 1),
        ("run model.py:steady --runs 1", 3),
        ("run model.py:interrupted", 3),
        ("run tree_sum --runs 3 --set size=1000", 0),
        ("run atomic_sum --device cpu --runs 20 --set size=65536", 1),
        ("run tree_sum --runs 2 --set size=64 --over dtype=float32,float64", 1),
    ],
)
def test_exit_codes(workbench, line, code):
    assert workbench(line).code == code


@pytest.mark.parametrize("path", ["random.py", "my model-v1.2.py", "package/inner/model.py"])
def test_files_of_any_name_and_in_packages(workbench, path):
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    for folder in file.parents[:-1]:
        (folder / "__init__.py").write_text("ANSWER = 42")
    file.write_text(f"{'from .. import ANSWER' if '/' in path else 'ANSWER = 42'}\nanswer = lambda: ANSWER")
    assert workbench("run --save a.wb", f"{path}:answer").code == 0
    assert wb.load("a.wb").output() == 42


def test_an_error_names_the_users_line_and_keeps_the_finished_runs(workbench):
    done = workbench("run model.py:failing --save partial.wb")
    assert (done.code, done.out) == (2, "")
    assert "model.py, line 22, in failing: ZeroDivisionError" in done.err
    assert wb.load("partial.wb").runs == 3
    assert "Traceback" in workbench("run model.py:quitting --traceback").err


def test_escape_sequences_do_not_reach_the_terminal(workbench):
    Path("loud.py").write_text("def f():\n    raise ValueError('\\x1b[2J')")
    for function in ("model.py:markup", "loud.py:f"):
        done = workbench(f"run {function}")
        assert "\\x1b[2J" in done.out + done.err
        assert "\x1b" not in done.out + done.err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run", "Give one thing to run"),
        ("run atomic_sum -- true", "Give one thing to run"),
        ("run atomic_sun", "Choose one of atomic_sum"),
        ("run atomic_sum --set runs=3", "no parameter 'runs'"),
        ("run atomic_sum --output x", "--output does not apply"),
        ("run atomic_sum --restore-all", "--restore-all does not apply"),
        ("run model.py:steady --restore --restore-all", "not allowed with"),
        ("run model.py", "write FILE.py:FUNCTION"),
        ("investigate model.py", "`-- python model.py`"),
        ("investigate ./solver", "`-- ./solver`"),
        ("run absent.py:f", "no Python file absent.py"),
        ("run absent:f", "no module absent"),
        ("run model.py:stedy", "It defines: steady, drifting"),
        ("run model.py:bump", "--args FUNCTION"),
        ("run model.py:steady --set scale", "NAME=VALUE"),
        ("run model.py:steady --runs 0", "runs=0"),
        ("run model.py:steady --runs many", "invalid int"),
        ("run model.py:quitting", "SystemExit"),
        ("run model.py:steady --html absent/r.html", "cannot be written"),
        ("run model.py:steady --save model.py", "would overwrite model.py"),
        ("rnu", "invalid choice"),
        ("doctor -- x", "after `--`"),
    ],
)
def test_mistakes_get_a_sentence_and_exit_code_2(workbench, line, words):
    done = workbench(line)
    assert (done.code, done.out) == (2, "")
    assert words in done.err


def test_errors_are_json_too(workbench):
    assert workbench("run --json --no-such-option").json["status"] == "error"


@pytest.mark.no_gpu
def test_without_a_gpu_the_source_is_said(workbench):
    assert "[recorded on NVIDIA H100" in workbench("run atomic_sum").out
    assert "[simulated" in workbench("run atomic_sum --runs 2 --set size=64").out
    assert workbench("run atomic_sum --device gpu").code == 2


def test_the_catalogue_is_listed(workbench):
    assert [entry["name"] for entry in workbench("run --list --json").json["algorithms"]] == wb.algorithms.names()


def test_files_go_where_they_were_named_though_the_function_moves(workbench, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (theirs := tmp_path / "elsewhere" / "result").write_text("precious")
    assert workbench("run model.py:moving --runs 2 --save result").code == 0
    assert (wb.load(tmp_path / "result").runs, theirs.read_text()) == (2, "precious")


def test_a_tilde_after_an_equals_sign(workbench, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert workbench("run model.py:steady --runs 2 --save=~/r.wb").code == 0
    assert wb.load(tmp_path / "r.wb").runs == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.py:steady --save r --html ./r", "--html would overwrite r"),
        ("--output r.wb --save r.wb -- touch r.wb", "--save would overwrite r.wb"),
        ("model.py:steady --over scale=1,2 --over scale=3", "--over gives scale twice"),
        ("model.py:steady --set scale=1 --set scale=3", "--set gives scale twice"),
        ("atomic_sum --over grid=1,2 --over grid=3", "--over gives grid twice"),
        (".model:steady", ".model is a relative name"),
        ("model.py:unprintable", "in unprintable: Broken"),
    ],
)
def test_what_would_be_lost_or_mistaken_is_an_error(workbench, line, message):
    done = workbench(f"run {line}")
    assert done.code == 2
    assert message in done.err


@pytest.mark.slow
def test_a_script_sees_none_of_our_options_and_prints_nothing_after_the_json(tmp_path):
    (tmp_path / "script.py").write_text(
        "import argparse, atexit\nargparse.ArgumentParser().parse_args()\natexit.register(print, 'bye')\nf = int\n"
    )
    command = [sys.executable, "-m", "workbench", "run", "script.py:f", "--runs", "2", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (json.loads(done.stdout)["status"], done.stderr) == ("ok", "bye\n")
