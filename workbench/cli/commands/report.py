"""Write a saved result, a trace or a notebook as one HTML file that opens with the network off.

examples:
  workbench report study.wb
  workbench report analysis.ipynb --execute --html analysis.html
"""

from __future__ import annotations

import argparse
from pathlib import Path

from workbench.cli import options
from workbench.cli.answer import Answer, ExitCode
from workbench.core.errors import WorkbenchError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs=1, type=Path, metavar="FILE", help="a .wb file, a trace or an .ipynb file")
    parser.add_argument(
        "-o", "--html", type=options.destination, metavar="FILE", help="default: FILE's name with .html"
    )
    parser.add_argument("--execute", action="store_true", help="run a notebook's cells first")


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
        target = export_notebook(source, given.html, execute=given.execute)
        return Answer(ExitCode.OK, f"Wrote {target}", details={"html": target})
    if kind == "arrays":
        raise WorkbenchError(f"{source} holds arrays, not a result. Try: workbench compare A B --html FILE.")
    options.refuse(given, ("execute",), "a result or a trace")
    result = load(source) if kind == "result" else read_trace(source)
    return Answer(ExitCode.OK, result.summary, result=result)
