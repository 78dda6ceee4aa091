"""Survey which of CuPy's calls vary, and what wb.deterministic() does about them.

examples:
  workbench atlas --html atlas.html
  workbench atlas cumsum sparse --sizes 65536 4194304 --dtypes float32
  workbench atlas --recorded histogram

Without a GPU it shows the shipped recording, and says so.
A call that varies with the switch off counts as a difference.
"""

from __future__ import annotations

import argparse

from workbench.cli import options, terminal
from workbench.cli.answer import Answer, ExitCode

_MEASURING = ("runs", "sizes", "dtypes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="WORD", help="only calls with one of these in their name or family")
    parser.add_argument("--recorded", action="store_true", help="show the shipped recording, even with a GPU")
    parser.add_argument("--runs", type=int, metavar="N", help="runs for each call, size and dtype")
    parser.add_argument("--sizes", type=int, nargs="+", metavar="N", help="numbers of elements")
    parser.add_argument("--dtypes", nargs="+", metavar="NAME", help="such as float32")
    options.add_destinations(parser)


def execute(given: argparse.Namespace) -> Answer:
    from workbench.catalogue import atlas
    from workbench.cli.results import details
    from workbench.core.devices import why_no_gpu

    if given.recorded or why_no_gpu():
        options.refuse(given, _MEASURING, "the recording" + ("" if given.recorded else f", and {why_no_gpu()}"))
        found = atlas.recorded()
        found = found.search(given.words) if given.words else found
    else:
        chosen = {name: getattr(given, name) for name in _MEASURING if getattr(given, name) is not None}
        found = atlas.run(given.words or None, progress=terminal.is_watched(), **chosen)
    status = ExitCode.of(differs=bool(found.varying), decided=not found.stopped)
    return Answer(status, found.summary, found.to_text(), details(found), found)
