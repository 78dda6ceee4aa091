"""Find whether a program or a function varies, on which line and why, and a fix that is shown to work.

examples:
  workbench investigate -- python train.py
  workbench investigate --steps 1000 --html case.html -- torchrun --nproc-per-node 2 train.py
  workbench investigate model.py:step --args make_batch

A fragile program, stable until it is provoked, counts as a difference.
"""

from __future__ import annotations

import argparse
import dataclasses
import sys
from typing import TYPE_CHECKING

from workbench.cli import options, terminal
from workbench.cli.answer import Answer, ExitCode

if TYPE_CHECKING:
    from workbench.diagnosis.investigation.result import Investigation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target(parser)
    options.add_budget(parser)
    parser.add_argument(
        "--steps", type=int, metavar="N", help="end each run after so many optimizer steps, or printed lines"
    )


def execute(given: argparse.Namespace) -> Answer:
    from workbench.cli.functions import find_target
    from workbench.cli.results import answer_for
    from workbench.diagnosis.investigation.verb import investigate
    from workbench.views.live import with_whole_fixes

    on_update = _announce_the_latest if terminal.is_watched() else None
    choices = {"steps": given.steps, "budget": given.budget, "progress": terminal.is_watched(), "on_update": on_update}
    case = investigate(**find_target(given), **choices)
    status = ExitCode.of(differs=case.verdict in ("varies", "fragile"), decided=case.reproducible)
    answer = answer_for(with_whole_fixes(case), status)
    return dataclasses.replace(answer, result=case)


def _announce_the_latest(case: Investigation) -> None:
    for finding in case.findings[-1:]:
        place = f" at {finding.where.file}:{finding.where.line}" if finding.where and finding.where.line else ""
        terminal.write(f"\nFound {finding.cause}{place}. Looking further.", sys.stderr)
