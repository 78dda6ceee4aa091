"""Run a job once, for real, and record fingerprints of what it computes.

examples:
  workbench record run_a -- python train.py
  workbench record run_b --level step -- torchrun --nproc-per-node 8 train.py
  workbench record fine_a --level operation --steps 700:702 -- python train.py
  workbench compare run_a run_b

The job takes this process's place, so its output and its exit code are its own.
"""

from __future__ import annotations

import argparse
import os
import shutil
from pathlib import Path

from workbench.cli import options
from workbench.cli.answer import Answer, ExitCode, Successor
from workbench.core.errors import WorkbenchError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new folder for the recording")
    parser.add_argument(
        "--level", choices=("step", "module", "operation"), default="module", help="how finely (default: module)"
    )
    parser.add_argument("--steps", metavar="FROM:TO", help="record only these steps so finely; TO is left out")
    parser.usage = "%(prog)s FOLDER [--level LEVEL] [--steps FROM:TO] -- COMMAND ..."
    parser.set_defaults(passes_on=True)


def execute(given: argparse.Namespace) -> Answer:
    from workbench.core.files import as_path
    from workbench.formats.runs.layout import Level, Window
    from workbench.measure.runs.record import recording_variables

    words = given.passed_on
    if not words:
        raise WorkbenchError(
            "There is nothing to record. Write the command after `--`: record run_a -- python train.py"
        )
    options.refuse(given, ["json"], "record")
    window = Window.of(given.steps)
    if shutil.which(words[0]) is None:  # before the folder is taken
        raise WorkbenchError(
            f"Cannot start {words[0]}: there is no such program, or it may not be run. Check the path."
        )
    variables = recording_variables(as_path(given.folder), Level(given.level), window, words, os.environ)
    return Answer(ExitCode.OK, "", successor=Successor(words, os.environ | variables))
