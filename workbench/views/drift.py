"""Views of a `Drift`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from plotly.graph_objects import Figure

from workbench.core.errors import require_choice
from workbench.core.phrases import listed
from workbench.formats.logs.columns import importance
from workbench.measure.logs.drift import Drift
from workbench.views import palette, theme
from workbench.views.chart import Band, Chart, draw
from workbench.views.page import Block, Code, Page, Plot, Section, Table, Text
from workbench.views.sides import short_pair

_MOST_POINTS = 2000
_MOST_COLUMNS = 8
_MOST_IN_LEGEND = 8
_CARD_LINES = 4
_REPORT_LINES = 24
_HAS_GAP = (pl.col("relative") > 0) & pl.col("relative").is_finite()
_IS_NAN = pl.any_horizontal(pl.col("a_value", "b_value").is_nan().fill_null(False))
_NOT_FINITE = pl.any_horizontal(~pl.col("a_value", "b_value").is_finite().fill_null(True))


def page(drift: Drift) -> Page:
    lines = drift.ignored_lines[: min(2 * drift.differing_lines, _CARD_LINES)] if drift.equal else []
    notes = [*_equal_logs(drift), *drift.notes, *(f"Differs, but has no step: {line}" for line in lines)]
    if drift.inconclusive:
        notes.append("Name a timing in ignore= or --ignore, and a result in compare= or --compare.")
    return Page(
        title=" against ".join(drift.labels) if len(drift.labels) == 2 else f"{len(drift.labels):,} logs",
        verdict=drift.summary,
        tone="caution" if drift.inconclusive or lines else "same" if drift.equal else "differs",
        provenance=drift.provenance,
        notes=notes,
        highlights=[_growth(drift)] if drift.growth.height else [],
        sections=lambda: sections(drift),
    )


def plot(drift: Drift, column: str | None = None) -> Figure:
    names, left_out = _plotted_columns(drift)
    if column is not None:
        names = [require_choice("column", column, drift.table["column"].unique(maintain_order=True).to_list())]
    is_pair = len(drift.labels) == 2
    title = f"Relative gap in {names[0]}" if len(names) == 1 else "Relative gap"
    if left_out and len(names) > 1:
        title += f" in {len(names)} of {len(names) + len(left_out):,} columns"
    title += f" between {' and '.join(short_pair(*drift.labels))}" if is_pair else f" from {drift.labels[0]}"
    shown = drift.table.filter(pl.col("column").is_in(names)).sort("line", maintain_order=True)
    if shown.filter(_HAS_GAP | _NOT_FINITE).is_empty():
        return draw(drift.provenance, Chart(title, remark="No two printed numbers differ."), height=200)
    # Where steps start again in each epoch, or two kinds of step are mixed, only the line number runs on.
    is_in_order = shown.select((pl.col("step").diff().over("run", "column") >= 0).all()).item()
    by_step = is_in_order and not shown["step"].has_nulls() and shown["counter"].n_unique() == 1
    x = "step" if by_step else "line"
    is_drawn = _HAS_GAP.any().over("run", "column")
    lines = shown.filter(is_drawn).group_by("run", "column", maintain_order=True)
    traces = [
        _trace(rows, x, name if is_pair else drift.labels[run], in_legend=len(drift.labels) <= _MOST_IN_LEGEND + 1)
        for (run, name), rows in sorted(lines, key=lambda line: (line[0][0], names.index(line[0][1])))
    ]
    start, end = shown.select(start=pl.col(x).min(), end=pl.col(x).max()).row(0)
    margin = (end - start) / 100 or 1
    x_title = theme.escape(shown["counter"][0] if by_step else f"line of {drift.labels[0]}", 48)
    x_axis = {"title": x_title, "range": [start - margin, end + margin], "exponentformat": "SI"}
    bands = _not_finite_bands(shown, x, margin)
    if not traces:  # an axis is drawn only for a trace
        blank = {"type": "scatter", "x": [start, end], "y": [None, None]}
        chart = Chart(title, [blank], x_axis, {"visible": False}, bands, "The finite values are equal.")
        return draw(drift.provenance, chart, height=240)
    gaps = shown.filter(_HAS_GAP).select(low=pl.min("relative"), high=pl.max("relative"))
    low, high = map(math.log10, gaps.row(0))
    y_axis = {"title": "relative gap (log scale)", "type": "log", "dtick": math.ceil((high - low + 0.1) / 8)}
    y_axis["range"] = [math.floor(low) - 0.1, math.ceil(high) + 0.1]
    return draw(drift.provenance, Chart(title, traces, x_axis, y_axis, bands), height=380)


def sections(drift: Drift) -> Iterator[Section]:
    if not drift.equal:
        yield Section("Gap by step", [Plot(partial(plot, drift), _caption(drift)), _first_values(drift)])
    blocks: list[Block] = [Text(f"Columns: {', '.join(drift.ignored_columns)}.")] if drift.ignored_columns else []
    if lines := drift.ignored_lines:
        caption = "Lines that differ, but have no step." + (
            " `ignored` has more." if len(lines) > _REPORT_LINES else ""
        )
        blocks.append(Code("\n".join(lines[:_REPORT_LINES]), caption))
    if blocks:
        yield Section("Set aside", blocks)


def _equal_logs(drift: Drift) -> list[str]:
    """Among many, they have no line in the plot."""
    differing = set(drift.table.filter(~pl.col("equal"))["run"])
    equal = [label for run, label in enumerate(drift.labels) if run and run not in differing and label not in drift.cut]
    return [f"Equal to {drift.labels[0]} as printed: {listed(equal)}."] if equal and differing else []


def _plotted_columns(drift: Drift) -> tuple[list[str], list[str]]:
    """Those that are drawn, and those left out. The loss comes first, then any with a NaN, and then the earliest."""
    rows = drift.table.filter(~pl.col("equal"), _HAS_GAP | _NOT_FINITE).sort("line", maintain_order=True)
    broken = dict(rows.group_by("column", maintain_order=True).agg(_NOT_FINITE.any()).rows())
    names = sorted(broken, key=lambda name: (importance(name) > 0, not broken[name], importance(name)))
    most = _MOST_COLUMNS if len(drift.labels) == 2 else 1
    return names[:most], names[most:]


def _caption(drift: Drift) -> str:
    names, left_out = _plotted_columns(drift)
    caption = "Steps at which the printed values are equal have no point."
    broken = drift.table.filter(pl.col("column").is_in(names), _NOT_FINITE)["column"].unique(maintain_order=True)
    if len(broken):
        caption += f" Shaded: a log has NaN or infinity in {listed(broken.to_list(), joint='or')}."
    if left_out:
        caption += f" Not plotted: {listed(left_out, 12)}; `plot(column)` draws any of them."
    return caption


def _not_finite_bands(rows: pl.DataFrame, x: str, margin: float) -> list[Band]:
    """One for each stretch in which some value is NaN or infinite. Those too close to tell apart are joined."""
    places = rows.group_by(x).agg(broken=_NOT_FINITE.any(), nan=_IS_NAN.any()).sort(x)
    stretches = places.with_columns(stretch=pl.col("broken").rle_id()).filter("broken")
    spans: list[list[float]] = []
    for _, low, high in stretches.group_by("stretch", maintain_order=True).agg(low=pl.min(x), high=pl.max(x)).rows():
        if spans and low - spans[-1][1] <= margin:
            spans[-1][1] = high
        else:
            spans.append([low, high])
    widest = max(spans, key=lambda span: span[1] - span[0], default=None)
    label = "NaN" if places["nan"].any() else "inf"
    return [
        Band(label if span is widest else "", span[0] - margin / 2, span[1] + margin / 2, palette.ORANGE)
        for span in spans
    ]


def _trace(rows: pl.DataFrame, x: str, name: str, *, in_legend: bool) -> dict[str, Any]:
    """Of a long log, the first point and the widest of each stretch. The line breaks where a value is not finite."""
    rows = rows.with_columns(piece=_NOT_FINITE.cum_sum()).filter(_HAS_GAP)
    stretch = (pl.int_range(pl.len()) - 1) // math.ceil(rows.height / _MOST_POINTS)
    is_widest = pl.int_range(pl.len()) == pl.col("relative").arg_max()
    rows = rows.with_columns(stretch=stretch).filter(is_widest.over("stretch"))
    breaks, places = np.flatnonzero(np.diff(rows["piece"].to_numpy())) + 1, rows[x].to_numpy()
    label = theme.escape(name, 40)
    return {
        "type": "scatter",
        "x": np.insert(places, breaks, places[breaks]),
        "y": np.insert(rows["relative"].to_numpy(), breaks, np.nan),
        "name": label,
        "showlegend": in_legend,
        "mode": "lines+markers",
        "line": {"width": 1},
        "marker": {"size": 3 if rows.height > 50 else 6},
        "hovertemplate": f"{label}<br>{x} %{{x:,}}: %{{y:.2e}}<extra></extra>",
    }


def _growth(drift: Drift) -> Table:
    def described(moment: str, row: dict[str, Any]) -> str:
        gap, step = row[f"{moment}_gap"], row[f"{moment}_step"]
        return ("NaN or text" if gap is None else f"{gap:.1e}") + ("" if step is None else f" at {step:,.15g}")

    broken = dict(drift.table.filter(~pl.col("equal"), _NOT_FINITE).group_by("column").len().rows())
    rows = [
        {"column": row["column"]}
        | {f"{moment} gap": described(moment, row) for moment in ("first", "widest", "last")}
        | {"values that differ": row["differing"]}
        | ({"NaN or infinite": broken.get(row["column"], 0)} if broken else {})
        for row in sorted(drift.growth.iter_rows(named=True), key=lambda row: importance(row["column"]))
    ]
    return Table(pl.DataFrame(rows), "Gaps are relative to the larger value, each at its step.", monospace=["column"])


def _first_values(drift: Drift) -> Table:
    rows = drift.table.filter(~pl.col("equal")).sort("line", maintain_order=True).head(12)
    sides = short_pair(*drift.labels) if len(drift.labels) == 2 else (drift.labels[0], "that log")
    first, other = (f"in {side}" for side in sides)
    log = [pl.Series("log", drift.labels).gather(rows["run"])] if len(drift.labels) > 2 else []
    values = {first: pl.col("a").fill_null("absent"), other: pl.col("b").fill_null("absent")}
    frame = rows.select(*(["step"] if rows["step"].count() else []), *log, "column", **values, line="line")
    counters = rows["counter"].drop_nulls().unique()
    if counters.len() == 1 and counters[0] not in frame.columns:  # as the plot's axis names it
        frame = frame.rename({"step": counters[0]}, strict=False)
    return Table(frame, "The first values that differ.", monospace=["column", *values], contrast=[(first, other)])
