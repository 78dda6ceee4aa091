import logging
import sys
from pathlib import Path

import numpy as np

import workbench as wb
from workbench.cli import main


def test_the_log_says_how_files_were_read_and_stays_out_of_the_json(workbench):
    Path("a.csv").write_text("step,loss\n1,2.5\n2,2.4\n", encoding="utf-16")
    done = workbench("compare --json --verbose a.csv a.csv")
    assert done.json["equal"]
    assert f"workbench {wb.__version__}" in done.err
    assert f"numpy {np.__version__}" in done.err
    assert "a.csv: 46 bytes, utf-16" in done.err.lower()
    assert workbench("compare a.csv a.csv").err == ""
    assert not logging.getLogger("workbench").handlers


def test_a_programs_arguments_are_not_logged(workbench):
    done = workbench("run --runs 2 --verbose --", sys.executable, "-c", "print(1)", "--token=hunter2")
    assert done.err.count(f"Starting {sys.executable}") == 2
    assert "hunter2" not in done.err


def test_an_error_is_logged_with_its_traceback(tmp_path, capfd):
    assert main(["report", "--verbose", str(tmp_path / "absent.wb")]) == 2
    assert "Traceback" in capfd.readouterr().err
