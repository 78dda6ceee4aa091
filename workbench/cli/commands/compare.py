"""Compare .npy or .npz files, saved results, or profilers' traces.

examples:
  workbench compare before.npy after.npy
  workbench compare h100.wb a100.wb --html machines.html
  workbench compare run1.sqlite run2.sqlite run3.sqlite

Each file is compared with the first. A saved study or sweep stands for its run 0.
Of several arrays or studies, --html and --save get the first that differs.
"""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from workbench.cli import options
from workbench.cli.answer import Answer, ExitCode
from workbench.core.errors import WorkbenchError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="two or more; known by their content")
    parser.add_argument("--tolerance", type=float, help="for traces: the share by which instruction counts may differ")
    options.add_destinations(parser)


def execute(given: argparse.Namespace) -> Answer:
    from workbench.comparing import file_labels, open_file
    from workbench.traces import Trace

    if len(given.files) < 2:
        raise WorkbenchError(f"There is nothing to compare {given.files[0]} with. Name two or more files.")
    first = open_file(given.files[0])

    def like_the_first(path: Path) -> Any:
        if isinstance(other := open_file(path), Trace) != isinstance(first, Trace):
            raise WorkbenchError(f"Only one of {given.files[0]} and {path} is a trace. Compare like with like.")
        return other

    others = map(like_the_first, given.files[1:])  # one at a time, since arrays may be large
    if isinstance(first, Trace):
        return _traces([first, *others], given.tolerance)
    options.refuse(given, ("tolerance",), "arrays and studies, which are compared by their bits")
    label, *labels = file_labels(given.files)
    pairs, result = [], None
    for other, its_label in zip(others, labels, strict=True):
        pair = _pair(first, other, (label, its_label))
        if pair.result is not None and (result is None or (result.equal and pair.status is ExitCode.DIFFERENT)):
            result = pair.result
        pairs.append(dataclasses.replace(pair, result=None))
    return dataclasses.replace(_together(pairs, label), result=result)


def _traces(traces: list[Any], tolerance: float | None) -> Answer:
    from workbench.cli.results import answer_for
    from workbench.traces import compare_traces

    order = compare_traces(traces, tolerance=tolerance)
    damaged = any(trace.truncated or trace.dropped for trace in traces)
    # Launches that are missing from a file that was cut short are no evidence of different work.
    only_shorter = damaged and order.marks["status"].is_in(["missing", "extra"]).all()
    whole = not damaged and not any(
        trace.excerpt or trace.whole_graphs or trace.launches.is_empty() for trace in traces
    )
    return answer_for(order, ExitCode.of(differs=order.verdict != "identical" and not only_shorter, decided=whole))


def _pair(a: Any, b: Any, labels: tuple[str, str]) -> Any:
    from workbench.cli.results import answer_for
    from workbench.measure.saved import compare_results
    from workbench.measure.tally import StructureError

    try:
        diff = compare_results(a, b, labels)
    except StructureError as error:
        summary = f"Different: {error.change}."
        details = {"labels": labels, "equal": False, "structure_change": error.change}
        return Answer(ExitCode.DIFFERENT, summary, f"{' against '.join(labels)}\n{summary}", details)
    steady = all(getattr(side, "reproducible", True) for side in (a, b))
    return answer_for(diff, ExitCode.of(differs=not diff.equal, decided=steady))


def _together(pairs: list[Answer], first: str) -> Answer:
    differing = sum(pair.status is ExitCode.DIFFERENT for pair in pairs)
    status = ExitCode.of(differs=differing > 0, decided=all(pair.status is ExitCode.OK for pair in pairs))
    texts, summary = [pair.text for pair in pairs], pairs[0].summary
    if len(pairs) > 1:
        texts.append(summary := f"Files that differ from {first}: {differing} of {len(pairs)}.")
    comparisons = [{"summary": pair.summary} | pair.details for pair in pairs]
    return Answer(status, summary, "\n\n".join(texts), {"comparisons": comparisons})
