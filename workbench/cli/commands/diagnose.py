"""Name the causes for which a Python function varies, or could.

examples:
  workbench diagnose model.py:step --args make_batch
  workbench diagnose model.py:step --budget 120 --html why.html

A fragile function, steady until it is provoked, counts as a difference.
"""

from __future__ import annotations

import argparse

from workbench.cli import options, terminal
from workbench.cli.answer import Answer, ExitCode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help="FILE.py:FUNCTION or MODULE:FUNCTION")
    options.add_function_options(parser)
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="start no run after this long")
    options.add_destinations(parser)


def execute(given: argparse.Namespace) -> Answer:
    from workbench.cli.functions import find_call
    from workbench.cli.results import answer_for
    from workbench.diagnosis import diagnose

    call = find_call(given)
    budget = {} if given.budget is None else {"budget": given.budget}
    found = diagnose(call.fn, call.args, kwargs=call.kwargs, progress=terminal.is_watched(), **budget)
    differs, decided = found.verdict in ("varies", "fragile"), found.verdict == "reproducible" and not found.stopped
    return answer_for(found, ExitCode.of(differs=differs, decided=decided))
