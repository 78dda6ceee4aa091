"""What a comparison's files cannot decide, in sentences."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from workbench.core.phrases import listed, numbered
from workbench.formats.traces import simulator, tables
from workbench.formats.traces.trace import Trace

_MOST_REMARKS = 12


def of_comparison(traces: Sequence[Trace], rows: Sequence[Mapping[str, Any]], signs: pl.DataFrame) -> list[str]:
    """`rows` holds each run's judgement."""
    return [*_of_verdict(traces, rows), *_of_runs(traces, signs), *_of_fields(traces)]


def why_work_differs(traces: Sequence[Trace]) -> str | None:
    """Why these runs' instruction counts do not measure the same thing; None if they do."""
    counting = [trace for trace in traces if tables.has(trace.launches, "instructions")]
    if len({trace.format for trace in counting}) > 1:
        return "each tool counts instructions in its own way"
    if counting and counting[0].format == "nvbit" and (settings := _differing_settings(counting)):
        return f"the runs differ in NVBit's {listed(settings)}"
    return None


def _differing_settings(traces: Sequence[Trace]) -> list[str]:
    values = defaultdict(set)
    for trace in traces:
        for name, value in trace.settings.items():
            values[name].add(value)
    return [name for name, seen in values.items() if len(seen) > 1]


def _of_verdict(traces: Sequence[Trace], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    is_partial = any(trace.truncated or trace.dropped or trace.excerpt for trace in traces)
    if is_partial and any(row["work_changed"] for row in rows):
        yield (
            "The verdict covers only the launches present. From an excerpt or an incomplete trace, changed work "
            "cannot be told from a reordering with launches that it does not show."
        )
    elif is_partial:
        yield "The verdict covers only the launches present: the runs may differ beyond an excerpt's or a cut's end."
    if runs := [row["run"] for row in rows if row["could_be_reordered"]]:
        yield (
            f"In {numbered('run', runs)}, amounts of work lie so close together that a reordering could also "
            "explain the change. Try a lower tolerance."
        )
    if runs := [row["run"] for row in rows if row["moved_among_ties"]]:
        yield (
            f"In {numbered('run', runs)}, a moved launch has the same start time as its neighbour, there or in run 0. "
            "The clock cannot tell their order, so that move may not be real."
        )
    if runs := [row["run"] for row in rows if not row["is_minimal"]]:
        yield (
            f"The order of {numbered('run', runs)} differs so widely that it was aligned piece by piece: "
            "more launches may be marked as moved than need be."
        )
    if len(rows) > 2 and rows[1]["work_changed"] and len({row["order"] for row in rows[1:]}) == 1:
        yield "Only run 0 differs from the others, as when a first call initialises or tunes something."


def _of_runs(traces: Sequence[Trace], signs: pl.DataFrame) -> Iterator[str]:
    """The runs' own caveats, each said once."""
    remarks = defaultdict(list)
    by_run = signs.partition_by("run", as_dict=True)
    for run, trace in enumerate(traces):
        found = simulator.describe(by_run[(run,)]) if (run,) in by_run else []
        for remark in dict.fromkeys([*found, *trace.caveats]):
            remarks[remark].append(run)
    for remark, runs in list(remarks.items())[:_MOST_REMARKS]:
        yield f"{'Every run' if len(runs) == len(traces) else numbered('Run', runs)}: {remark}"
    if len(remarks) > _MOST_REMARKS:
        yield f"There are {len(remarks) - _MOST_REMARKS:,} more remarks on single runs: see each trace's caveats."


def _of_fields(traces: Sequence[Trace]) -> Iterator[str]:
    formats = sorted({trace.format for trace in traces})
    if len(formats) > 1:
        yield f"The runs come from different tools ({listed(formats)}), which may spell a kernel's name differently."
    if len(sources := sorted({trace.source for trace in traces})) > 1:
        yield f"The runs are of different sources: {listed(sources)}."
    if reason := why_work_differs(traces):
        yield f"Amounts of work were not compared, because {reason}."
    if formats == [simulator.FORMAT] and (options := _differing_settings(traces)):
        yield f"The simulator's configuration differs between the runs, in {listed(options)}."
    for column, what, consequence in (
        ("name", "kernel names", "so any launch matches any other there"),
        ("blocks", "launch shapes", "so a change of grid would not show"),
        ("instructions", "instruction counts", "so a change in a launch's amount of work would not show"),
        ("stream", "streams", "so a change within a stream cannot be told from one between streams"),
    ):
        lacking = [
            run for run, trace in enumerate(traces) if trace.launches.height and not tables.has(trace.launches, column)
        ]
        if lacking:
            where = "these traces" if len(lacking) == len(traces) else numbered("run", lacking)
            yield f"There are no {what} in {where}, {consequence}."
