"""Write a saved result, a trace or a notebook as one HTML file that opens with the network off.

examples:
  workbench report study.wb
  workbench report diff.wb --rtol 1e-5
  workbench report analysis.ipynb --execute --html analysis.html
"""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.cli import options
from workbench.cli.answer import Answer, ExitCode
from workbench.core.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.core.result import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs=1, type=Path, metavar="FILE", help="a .wb file, a trace or an .ipynb file")
    parser.add_argument(
        "-o", "--html", type=options.destination, metavar="FILE", help="default: FILE's name with .html"
    )
    parser.add_argument("--execute", action="store_true", help="run a notebook's cells first")
    parser.add_argument("--rtol", type=float, help="for a study or a comparison: give the verdict under this tolerance")
    parser.add_argument("--atol", type=float, help="see --rtol")


def execute(given: argparse.Namespace) -> Answer:
    from workbench.formats.checkpoints import kind_of
    from workbench.formats.traces.reading import read_trace
    from workbench.measure.loading import load
    from workbench.views.notebook import export_notebook

    (source,) = given.files
    kind = kind_of(source)
    given.html = given.html or source.with_suffix(".html")
    options.check_destinations(given)
    if source.suffix == ".ipynb":
        options.refuse(given, ("rtol", "atol"), "a notebook")
        target = export_notebook(source, given.html, execute=given.execute)
        return Answer(ExitCode.OK, f"Wrote {target}", details={"html": target})
    if kind == "arrays":
        raise WorkbenchError(f"{source} holds arrays, not a result. Try: workbench compare A B --html FILE.")
    options.refuse(given, ("execute",), "a result or a trace")
    result = load(source) if kind == "result" else read_trace(source)
    shown = _under_tolerance(result, given)
    return Answer(ExitCode.OK, shown.summary, result=shown)


def _under_tolerance(result: Result, given: argparse.Namespace) -> Result:
    from workbench.measure.comparing.diff import Diff
    from workbench.measure.comparing.judgement import Judgement
    from workbench.measure.logs.drift import Drift
    from workbench.measure.study import Study

    if (tolerance := options.tolerance_of(given)) is None:
        return result
    if isinstance(result, Study):
        decided = result.runs > 1 and not (result.inconclusive or result.stopped)
        return Judgement.of(result, tolerance, differs=result.distinct > 1 and not result.inconclusive, decided=decided)
    if not isinstance(result, Diff | Drift):
        raise WorkbenchError("--rtol and --atol apply to a study, or a comparison of values or logs. Leave them out.")
    if isinstance(result, Diff):  # the verdicts on further files were made under another tolerance
        result = dataclasses.replace(result, comparisons=[])
    decided = not result.inconclusive
    return Judgement.of(result, tolerance, differs=decided and not result.equal, decided=decided)
