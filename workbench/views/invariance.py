"""Views of an `Invariance`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl
from plotly.graph_objects import Figure

from workbench.core.phrases import listed
from workbench.diagnosis.invariance.result import Dependence, Invariance, TrialStatus, dependences_in
from workbench.views import location, palette, theme
from workbench.views.chart import Chart, bars, draw, whole_axis
from workbench.views.page import Page, Plot, Section, StaticBlock, Table, Text, Tone

_COLOURS = {
    TrialStatus.DIFFERS: palette.ORANGE,
    TrialStatus.SAME: palette.BLUE,
    TrialStatus.VARIES: palette.PURPLE,
    TrialStatus.NOT_RUN: palette.GREY,
}
_SYMBOLS = dict(zip(_COLOURS, ("diamond", "circle", "star", "x-thin-open"), strict=True))
_MOST_TICKS = 9


def page(found: Invariance) -> Page:
    tone: Tone = "same" if found.invariant else "caution" if found.inconclusive else "differs"
    return Page(
        title=f"Batch invariance of {found.title}",
        verdict=found.summary,
        tone=tone,
        provenance=found.provenance,
        explains=bool(found.depends_on),
        facts={"batch as given": f"{found.batch_size:,}"},
        notes=[*found.notes, *_not_run(found)],
        highlights=list(_highlights(found)),
        sections=lambda: _sections(found),
    )


def plot_trials(found: Invariance) -> Figure:
    tried = dependences_in(found.table)
    names, traces = [each.words for each in tried], []
    for status, colour in _COLOURS.items():
        counts = [found.table.filter(dependence=each.value, status=status.value).height for each in tried]
        if any(counts):
            hover = [f"{name}: {count} {status}" for name, count in zip(names, counts, strict=True)]
            texts = {"text": [str(count or "") for count in counts], "textposition": "inside", "textangle": 0}
            traces.append(bars(counts, names, hover, colour, name=status.value, orientation="h", **texts))
    x = whole_axis("trials", max(found.table["dependence"].value_counts()["count"])) | {"showgrid": True}
    y = {"autorange": "reversed", "showgrid": False, "ticklabelstandoff": 8}
    figure = draw(found.provenance, Chart("Trials, by what they changed", traces, x, y), height=290)
    return figure.update_layout(barmode="stack", legend_traceorder="normal")


def plot_batch_sizes(found: Invariance) -> Figure:
    title = "Rows changed by the batch size"
    trials = found.table.filter(dependence=Dependence.BATCH_SIZE.value).drop_nulls("batch_size")
    if not trials.height:
        return draw(found.provenance, Chart(title, remark="No other batch size could be tried."))
    traces = [_points(rows, status) for status in _COLOURS if (rows := trials.filter(status=status.value).to_dicts())]
    powers = [1 << n for n in range(max(trials["batch_size"]).bit_length())]
    x = {"title": "batch size", "type": "log", "tickvals": powers[:: -(-len(powers) // _MOST_TICKS)]}
    y = {"title": "share of rows", "range": [-0.08, 1.08], "tickformat": ".0%", "tickvals": [0, 0.25, 0.5, 0.75, 1]}
    figure = draw(found.provenance, Chart(title, traces, x, y), height=340)
    given = {"x0": found.batch_size, "x1": found.batch_size, "yref": "paper", "y0": 0, "y1": 1}
    line = {"color": palette.GREY, "dash": "dot", "width": 1}
    figure.add_shape(type="line", line=line, name="as given", showlegend=True, layer="below", **given)
    return figure


def _points(rows: list[dict[str, Any]], status: TrialStatus) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": status.value,
        "x": [row["batch_size"] for row in rows],
        "y": [row["differing_rows"] / row["rows"] if row["rows"] else 0 for row in rows],
        "marker": {"color": _COLOURS[status], "symbol": _SYMBOLS[status], "size": 9},
        "hovertext": [theme.escape(f"{row['trial']}: {_outcome(row)}", 120) for row in rows],
        "hoverinfo": "text",
    }


def _outcome(row: dict[str, Any]) -> str:
    if row["rows"] is None:
        return f"{row['status']}. {row['note']}"
    return f"{row['differing_rows']:,} of {row['rows']:,} rows differ, by up to {row['max_ulp']:,} ULP"


def _not_run(found: Invariance) -> list[str]:
    """Each reason once, unless the verdict has given it."""
    by_reason: dict[str, list[str]] = {}
    for row in found.table.filter(status=TrialStatus.NOT_RUN.value).to_dicts():
        name = Dependence(row["dependence"]).words if row["batch_size"] is None else row["trial"]
        by_reason.setdefault(row["note"], []).append(name)
    notes = [f"Not run: {listed(names, 3)}. {why}" for why, names in by_reason.items() if why not in found.summary]
    return notes[:3] + (["The table of trials in the report has more that were not run."] if len(notes) > 3 else [])


def _highlights(found: Invariance) -> Iterator[StaticBlock]:
    tried = dependences_in(found.table)
    findings = {"changed": [each.words for each in tried], "result": [found.finding(each) for each in tried]}
    yield Table(pl.DataFrame(findings))
    if found.where is not None:
        yield Text(f"The first difference, with {found.where.trial}:")
        yield from location.page(found.where).highlights


def _sections(found: Invariance) -> Iterator[Section]:
    frame = found.table.select(
        pl.col("dependence").str.replace("-", "\N{NO-BREAK SPACE}").alias("changed"),
        "trial",
        "status",
        pl.format("{} of {}", "differing_rows", "rows").alias("rows that differ"),
        pl.col("max_ulp").alias("max ULP"),
        *([pl.col("note").str.replace_all("`", "")] if found.table["note"].count() else []),
    )
    caption = "Each row's result is compared, bit by bit, with that of the same row in the batch as given."
    if Dependence.NEIGHBOURS in found.depends_on:
        caption = "Since its neighbours matter, a row is compared among copies of itself, at that size and as given."
    plots = [Plot(found.plot_trials), Plot(found.plot_batch_sizes, caption)]
    yield Section("Trials", [*plots, Table(frame, max_rows=frame.height)])
