"""Compare logs, checkpoints, folders, arrays, recordings, saved results, or profilers' traces.

examples:
  workbench compare run1.log run2.log run3.log --html drift.html
  workbench compare a.safetensors b.safetensors --rtol 1e-5 --atol 1e-8
  workbench compare run_a/checkpoint-500 run_b/checkpoint-500 --ignore optimizer.pt
  workbench compare run_a run_b --html runs.html
  workbench compare a.bin b.bin --dtype float32
  workbench compare h100.wb a100.wb --html machines.html
  workbench compare run1.sqlite run2.sqlite run3.sqlite

Each file is compared with the first. A saved study or sweep stands for its run 0.
One recording alone has its ranks compared with each other.
"""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.cli import options
from workbench.cli.answer import Answer, ExitCode
from workbench.core.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.core.tolerance import Tolerance
    from workbench.measure.comparing.diff import Verdict
    from workbench.measure.comparing.selection import Selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="two or more files or folders")
    parser.add_argument("--tolerance", type=float, help="for traces: the share by which instruction counts may differ")
    options.add_tolerance(parser)
    options.add_destinations(parser)
    parser.add_argument("--dtype", help="binary files of no known format hold raw values of this type, such as float32")
    parser.add_argument(
        "--ignore", action="append", metavar="KEY", help="leave out a column, key or file; * stands for any text"
    )
    parser.add_argument("--compare", action="append", metavar="KEY", help="compare it, though a timing or a setting")
    logs = parser.add_argument_group("for logs")
    logs.add_argument("--log", action="store_true", help="read them as logs, though they hold a profiler's lines")
    logs.add_argument("--step", metavar="COLUMN", help="the column that numbers the steps")


def execute(given: argparse.Namespace) -> Answer:
    from workbench.core.files import file_labels
    from workbench.formats.logs.event_files import is_event_log
    from workbench.formats.runs.reading import is_recording
    from workbench.formats.traces.trace import Trace
    from workbench.measure.comparing.selection import Selection
    from workbench.measure.comparing.verb import LogFile, open_file, require_alike, require_text

    if any(map(is_recording, given.files)):
        return _recordings(given)
    if len(given.files) < 2:
        raise WorkbenchError(f"There is nothing to compare {given.files[0]} with. Name two or more files.")
    tolerance = options.tolerance_of(given)
    if given.log:
        for path in given.files:
            if path.is_file() and not is_event_log(path):
                require_text(path)
        return _logs(given, tolerance)
    first = open_file(given.files[0], given.dtype)

    def others() -> Iterator[Any]:  # one at a time, since saved studies may be large
        for path in given.files[1:]:
            require_alike(first, other := open_file(path, given.dtype), (str(given.files[0]), str(path)))
            yield other

    if isinstance(first, LogFile):
        list(others())  # refuses any that is no log
        return _logs(given, tolerance, first.refusal)
    if isinstance(first, Trace):
        options.refuse(given, ("step", "ignore", "compare", "dtype", "rtol", "atol"), "traces")
        return _traces([first, *others()], given.tolerance)
    options.refuse(given, ("step", "tolerance"), "arrays and studies")
    label, *labels = file_labels(given.files)
    pairs, result = [], None
    for other, its_label in zip(others(), labels, strict=True):
        pair = _pair(first, other, (label, its_label), tolerance, Selection(given.ignore or (), given.compare or ()))
        if pair.result is not None and (result is None or _gravity(pair) > _gravity(result)):
            result = pair
        pairs.append(dataclasses.replace(pair, result=None))
    shown = result and result.result
    if shown and len(pairs) > 1:
        shown = _with_comparisons(shown, labels, pairs)
    return dataclasses.replace(_together(pairs, label, tolerance), result=shown)


def _gravity(pair: Answer) -> tuple[bool, bool, bool]:
    return pair.status is ExitCode.DIFFERENT, pair.status is ExitCode.INCONCLUSIVE, not pair.details["equal"]


def _verdict(pair: Answer) -> Verdict:
    if pair.status is ExitCode.OK:
        return "equal" if pair.details["equal"] else "within tolerance"
    return "different" if pair.status is ExitCode.DIFFERENT else "inconclusive"


