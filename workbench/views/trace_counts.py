"""How the opcode counts and counters of a run differ from those of run 0."""

from __future__ import annotations

import difflib

import polars as pl
from plotly.graph_objects import Figure

from workbench.core.errors import WorkbenchError, brief
from workbench.measure.traces.comparison import TraceComparison
from workbench.views import palette, theme
from workbench.views.chart import Chart, bars, draw, whole_axis
from workbench.views.trace_charts import nothing

_MOST_OPCODES = 16
_MOST_POINTS = 2000
_MOST_BARS = 40


def plot_opcodes(order: TraceComparison, run: int | None = None) -> Figure:
    run = order.pick_run(run)
    title = f"Opcodes that run {run} executes more or less often than run 0"
    differences = order.opcode_differences(run)
    if differences.is_empty():
        remark = "These traces hold no opcode counts." if order.opcodes.is_empty() else "No paired launch differs."
        return nothing(order.provenance, title, remark)
    difference = pl.col("difference")
    totals = differences.group_by("opcode").agg(
        more=difference.clip(lower_bound=0).sum(), fewer=difference.clip(upper_bound=0).sum(), launches=pl.len()
    )
    largest = totals.sort(pl.col("fewer") - pl.col("more"), "opcode").head(_MOST_OPCODES).reverse()
    opcodes = [f"{theme.escape(opcode, 30)} " for opcode in largest["opcode"]]
    traces = [
        bars(
            largest[side].to_list(),
            opcodes,
            [f"{opcode}{count:+,}" for opcode, count in zip(opcodes, largest[side], strict=True)],
            colour,
            orientation="h",
            name=f"{side} in run {run}",
        )
        for side, colour in (("fewer", palette.BLUE), ("more", palette.ORANGE))
        if largest[side].abs().sum()
    ]
    x = {"title": "instructions, summed over the paired launches", "zeroline": True, "zerolinecolor": palette.GREY}
    chart = Chart(
        title, traces, x | {"exponentformat": "SI", "showgrid": True}, {"type": "category", "showgrid": False}
    )
    return draw(order.provenance, chart, height=170 + 22 * largest.height).update_layout(barmode="overlay")


def plot_counters(order: TraceComparison, run: int | None = None, counter: str | None = None) -> Figure:
    run = order.pick_run(run)
    if order.counters.is_empty():
        return nothing(order.provenance, "Counters", "These traces hold no counters.")
    known = order.counters["counter"].unique(maintain_order=True).to_list()
    if counter is None:
        counter = next(iter(order.counter_differences(run)["counter"]), known[0])
    elif counter not in known:
        nearest = ", ".join(map(repr, difflib.get_close_matches(str(counter), known, cutoff=0)))
        raise WorkbenchError(f"counter={brief(counter)} is not in these traces. The nearest names are {nearest}.")
    values = order.counters.filter(counter=counter)
    first = max((order.table["first_divergence"][run] or 0) - _MOST_POINTS // 4, 0)
    length = max(order.table["launches"].gather([0, run]))
    traces = []
    for shown, colour in ((0, palette.BLUE), (run, palette.ORANGE)):
        rows = values.filter(pl.col("position") >= first, run=shown).head(_MOST_POINTS)
        points = rows.select("position", "value", "text").rows()
        hover = [f"run {shown}, position {at:,}: {theme.escape(text or value)}" for at, value, text in points]
        trace = bars(rows["position"].to_numpy(), rows["value"].to_numpy(), hover, colour, name=f"run {shown}")
        traces.append(trace if length <= _MOST_BARS else trace | {"type": "scatter", "line": {"color": colour}})
    y = {"title": theme.escape(values["unit"][0] or ""), "exponentformat": "SI"}
    return draw(order.provenance, Chart(f"{counter} at each position", traces, whole_axis("position", length / 3), y))
