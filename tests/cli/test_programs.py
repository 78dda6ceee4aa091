import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.programs import COUNT

pytestmark = pytest.mark.usefixtures("numbered_runs")

SOLVER = """
#include <cstdio>
#include <cstdlib>
int main() {
  FILE* count = std::fopen(std::getenv("RUNS"), "a");
  std::fputc('.', count);
  float values[] = {1.0f, std::ftell(count) == 3 ? 2.0000005f : 2.0f};
  std::fwrite(values, sizeof values, 1, std::fopen("out.bin", "wb"));
}
"""


def shell(workbench, options, script):
    return workbench(f"run --runs 4 {options} -- sh -c", script)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid.strip()], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_cpp_program_by_its_raw_floats(workbench):
    subprocess.run(["c++", "-x", "c++", "-", "-o", "solver"], input=SOLVER, text=True, check=True)
    found = workbench("run --json --runs 5 --output out.bin --dtype float32 -- ./solver").json
    assert (found["exit_code"], found["title"], found["differing_runs"], found["max_ulp"]) == (1, "solver", 1, 2)
    assert "--dtype" in workbench("run --runs 2 --output out.bin -- ./solver").out


@pytest.mark.slow
def test_text_shows_the_result_that_differs_and_not_the_clock(workbench, numbered_runs):
    script = COUNT + "echo start; echo took $n s; echo loss 0.$((n / 3))"
    done = shell(workbench, "", script)
    assert (done.code, "loss 0.1" in done.out, "took 2" in done.out) == (1, True, False), done.out
    numbered_runs.write_text("")
    assert shell(workbench, "--ignore loss", script).code == 0


def test_numbers_in_text_get_ulps(workbench):
    script = COUNT + "echo x1 v1.2.3 loss=1.000000$((n % 2)), -2e-3 7. nan information"
    assert shell(workbench, "--json --numbers float32 --save s.wb", script).json["max_ulp"] == 1
    np.testing.assert_equal(wb.load("s.wb").output(), np.float32([1.0000001, -2e-3, 7, np.nan]))


def test_several_outputs_and_npy(workbench):
    np.save("1.npy", [1.0])
    np.save("0.npy", [1 + 2**-50])
    found = shell(workbench, "--json --output a.npy --output -", COUNT + "cp -p $((n % 2)).npy a.npy; echo hi").json
    assert (found["distinct"], found["max_ulp"]) == (2, 4)


@pytest.mark.slow
def test_a_stale_file_is_never_taken_for_a_steady_one(workbench):
    Path("out").write_text("mine")
    before = os.stat("out").st_mtime_ns
    assert "did not write the file out" in shell(workbench, "--output out", "true").err
    assert (Path("out").read_text(), os.stat("out").st_mtime_ns) == ("mine", before)
    assert "did not write the file out" in shell(workbench, "--output out", ": >> out").err
    assert "did not write the file out" in shell(workbench, "--in-place --output out", "true").err
    assert (Path("out").read_text(), os.stat("out").st_mtime_ns) == ("mine", before)
    assert shell(workbench, "--in-place --output once", "test -e once || echo x > once").code == 2
    assert shell(workbench, "--output out", "echo same > out").code == 0


def test_words_reach_the_program_as_they_are_and_folders_stay_out_of_results(workbench, tmp_path, numbered_runs):
    words = ["$(touch pwned)", "--json", "a b", "--", str(tmp_path / "input")]
    script = 'printf "%s\\n" "$@" | tee "$RUNS"; echo 0.$$ $PWD/x'
    assert workbench("run --runs 2 --html r.html -- sh -c", script, "sh", *words).code == 1
    assert numbered_runs.read_text().splitlines() == words
    assert str(tmp_path) not in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "script", "words"),
    [
        ("", "echo out of range >&2; exit 7", "sh exited with 7, and said:\nout of range"),
        ("", "kill -SEGV $$", "Segmentation fault"),
        ("", "true", "wrote nothing to compare"),
        ("--ignore .", "echo x", "wrote nothing to compare"),
        ("--numbers float64", "echo x", "wrote nothing to compare"),
        ("--dtype float32", "echo x", "2 bytes, no whole number of float32"),
        ("--dtype float", "echo x", "choose one of"),
        ("--ignore (", "echo x", "no regular expression"),
        ("--timeout 0", "echo x", "above 0"),
        ("--output a", COUNT + "test $n -gt 2 || echo x > a", "Until then: Identical in 2 runs"),
    ],
)
def test_trouble_is_an_error(workbench, options, script, words):
    done = shell(workbench, options, script)
    assert done.code == 2
    assert words in done.err


def test_a_missing_program(workbench):
    assert "Cannot start ./absent" in workbench("run -- ./absent").err


@pytest.mark.parametrize(("name", "advice"), [("solver", "`./solver`"), ("train.py", "`python train.py`")])
def test_a_file_in_the_folder_is_told_how_to_start(workbench, name, advice):
    Path(name).write_text("")
    assert advice in workbench(f"run -- {name}").err


def test_a_program_that_hangs_is_ended_with_its_children(workbench, numbered_runs):
    assert "still running after 1 s" in shell(workbench, "--timeout 1", "sleep 100 & echo $! > $RUNS; wait").err
    assert soon(lambda: not is_running(numbered_runs.read_text()))


@pytest.mark.slow
def test_being_terminated_keeps_the_runs_and_leaves_no_child(tmp_path, lasting):
    script = COUNT + f"echo x; test $n -lt 3 || {{ cd {lasting}; echo $$ > new; mv new pid; exec sleep 100; }}"
    command = [sys.executable, "-m", "workbench", "run", "--save", "s.wb", "--", "sh", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        assert soon((lasting / "pid").exists)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, wb.load(tmp_path / "s.wb").runs) == (3, 2)
    assert not is_running((lasting / "pid").read_text())


@pytest.mark.parametrize("option", ["--ignore ^took", "--numbers float32"])
def test_options_for_text_hold_though_it_has_a_nul(workbench, option):
    assert shell(workbench, option, r'printf "took t$$\nloss 1.5\0\n"').code == 0


@pytest.mark.parametrize(
    ("script", "note"),
    [("echo someone@gpubox $$", "is '…@… "), ("echo /home/someone$$/out.bin", "in a folder, a name or a secret")],
)
def test_a_changed_line_is_shown_without_names(workbench, monkeypatch, script, note):
    monkeypatch.setattr("platform.node", lambda: "gpubox")
    monkeypatch.setattr("getpass.getuser", lambda: "someone")
    assert note in workbench("run --runs 2 -- sh -c", script).out


@pytest.mark.slow
def test_an_ignored_loss_is_inconclusive_and_a_mask_shows_it(workbench):
    script = COUNT + "echo start; echo loss 0.$n time 1.${n}s"
    found = shell(workbench, "--json --ignore 'time [0-9.]+' --save s.wb", script).json
    assert (found["exit_code"], found["reproducible"], found["distinct"]) == (3, False, 1)
    assert "ignored line" in found["inconclusive"]
    assert found["notes"][0] == "Ignored 1 of 2 lines of the printed text."
    assert workbench("compare s.wb s.wb").code == 3
    assert shell(workbench, "--mask 'time [0-9.]+'", script).code == 1
    assert shell(workbench, "--mask 'time [0-9.]+' --mask 'loss [0-9.]+'", script).code == 0
    assert shell(workbench, "--ignore ^loss", script).code == 0
