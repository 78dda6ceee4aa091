"""Find whether a program or a function varies, on which line and why, and a fix that is shown to work.

examples:
  workbench investigate -- python train.py
  workbench investigate --steps 1000 --html case.html -- torchrun --nproc-per-node 2 train.py
  workbench investigate model.py:step --args make_batch

A fragile program, steady until it is provoked, counts as a difference.
"""

from __future__ import annotations

import argparse
import dataclasses

from workbench.cli import options, terminal
from workbench.cli.answer import Answer, ExitCode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target(parser)
    options.add_budget(parser)
    parser.add_argument("--steps", type=int, metavar="N", help="end each run after so many of its optimizer's steps")


def execute(given: argparse.Namespace) -> Answer:
    from workbench.cli.functions import find_target
    from workbench.cli.results import answer_for
    from workbench.diagnosis.investigation.verb import investigate

    case = investigate(**find_target(given), steps=given.steps, budget=given.budget, progress=terminal.is_watched())
    differs, decided = case.verdict in ("varies", "fragile"), case.verdict == "reproducible" and not case.stopped
    # A terminal is no file to pass around, and its line must work as it stands.
    findings = [
        dataclasses.replace(each, fix=each.fix and dataclasses.replace(each.fix, shareable_code=each.fix.code))
        for each in case.findings
    ]
    answer = answer_for(dataclasses.replace(case, findings=findings), ExitCode.of(differs=differs, decided=decided))
    return dataclasses.replace(answer, result=case)
