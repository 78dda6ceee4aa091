"""The card, report and figures of a comparison of traces."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl
from plotly.graph_objects import Figure

from workbench.core.phrases import counted, numbered
from workbench.formats.traces import tables
from workbench.measure.traces.alignment import STATUSES
from workbench.measure.traces.comparison import TraceComparison
from workbench.measure.traces.streams import ASPECTS
from workbench.views import palette, trace_alignment, trace_charts, trace_counts, trace_names
from workbench.views.chart import Chart, draw
from workbench.views.order_charts import MOST_ORDERS, order_bars
from workbench.views.page import Block, Page, Plot, Section, Table, Tone
from workbench.views.trace_changes import described

plot_alignment = trace_alignment.plot
plot_opcodes = trace_counts.plot_opcodes
plot_counters = trace_counts.plot_counters

_TABLE_ROWS = 20
_COLUMNS_OF_BOTH = ("status", "name", "change", "opcode", "counter", "difference")
_TONES: dict[str, Tone] = {"identical": "same", "reordered": "differs", "different-work": "differs"}
_OF_SHARED = "Orders are those of the launches that both runs have."
_ANSWERS = {True: "changed", False: "unchanged", None: "not in the traces"}


def page(order: TraceComparison) -> Page:
    facts = {"runs": f"{order.runs:,}", f"{_noun(order)}s": f"{order.distinct_orders:,}"}
    if _has_finishing_orders(order):
        facts["finishing orders"] = f"{order.distinct_finishing_orders:,}"
    if order.first_divergence is not None:
        facts["first divergence"] = f"position {order.first_divergence:,}"
        facts |= _first_kernels(order, order.first_divergence)
    if tables.has(order.launches, "instructions"):
        facts["tolerance for work"] = f"{100 * order.tolerance:g}%" if order.tolerance else "exact"
    is_doubtful = order.verdict == "identical" and (
        order.launches.is_empty() or order.signs.height or order.whole_graphs or any(order.changes.values())
    )
    return Page(
        title="Kernel order",
        verdict=order.summary,
        tone="caution" if is_doubtful else _TONES[order.verdict],
        provenance=order.provenance,
        facts=facts,
        notes=order.caveats,
        sections=lambda: _sections(order),
    )


def plot_orders(order: TraceComparison) -> Figure:
    charts = [_frequencies(order.table, "order", _noun(order), palette.ORANGE)]
    title = counted(order.distinct_orders, _noun(order))
    if _has_finishing_orders(order):
        charts.append(_frequencies(order.table, "finish_order", "finishing order", palette.PURPLE))
        title += f" and {counted(order.distinct_finishing_orders or 0, 'finishing order')}"
    return draw(order.provenance, *charts, title=f"{title} in {order.runs:,} runs", gap=0.1)


def plot_positions(order: TraceComparison) -> Figure:
    return trace_charts.positions(order.launches, order.provenance, order.first_divergence, order.pick_run())


def plot_timeline(order: TraceComparison, run: int | None = None) -> Figure:
    run = order.pick_run(run)
    launches = order.launches.filter(pl.col("run").is_in([0, run]))
    return trace_charts.timeline(launches, order.provenance, order.table["first_divergence"][run] or 0)


def _first_kernels(order: TraceComparison, position: int) -> dict[str, str]:
    """What run 0, and the first run to diverge from it, launched there."""
    run = order.table.filter(first_divergence=position)["run"][0]
    there = order.launches.filter(pl.col("run").is_in([0, run]), position=position)
    names = dict(zip(there["run"], trace_names.shortened(there["name"]), strict=True))
    if names.get(0) == names.get(run):
        return {"kernel": names[0]}
    return {f"kernel in run {number}": names.get(number, "none: the run has ended") for number in (0, run)}


def _has_finishing_orders(order: TraceComparison) -> bool:
    """Runs with different work always end in different sequences, so a count of those says nothing of order."""
    return bool(order.distinct_finishing_orders) and order.verdict != "different-work"


def _noun(order: TraceComparison) -> str:
    """Runs with different work may differ in more than their order."""
    return "launch sequence" if order.verdict == "different-work" else "start order"


def _frequencies(table: pl.DataFrame, column: str, noun: str, colour: str) -> Chart:
    orders = (
        table.drop_nulls(column).group_by(column).agg(pl.len(), "run").sort("len", column, descending=[True, False])
    )
    shown = orders.head(MOST_ORDERS)
    hover = [f"{counted(count, 'time')}: {numbered('run', runs)}" for count, runs in shown.select("len", "run").rows()]
    return order_bars("", noun, shown["len"].to_list(), hover, orders.height, colour)


def _sections(order: TraceComparison) -> Iterator[Section]:
    if order.launches.is_empty():
        return
    run = order.pick_run()
    answers = {"aspect": list(ASPECTS.values()), "finding": [_ANSWERS[order.changes[key]] for key in ASPECTS]}
    yield Section("What changed", [Table(pl.DataFrame(answers), _OF_SHARED if order.changes["work"] else "")])

    aligned: list[Block] = [Plot(order.plot_alignment, "Hover for a kernel's whole name.")]
    if (differing := order.align(run).filter(pl.col("status") != "same")).height:
        shown = pl.concat([described(order, run, differing[:_TABLE_ROWS]), differing[_TABLE_ROWS:]], how="diagonal")
        columns = ["status", "name", "reference_position", "position", "change"]
        aligned.append(_table(shown.select(columns), run, "The launches that differ."))
    yield Section("The runs side by side", aligned)

    plots = [Plot(order.plot_orders)] if order.runs > 2 else []
    if order.launches["name"].n_unique() > 1:  # one name would fill every position
        plots.append(Plot(order.plot_positions))
    if plots:
        yield Section("Orders", plots)
    if tables.has(order.launches, "start_ns"):
        yield Section("Time", [Plot(order.plot_timeline)])
    if (opcodes := order.opcode_differences(run)).height:
        largest = opcodes.sort(pl.col("difference").abs(), descending=True, maintain_order=True)
        yield Section("Opcodes", [Plot(order.plot_opcodes), _table(largest, run, "The largest differences first.")])
    if (counters := order.counter_differences(run)).height:
        rounded = counters.with_columns(pl.col("difference").round(9))  # without the noise of the subtraction
        as_text = rounded.with_columns(pl.col(pl.Float64).cast(pl.String).str.strip_suffix(".0"))
        yield Section("Counters", [Plot(order.plot_counters), _table(as_text, run, "The counters that differ.")])
    columns = ["run", "label", "launches", "verdict", "first_divergence", "order", *STATUSES[1:]]
    runs = tables.filled(order.table.select(columns).with_columns(pl.col("label").replace("", None)))
    yield Section("Runs", [Table(runs.rename(lambda name: name.replace("_", " ")), "Each run against run 0.")])


def _table(rows: pl.DataFrame, run: int, caption: str) -> Table:
    """A table of paired launches, with short names, and headings that say whose value a column holds."""
    rows = tables.filled(rows.with_columns(trace_names.shortened(rows["name"])))

    def heading(column: str) -> str:
        if column.startswith("reference_"):
            return f"{column.removeprefix('reference_')}, run\xa00"
        return column if column in _COLUMNS_OF_BOTH else f"{column}, run\xa0{run}"

    return Table(rows.rename(heading), caption, max_rows=_TABLE_ROWS, monospace=["name", "opcode", "counter"])
