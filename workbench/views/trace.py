"""The card, report and figures of one trace."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl
from plotly.graph_objects import Figure

from workbench.formats.traces import tables
from workbench.formats.traces.trace import Trace
from workbench.views import trace_charts, trace_names
from workbench.views.page import Page, Plot, Section, Table

_CARD_KERNELS = 6


def page(trace: Trace) -> Page:
    kernels = _kernels(trace)
    return Page(
        title="Kernel trace",
        verdict=trace.summary.replace("`", "'"),
        tone="caution" if trace.truncated or trace.dropped else "neutral",
        provenance=trace.provenance,
        notes=trace.caveats,
        highlights=[Table(kernels, max_rows=_CARD_KERNELS, monospace=["kernel"])] if kernels.height else [],
        sections=lambda: _sections(trace),
    )


def plot_positions(trace: Trace) -> Figure:
    return trace_charts.positions(_as_run(trace), trace.provenance)


def plot_timeline(trace: Trace) -> Figure:
    return trace_charts.timeline(_as_run(trace), trace.provenance)


def _as_run(trace: Trace) -> pl.DataFrame:
    return trace.launches.with_row_index("position").with_columns(run=0)


def _sections(trace: Trace) -> Iterator[Section]:
    if trace.launches.is_empty():
        return
    yield Section("Order", [Plot(trace.plot_positions, "Hover for a kernel's whole name.")])
    if tables.has(trace.launches, "start_ns"):
        yield Section("Time", [Plot(trace.plot_timeline)])
    launches = trace.launches.with_row_index("position").with_columns(
        trace_names.shortened(trace.launches["name"]), pl.col("start_ns") - pl.col("start_ns").min()
    )
    columns = ("position", "name", "blocks", "threads", "instructions", "cycles", "stream", "start_ns", "duration_ns")
    yield Section("Launches", [Table(tables.filled(launches.select(columns)), max_rows=20, monospace=["name"])])


def _kernels(trace: Trace) -> pl.DataFrame:
    """The kernels, with the most often launched first."""
    sums = {"instructions": "instructions", "cycles": "cycles", "duration_ns": "total time (ns)"}
    totals = (pl.col(column).sum().alias(title) for column, title in sums.items() if tables.has(trace.launches, column))
    kernels = trace.launches.group_by("name", maintain_order=True).agg(pl.len().alias("launches"), *totals)
    kernels = kernels.sort("launches", descending=True, maintain_order=True)
    return kernels.with_columns(trace_names.shortened(kernels["name"])).rename({"name": "kernel"})
