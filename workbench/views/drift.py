"""Views of a `Drift`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
from plotly.graph_objects import Figure

from workbench.core.errors import require_choice
from workbench.core.phrases import listed
from workbench.measure.logs.drift import Drift
from workbench.views import palette, theme
from workbench.views.chart import Band, Chart, draw
from workbench.views.page import Block, Code, Page, Plot, Section, Table, Text

_MOST_POINTS = 2000
_MOST_COLUMNS = 8
_MOST_IN_LEGEND = 8
_CARD_LINES = 4
_REPORT_LINES = 24
_HAS_GAP = (pl.col("relative") > 0) & pl.col("relative").is_finite()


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
    gaps = drift.table.filter(_HAS_GAP).sort("line", maintain_order=True)
    names = gaps["column"].unique(maintain_order=True).to_list()
    if column is not None:
        names = [require_choice("column", column, drift.table["column"].unique(maintain_order=True).to_list())]
    is_pair = len(drift.labels) == 2
    names = names[: _MOST_COLUMNS if is_pair else 1]
    title = f"Relative gap in {names[0]}" if len(names) == 1 else "Relative gap"
    title += f" between {' and '.join(drift.labels)}" if is_pair else f" from {drift.labels[0]}"
    gaps = gaps.filter(pl.col("column").is_in(names))
    if gaps.is_empty():
        return draw(drift.provenance, Chart(title, remark="No two printed numbers differ."), height=200)
    shown = drift.table.filter(pl.col("column").is_in(names))
    # Where steps start again in each epoch, or two kinds of step are mixed, only the line number runs on.
    is_in_order = shown.select((pl.col("step").diff().over("run", "column") >= 0).all()).item()
    by_step = is_in_order and not shown["step"].has_nulls() and shown["counter"].n_unique() == 1
    x = "step" if by_step else "line"
    traces = [
        _trace(rows, x, name if is_pair else drift.labels[run], in_legend=len(drift.labels) <= _MOST_IN_LEGEND + 1)
        for (run, name), rows in gaps.group_by("run", "column", maintain_order=True)
    ]
    start, end = shown.select(start=pl.col(x).min(), end=pl.col(x).max()).row(0)
    margin = (end - start) / 100 or 1
    low, high = (math.log10(gap) for gap in gaps.select(low=pl.min("relative"), high=pl.max("relative")).row(0))
    x_title = theme.escape(shown["counter"][0] if by_step else f"line of {drift.labels[0]}")
    x_axis = {"title": x_title, "range": [start - margin, end + margin], "exponentformat": "SI"}
    y_axis = {"title": "relative gap (log scale)", "type": "log", "dtick": math.ceil((high - low + 0.1) / 8)}
    y_axis["range"] = [math.floor(low) - 0.1, math.ceil(high) + 0.1]
    chart = Chart(title, traces, x_axis, y_axis, _nan_band(shown, x, end + margin))
    return draw(drift.provenance, chart, height=380)


def sections(drift: Drift) -> Iterator[Section]:
    if not drift.equal:
        caption = "Steps at which the printed values are equal have no point."
        yield Section("Gap by step", [Plot(partial(plot, drift), caption), _first_values(drift)])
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


def _nan_band(rows: pl.DataFrame, x: str, end: float) -> list[Band]:
    """From where a column is NaN for good in one log, which ends its line."""
    is_nan = (pl.col("a_value").is_nan() != pl.col("b_value").is_nan()).cast(pl.Int8)
    start = rows.filter(is_nan.cum_min(reverse=True).over("run", "column") == 1).select(pl.min(x)).item()
    return [] if start is None else [Band("NaN", start, end, palette.ORANGE)]


def _trace(rows: pl.DataFrame, x: str, name: str, *, in_legend: bool) -> dict[str, Any]:
    """Of a long log, the first point and the widest of each stretch."""
    stretch = (pl.int_range(pl.len()) - 1) // math.ceil(rows.height / _MOST_POINTS)
    is_widest = pl.int_range(pl.len()) == pl.col("relative").arg_max()
    rows = rows.with_columns(stretch=stretch).filter(is_widest.over("stretch"))
    label = theme.escape(name, 40)
    return {
        "type": "scatter",
        "x": rows[x].to_numpy(),
        "y": rows["relative"].to_numpy(),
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

    rows = [
        {"column": row["column"]}
        | {f"{moment} gap": described(moment, row) for moment in ("first", "widest", "last")}
        | {"values that differ": row["differing"]}
        for row in drift.growth.iter_rows(named=True)
    ]
    return Table(pl.DataFrame(rows), "Gaps are relative to the larger value, each at its step.", monospace=["column"])


def _first_values(drift: Drift) -> Table:
    rows = drift.table.filter(~pl.col("equal")).sort("line", maintain_order=True).head(12)
    first, other = f"in {drift.labels[0]}", f"in {drift.labels[1]}" if len(drift.labels) == 2 else "in that log"
    log = [pl.Series("log", drift.labels).gather(rows["run"])] if len(drift.labels) > 2 else []
    values = {first: pl.col("a").fill_null("absent"), other: pl.col("b").fill_null("absent")}
    frame = rows.select(*(["step"] if rows["step"].count() else []), *log, "column", **values, line="line")
    return Table(frame, "The first values that differ.", monospace=["column", *values], contrast=[(first, other)])
