"""Name the causes for which a Python function or a program varies, or could.

examples:
  workbench diagnose model.py:step --args make_batch
  workbench diagnose model.py:step --budget 120 --html why.html
  workbench diagnose --numbers float32 -- python train.py

A fragile function, stable until it is provoked, counts as a difference.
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
    from workbench.diagnosis.causes.verb import diagnose

    found = diagnose(**find_target(given), budget=given.budget, progress=terminal.is_watched())
    differs, decided = found.verdict in ("varies", "fragile"), found.verdict == "reproducible" and not found.stopped
    return answer_for(found, ExitCode.of(differs=differs, decided=decided))
