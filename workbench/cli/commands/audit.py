"""List the kernels and PyTorch operations that are nondeterministic.

examples:
  workbench audit -- ./solver --steps 100
  workbench audit --html audit.html -- python train.py
  workbench audit model.py:step --args make_batch
"""

from __future__ import annotations

import argparse
import importlib
from concurrent.futures import ThreadPoolExecutor

from workbench.cli import options, terminal
from workbench.cli.answer import Answer, ExitCode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target(parser)
    parser.add_argument("--runs", type=int, default=5, metavar="N", help="the most unmodified runs (default: 5)")


def execute(given: argparse.Namespace) -> Answer:
    from workbench.cli.functions import find_target
    from workbench.diagnosis.audit.verb import audit

    target = find_target(given)
    with ThreadPoolExecutor(1) as pool:
        if given.passed_on:  # while the program runs; a function shares this process, which must then be quiet
            pool.map(importlib.import_module, ["workbench.cli.results", "workbench.views.audit"])
        found = audit(**target, runs=given.runs, progress=terminal.is_watched())
    from workbench.cli.results import answer_for

    return answer_for(found, ExitCode.of(differs=found.verdict == "varies", decided=found.verdict == "reproducible"))
