"""Find the line, operation and kernel at which runs first differ.

examples:
  workbench locate model.py:step --args make_batch
  workbench locate -- python train.py
"""

from __future__ import annotations

import argparse

from workbench.cli import options, terminal
from workbench.cli.answer import Answer, ExitCode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target(parser)
    options.add_budget(parser)


def execute(given: argparse.Namespace) -> Answer:
    from workbench.cli.functions import find_target
    from workbench.cli.results import answer_for
    from workbench.diagnosis.locate.verb import locate

    where = locate(**find_target(given), budget=given.budget, progress=terminal.is_watched())
    if where is None:
        return Answer(ExitCode.OK, "The output did not vary in the runs that were made, so there is no place to name.")
    return answer_for(where, ExitCode.DIFFERENT)