def _with_comparisons(shown: Any, labels: list[str], pairs: list[Answer]) -> Any:
    from workbench.measure.comparing.diff import FileFinding
    from workbench.measure.comparing.judgement import Judgement

    comparisons = [
        FileFinding(label, None, _verdict(pair), pair.summary) for label, pair in zip(labels, pairs, strict=True)
    ]
    if isinstance(shown, Judgement):
        diff: Any = shown.result
        return dataclasses.replace(shown, result=dataclasses.replace(diff, comparisons=comparisons))
    return dataclasses.replace(shown, comparisons=comparisons)


def _logs(given: argparse.Namespace, tolerance: Tolerance | None, as_trace: Exception | None = None) -> Answer:
    from workbench.cli.results import judged
    from workbench.measure.logs.comparing import NothingToCompare, compare_logs

    options.refuse(given, ("tolerance", "dtype"), "logs")
    try:
        drift = compare_logs(given.files, step=given.step, ignore=given.ignore or (), compare=given.compare or ())
    except NothingToCompare as error:
        raise WorkbenchError(f"{error} {as_trace or ''}".strip()) from error
    return judged(drift, tolerance, differs=not (drift.equal or drift.inconclusive), decided=not drift.inconclusive)


def _recordings(given: argparse.Namespace) -> Answer:
    from workbench.cli.results import answer_for
    from workbench.measure.runs.verb import compare_runs

    options.refuse(given, ("step", "ignore", "compare", "dtype", "rtol", "atol", "tolerance", "log"), "recordings")
    if len(given.files) > 2:
        raise WorkbenchError("Recordings are compared two at a time. Name one folder, or two.")
    gap = compare_runs(*given.files)
    return answer_for(gap, ExitCode.of(differs=not (gap.equal or gap.inconclusive), decided=not gap.inconclusive))


def _traces(traces: list[Any], tolerance: float | None) -> Answer:
    from workbench.cli.results import answer_for
    from workbench.measure.traces.comparing import compare_traces

    order = compare_traces(traces, tolerance=tolerance)
    damaged = any(trace.truncated or trace.dropped for trace in traces)
    # Launches that are missing from a file that was cut short are no evidence of different work.
    only_shorter = damaged and order.marks["status"].is_in(["missing", "extra"]).all()
    whole = not damaged and not any(
        trace.excerpt or trace.whole_graphs or trace.launches.is_empty() for trace in traces
    )
    return answer_for(order, ExitCode.of(differs=order.verdict != "identical" and not only_shorter, decided=whole))


def _pair(a: Any, b: Any, labels: tuple[str, str], tolerance: Tolerance | None, selection: Selection) -> Any:
    from workbench.cli.results import judged
    from workbench.core.folds.tally import StructureError
    from workbench.measure.comparing.verb import compare_outputs

    try:
        diff = compare_outputs(a, b, labels, selection)
    except StructureError as error:
        summary = f"Different: {error.change}."
        details = {"labels": labels, "equal": False, "structure_change": error.change}
        return Answer(ExitCode.DIFFERENT, summary, f"{' against '.join(labels)}\n{summary}", details)
    stable = all(getattr(side, "reproducible", True) for side in (a, b))
    decided = stable and not diff.inconclusive
    answer = judged(diff, tolerance, differs=not (diff.equal or diff.inconclusive), decided=decided)
    details = answer.details | {"inconclusive": diff.inconclusive, "ignored": diff.ignored}
    details |= {"settings": [*map(vars, diff.settings)], "files": [*map(vars, diff.files)]}
    if diff.structure_changes:
        details["structure_change"] = diff.structure_changes[0]
    return dataclasses.replace(answer, details=details)


def _together(pairs: list[Answer], first: str, tolerance: Tolerance | None) -> Answer:
    differing = sum(pair.status is ExitCode.DIFFERENT for pair in pairs)
    status = ExitCode.of(differs=differing > 0, decided=all(pair.status is ExitCode.OK for pair in pairs))
    texts, summary = [pair.text for pair in pairs], pairs[0].summary
    if len(pairs) > 1:
        beyond = f" by more than {tolerance}" if tolerance else ""
        texts.append(summary := f"Files that differ from {first}{beyond}: {differing} of {len(pairs)}.")
    comparisons = [{"summary": pair.summary} | pair.details for pair in pairs]
    return Answer(status, summary, "\n\n".join(texts), {"comparisons": comparisons})
