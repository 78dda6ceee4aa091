"""Find the cheapest setting that makes a Python function or a program repeat.

examples:
  workbench fix --numbers float32 -- python train.py
  workbench fix model.py:step --args make_batch --html fixes.html
  workbench fix --with seeds --with torch-deterministic -- python train.py
  workbench fix --with exact-atomics -- ./solver

With --with, nothing is tried: the program takes this process's place, with those remedies applied.
Otherwise the exit code is 0 if a fix works or nothing varies, and 1 if no fix works.
"""

from __future__ import annotations

import argparse
import dataclasses
import os

from workbench.cli import options, terminal
from workbench.cli.answer import Answer, ExitCode, Successor
from workbench.core.errors import WorkbenchError

_FOR_TRIALS = ("args", "set", "html", "save", "budget", "runs", "restore_all", "json", *options.FOR_PROGRAMS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target(parser)
    options.add_budget(parser)
    parser.add_argument("--runs", type=int, metavar="N", help="the least equal runs that a fix must give")
    parser.add_argument("--restore-all", action="store_true", help="start each run of a function from the same state")
    parser.add_argument(
        "--with", action="append", dest="remedies", metavar="REMEDY", help="only run the program, with this remedy"
    )


def execute(given: argparse.Namespace) -> Answer:
    return _run_with_remedies(given) if given.remedies else _try(given)


def _try(given: argparse.Namespace) -> Answer:
    from workbench.cli.functions import find_target
    from workbench.cli.results import answer_for
    from workbench.diagnosis.fixes.verb import try_fixes
    from workbench.views.live import with_whole_fixes

    if given.passed_on:
        options.refuse(given, ["restore_all"], "a program")
    choices = {"runs": given.runs, "restore": given.restore_all, "budget": given.budget}
    found = try_fixes(**find_target(given), **choices, progress=terminal.is_watched())
    is_faulty = found.verdict != "unverified" or bool(found.remaining)
    is_decided = not (found.stopped or found.inconclusive)
    status = ExitCode.OK if found.best else ExitCode.of(differs=is_faulty, decided=is_decided)
    return dataclasses.replace(answer_for(with_whole_fixes(found), status), result=found)


def _run_with_remedies(given: argparse.Namespace) -> Answer:
    from workbench.diagnosis.fixes.applying import variables_for

    if given.target or not given.passed_on:
        raise WorkbenchError("--with runs a program. Write --with REMEDY -- COMMAND.")
    options.refuse(given, _FOR_TRIALS, "--with")
    environment = os.environ | variables_for(given.remedies, os.environ)
    return Answer(ExitCode.OK, "", successor=Successor(given.passed_on, environment))
