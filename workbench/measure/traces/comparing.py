"""`compare_traces`: did the same kernels run in the same order?"""

from __future__ import annotations

import itertools
import numbers
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike
from workbench.core.provenance import Provenance, least_direct
from workbench.formats.traces import limits, simulator, tables
from workbench.formats.traces.names import without_ranges
from workbench.formats.traces.reading import read_trace
from workbench.formats.traces.trace import Trace
from workbench.measure.traces import caveats
from workbench.measure.traces.alignment import STATUSES, align
from workbench.measure.traces.comparison import TraceComparison
from workbench.measure.traces.identity import Codes, Identity, identify
from workbench.measure.traces.streams import ASPECTS, RunLaunches, has_moves, stream_changes

DEFAULT_TOLERANCE = 0.01

_NO_RANGES = "Only some files put an NVTX range before a kernel's name, so those ranges were not compared."
_RUNS = pl.Schema(
    {
        "run": pl.Int64(),
        "label": pl.String(),
        "format": pl.String(),
        "launches": pl.Int64(),
        "verdict": pl.String(),
        **dict.fromkeys(("first_divergence", "order", "finish_order", *STATUSES), pl.Int64()),
        **{f"{aspect}_changed": pl.Boolean() for aspect in ASPECTS},
    }
)


def compare_traces(traces: Iterable[Trace | PathLike], *, tolerance: float | None = None) -> TraceComparison:
    """Compare the kernel launches of two or more runs with those of the first.

    A launch is known by its name, its shape and, where instructions were counted, its work. Two counts match if
    they differ by at most `tolerance` times the larger: by default 0.01, and 0 for a simulator's logs.

    Examples
    --------
    >>> line = "kernel {} - {} - #thread-blocks 8,  kernel instructions 9, total instructions {}\\n"
    >>> _ = Path("a.log").write_text(line.format(0, "fill", 9) + line.format(1, "scale", 18))
    >>> _ = Path("b.log").write_text(line.format(0, "scale", 9) + line.format(1, "fill", 18))
    >>> compare_traces(["a.log", "b.log"]).verdict
    'reordered'
    """
    _check_tolerance(tolerance)
    runs = _as_traces(traces)
    is_simulator = all(trace.format == simulator.FORMAT for trace in runs)
    if tolerance is None:
        tolerance = 0.0 if is_simulator else DEFAULT_TOLERANCE
    launches, opcodes, counters = (
        tables.stack([getattr(trace, table) for trace in runs]) for table in ("launches", "opcodes", "counters")
    )
    launches = launches.select("run", pl.int_range(pl.len()).over("run").alias("position"), *tables.LAUNCHES)
    if ranged := _ranged_names(runs):
        launches = launches.with_columns(pl.col("name").replace(ranged))
    identity, codes = identify(
        launches,
        tolerance,
        use_work=caveats.why_work_differs(runs) is None,
        simulator_counters=counters if is_simulator and not tolerance else None,
    )
    sequences = _split(runs, launches, codes)
    starts = _number_orders([run.codes for run in sequences], identity)
    finishes = _number_orders([run.finishing for run in sequences], identity)

    rows, marks, judged = [], [], {}
    for index, (trace, run) in enumerate(zip(runs, sequences, strict=True)):
        if (key := run.key()) not in judged:
            judged[key] = _judge(sequences[0], run, identity)
        row, run_marks = judged[key]
        facts = {"run": index, "label": trace.label, "format": trace.format, "launches": len(run.codes)}
        rows.append(row | facts | {"order": starts[index], "finish_order": finishes[index]})
        marks.append(run_marks)
    signs = simulator.signs_of_runs(runs)
    return TraceComparison(
        provenance=_provenance(runs),
        tolerance=float(tolerance),
        table=pl.DataFrame(rows, schema=_RUNS),
        launches=launches,
        marks=tables.stack(marks),
        opcodes=opcodes,
        counters=counters,
        signs=signs,
        caveats=caveats.of_comparison(runs, rows, signs) + ([_NO_RANGES] if ranged else []),
        whole_graphs=sum(trace.whole_graphs for trace in runs),
    )


def _check_tolerance(tolerance: Any) -> None:
    is_number = isinstance(tolerance, numbers.Real) and not isinstance(tolerance, bool)
    if tolerance is not None and not (is_number and 0 <= tolerance < 1):
        raise WorkbenchError(
            f"tolerance={brief(tolerance)} is not allowed: give a share from 0 to below 1, such as 0.01 for 1%."
        )


