import os
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.cli import main
from workbench.cli.commands import COMMANDS, doctor
from workbench.core import devices
from workbench.core.installation import bundled


@pytest.mark.parametrize("command", [module.__name__.rpartition(".")[2] for module in COMMANDS])
def test_help_gives_the_exit_codes(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "3 inconclusive" in capsys.readouterr().out


def test_help_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "workbench"], capture_output=True, text=True)
    assert "doctor" in done.stdout
    assert "numpy" not in done.stderr


def test_lab_never_overwrites(workbench, monkeypatch, tmp_path):
    shipped = sorted(path.name for path in bundled("notebooks").glob("*.ipynb"))
    assert workbench("lab mine --copy-only --json").json["copied"] == shipped
    Path("mine/00_tour.ipynb").write_text("my edits")
    Path("mine/template.ipynb").unlink()
    started = []
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(os, "execv", lambda program, words: started.extend(words))
    done = workbench("lab mine --json -- --no-browser")
    assert (done.json["copied"], done.json["kept"]) == (["template.ipynb"], ["00_tour.ipynb"])
    assert Path("mine/00_tour.ipynb").read_text() == "my edits"
    assert {"jupyterlab", "--ip=127.0.0.1", f"--ServerApp.root_dir={tmp_path / 'mine'}", "--no-browser"} <= set(started)
    assert "Name another folder" in workbench("lab mine/template.ipynb").err


def test_report_of_a_result_and_of_a_notebook(workbench):
    nbformat = pytest.importorskip("nbformat")
    wb.repeat(float, runs=7).save("study.wb")
    assert workbench("report study.wb").code == 0
    assert "Identical in 7 runs" in Path("study.html").read_text(encoding="utf-8")
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("My finding")]), "mine.ipynb")
    assert workbench("report mine.ipynb -o out.html --json").json["html"] == "out.html"
    assert "My finding" in Path("out.html").read_text(encoding="utf-8")
    for line in ("report study.wb -o study.wb", "report study.html", "report absent.wb", "report study.wb --execute"):
        assert workbench(line).code == 2
    assert wb.load("study.wb").runs == 7


@pytest.mark.slow
def test_diagnose_names_the_cause(workbench):
    Path("model.py").write_text("import numpy as np\nbump = lambda x: np.add(x, 1, out=x)\nzeros = lambda: np.zeros(3)")
    done = workbench("diagnose model.py:bump --args zeros --json")
    assert (done.code, done.json["verdict"], done.json["causes"]) == (1, "varies", ["input-mutation"])
    assert done.json["findings"][0]["remedy"]


def test_the_recorded_atlas_can_be_searched(workbench):
    done = workbench("atlas --recorded cumsum --json")
    assert (done.code, done.json["source"]) == (1, "recorded")
    assert done.json["varying"]
    assert all("cumsum" in row["call"] for row in done.json["table"])
    assert "does not apply to the recording" in workbench("atlas --recorded --runs 3").err


@pytest.mark.gpu
def test_the_atlas_is_measured_on_a_gpu(workbench):
    found = workbench("atlas cumsum --sizes 64 --dtypes float32 --runs 3 --json").json
    assert (found["exit_code"], found["source"]) == (0, "measured")


@pytest.mark.gpu
def test_doctor_runs_a_kernel(workbench):
    done = workbench("doctor --json")
    assert done.code == 0
    assert ("kernels", "ok") in [(check["name"], check["state"]) for check in done.json["checks"]]


@pytest.mark.parametrize(
    ("driver", "installed", "code", "words"),
    [
        (None, [], 0, "Ready without a GPU"),
        (None, [], 0, "'.[dask]' in your clone"),
        ((11, 8), [], 2, "driver for CUDA 12 or later"),
        ((12, 4), [], 2, "'.[cuda12]'"),
        ((14, 0), [], 2, "'.[cuda13]'"),
        ((12, 4), ["cupy-cuda13x"], 2, "too new for the driver"),
        ((13, 0), ["cupy-cuda12x", "cupy-cuda13x"], 2, "pip uninstall cupy-cuda12x cupy-cuda13x"),
        ((13, 0), ["cupy-cuda12x"], 2, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_doctor_says_what_to_install(workbench, monkeypatch, driver, installed, code, words):
    monkeypatch.setattr(devices, "driver_version", lambda: driver)
    monkeypatch.setattr(devices, "why_no_gpu", lambda: "CUDA finds no GPU")
    monkeypatch.setattr(doctor, "_version", dict.fromkeys(installed, "14.0").get)
    done = workbench("doctor")
    assert done.code == code
    assert words in done.out + done.err


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_result_that_cannot_be_printed_is_an_error_and_no_difference(options):
    command = [sys.executable, "-m", "workbench", "run", "--runs", "2", *options, "--", "echo", "hello"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("workbench: Cannot print the result (No space left on device). It was: Identical")
