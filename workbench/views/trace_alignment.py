"""Two runs side by side, with a line between the launches that were paired."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl
from plotly.graph_objects import Figure

from workbench.core.errors import require_integer
from workbench.core.phrases import counted
from workbench.measure.traces.comparison import TraceComparison
from workbench.views import palette, theme, trace_names
from workbench.views.chart import Chart, draw
from workbench.views.trace_changes import described
from workbench.views.trace_charts import nothing

ROWS = 16

_ROWS_BEFORE = 3
_COLUMN_WIDTH = 0.43
_COLOURS = {
    "same": "#9aa3ad",
    "moved": palette.BLUE,
    "changed": palette.ORANGE,
    "missing": palette.RED,
    "extra": palette.PURPLE,
}


def plot(order: TraceComparison, run: int | None = None, start: int | None = None) -> Figure:
    run = order.pick_run(run)
    table, lengths = order.align(run), order.table["launches"].gather([0, run]).to_list()
    title = f"Run 0 beside run {run}"
    if table.is_empty():
        return nothing(order.provenance, title, "No kernel was launched.")
    if start is None:
        start = max((order.table["first_divergence"][run] or 0) - _ROWS_BEFORE, 0) if max(lengths) > ROWS else 0
    start = require_integer("start", start, 0, max(lengths) - 1)
    # Earlier insertions shift the other run, so its column begins at the partner of this one's top row.
    before = table.filter(pl.col("status") == "same", pl.col("reference_position") < start).tail(1)
    shift = (before["position"] - before["reference_position"]).sum()
    tops = {"reference_": start, "": start + int(shift)}
    columns = {
        side: described(order, run, table.filter(pl.col(f"{side}position").is_between(top, top + ROWS - 1)))
        for side, top in tops.items()
    }
    short = trace_names.labels(pl.concat(columns.values())["name"], 38)
    traces = [
        _boxes(rows, side, tops[side], status)
        for side, column in columns.items()
        for status in _COLOURS
        if (rows := column.filter(status=status)).height
    ]
    for trace in traces:
        trace["showlegend"] = trace is next(other for other in traces if other["name"] == trace["name"])
    traces += [_captions(column, side, tops[side], short) for side, column in columns.items()]
    traces += _links(columns["reference_"], tops)
    height = max(column.height for column in columns.values())
    if max(lengths) > height:
        title += f", from position {start:,} of {lengths[0]:,}"
    x = {
        "range": [-0.003, 1.003],
        "tickvals": [_COLUMN_WIDTH / 2, 1 - _COLUMN_WIDTH / 2],
        "ticktext": [_heading(order, 0), _heading(order, run)],
        **{"side": "top", "ticks": "", "showline": False, "fixedrange": True},
    }
    y = {"range": [height - 0.5, -0.5], "visible": False, "fixedrange": True}
    figure = draw(order.provenance, Chart(title, traces, x, y), height=136 + 40 * height)
    legend = {"y": 0, "yanchor": "top", "x": 0.5, "xanchor": "center", "traceorder": "normal"}
    margin = {"l": 10, "r": 10, "t": 96, "b": 40}
    return figure.update_layout(barmode="overlay", legend=legend, margin=margin, meta={"text_width": _COLUMN_WIDTH})


def _heading(order: TraceComparison, run: int) -> str:
    label = order.table["label"][run]
    return f"<b>run {run}</b>" + (f" · {theme.escape(label, 36)}" if label else "")


def _boxes(rows: pl.DataFrame, side: str, top: int, status: str) -> dict[str, Any]:
    colour = _COLOURS[status]
    tint = ", ".join(str(int(colour[at : at + 2], 16)) for at in (1, 3, 5))
    return {
        "type": "bar",
        "orientation": "h",
        "name": status,
        "legendgroup": status,
        "legendrank": list(_COLOURS).index(status),
        "y": (rows[f"{side}position"] - top).to_list(),
        "x": [_COLUMN_WIDTH] * rows.height,
        "base": 0 if side else 1 - _COLUMN_WIDTH,
        "width": 0.88,
        "marker": {"color": f"rgba({tint}, 0.14)", "line": {"color": colour, "width": 1}},
        "hovertext": [
            f"{trace_names.hover(name)}<br><b>{status}</b> {theme.escape(change or '')}"
            for name, change in rows.select("name", "change").rows()
        ],
        "hoverinfo": "text",
        "hoverlabel": {"bgcolor": "white", "font": {"color": palette.INK}},
    }


def _captions(rows: pl.DataFrame, side: str, top: int, short: Mapping[str | None, str]) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "text",
        "x": [0.01 if side else 1.01 - _COLUMN_WIDTH] * rows.height,
        "y": (rows[f"{side}position"] - top).to_list(),
        "text": [
            f"<b>{launch[f'{side}position']:,}</b>  {theme.escape(short[launch['name']])}<br>"
            f'<span style="font-size:10px;color:{palette.GREY}">{_details(launch, side)}</span>'
            for launch in rows.rows(named=True)
        ],
        "textposition": "middle right",
        "textfont": {"size": 11, "color": palette.INK},
        "hoverinfo": "skip",
    }


def _details(launch: Mapping[str, Any], side: str) -> str:
    if launch["change"] and not side:
        return f'<span style="color:{palette.ORANGE}"><b>{theme.escape(launch["change"], 64)}</b></span>'
    parts = [
        counted(launch[f"{side}{noun}s"], noun)
        for noun in ("block", "thread", "instruction", "cycle")
        if launch[f"{side}{noun}s"] is not None
    ]
    if len(parts) > 3:  # there is room for three
        del parts[1]
    if launch[f"{side}stream"] is not None and len(parts) < 3:
        parts.append(f"stream {launch[f'{side}stream']}")
    if launch["status"] == "moved":
        parts.append(f"to {launch['position']:,}" if side else f"from {launch['reference_position']:,}")
    return " · ".join(parts) or " "


def _links(reference: pl.DataFrame, tops: Mapping[str, int]) -> list[dict[str, Any]]:
    pairs = reference.select(
        "status", left=pl.col("reference_position") - tops["reference_"], right=pl.col("position") - tops[""]
    )
    return [
        {
            "type": "scatter",
            "mode": "lines",
            "x": [_COLUMN_WIDTH, 1 - _COLUMN_WIDTH, None] * rows.height,
            "y": [end for left, right in rows.select("left", "right").rows() for end in (left, right, None)],
            "line": {"color": colour, "width": 1 if status == "same" else 2},
            "legendgroup": status,
            "hoverinfo": "skip",
        }
        for status, colour in _COLOURS.items()
        if (rows := pairs.filter(pl.col("right").is_between(0, ROWS - 1), status=status)).height
    ]