def _as_traces(given: Any) -> list[Trace]:
    is_single = isinstance(given, str | os.PathLike | Trace | Mapping) or not isinstance(given, Iterable)
    items = [given] if is_single else list(itertools.islice(given, limits.MAX_RUNS + 1))
    if not 2 <= len(items) <= limits.MAX_RUNS:
        got = len(items) if len(items) < 2 else "more"
        raise WorkbenchError(
            f"compare_traces needs from two to {limits.MAX_RUNS:,} runs, and got {got}. "
            "Give a list of traces or paths, such as ['run1.log', 'run2.log']."
        )
    traces, launches = [], 0
    for item in items:
        if not isinstance(item, Trace | str | os.PathLike):
            raise WorkbenchError(f"{brief(item)} is neither a Trace nor a path. Give one flat list of those.")
        traces.append(item if isinstance(item, Trace) else read_trace(item))
        launches += traces[-1].launches.height
        if launches > limits.MAX_LAUNCHES:
            raise WorkbenchError(
                f"These runs hold more than {limits.MAX_LAUNCHES:,} launches, which is the limit. Compare fewer."
            )
    return traces


def _ranged_names(traces: Sequence[Trace]) -> dict[str, str]:
    """Nsight Systems can write "range/kernel" in its CSV, and never does in its SQLite export."""
    if all(trace.format != "nsys" for trace in traces):
        return {}
    names = [frozenset(trace.launches["name"].drop_nulls().unique()) for trace in traces]
    own = (each for trace, each in zip(traces, names, strict=True) if trace.format == "nsys")
    return without_ranges(set(names), {name for each in own for name in each if "/" in name})


def _split(traces: Sequence[Trace], launches: pl.DataFrame, codes: Codes) -> list[RunLaunches]:
    first_use = pl.col("position").min().over("run", *tables.STREAM)
    lanes = launches.with_columns(first_use=first_use).select(pl.col("first_use").rank("dense").over("run") - 1)
    by_end = launches.select(pl.arg_sort_by("run", "end_ns", "position")).to_series().to_numpy()
    ends = np.cumsum([trace.launches.height for trace in traces])[:-1]
    start, owner = pl.col("start_ns"), pl.col("run")
    ties = (((start == start.shift(step)) & (owner == owner.shift(step))).fill_null(False) for step in (-1, 1))
    tied = launches.select(pl.any_horizontal(ties)).to_series().to_numpy()
    parts = (np.split(x, ends) for x in (codes, lanes.to_series().to_numpy().astype(np.int32), codes[by_end], tied))
    return [
        RunLaunches(
            own_codes,
            own_lanes if tables.has(trace.launches, "stream") else None,
            finishing if len(finishing) and not trace.launches["end_ns"].has_nulls() else None,
            own_ties,
        )
        for trace, own_codes, own_lanes, finishing, own_ties in zip(traces, *parts, strict=True)
    ]


def _number_orders(sequences: Sequence[Codes | None], identity: Identity) -> list[int | None]:
    """Number the distinct orders by first appearance."""
    known: defaultdict[bytes, list[tuple[int, Codes]]] = defaultdict(list)
    orders: list[int | None] = []
    count = 0
    for codes in sequences:
        if codes is None:
            orders.append(None)
            continue
        alike = known[identity.chains[codes].tobytes()]
        orders.append(next((order for order, first in alike if identity.same(first, codes)), count))
        if orders[-1] == count:
            alike.append((count, codes))
            count += 1
    return orders


def _judge(reference: RunLaunches, run: RunLaunches, identity: Identity) -> tuple[dict[str, Any], pl.DataFrame]:
    """One run's row of the table, with what the caveats need to know, and its marks."""
    a, b = reference.codes, run.codes
    alignment = align(a, b, identity)
    counts = alignment.counts()
    verdict = "different-work" if alignment.unmatched else "reordered" if counts["moved"] else "identical"
    ends, own_ends = reference.finishing, run.finishing
    changes = {
        "work": alignment.unmatched > 0,
        "start_order": counts["moved"] > 0,
        **stream_changes(reference, run, identity, start_order_changed=counts["moved"] > 0),
        "finishing_order": None if ends is None or own_ends is None else has_moves(ends, own_ends, identity),
    }
    row = {
        "verdict": verdict,
        "first_divergence": None if verdict == "identical" else identity.common_start(a, b),
        **counts,
        **{f"{aspect}_changed": changed for aspect, changed in changes.items()},
        "is_minimal": alignment.is_minimal,
        "moved_among_ties": bool(reference.tied[alignment.moved[0]].any() or run.tied[alignment.moved[1]].any()),
        "could_be_reordered": alignment.unmatched > 0 and identity.same(np.sort(a), np.sort(b)),
    }
    return row, alignment.marks()


def _provenance(traces: Sequence[Trace]) -> Provenance:
    """The weakest of the sources. A caveat says where they are mixed."""
    weakest = least_direct(trace.provenance for trace in traces)
    devices = " and ".join(list(dict.fromkeys(trace.provenance.device for trace in traces))[:4])
    return Provenance(weakest.source, devices, weakest.date, weakest.versions)
