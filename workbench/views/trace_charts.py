"""Launches by position and by time. Both take a table of launches with `run` and `position`."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from plotly.graph_objects import Figure

from workbench.core.provenance import Provenance
from workbench.formats.traces import tables
from workbench.views import palette, theme, trace_names
from workbench.views.chart import Chart, draw, whole_axis

WINDOW = 1000
"""How many launches of a run a figure shows."""

_GRID_KERNELS, _GRID_POSITIONS = 24, 64
_MOST_LANES = 32
_OTHER_KERNELS = "#b4bac2"


def nothing(provenance: Provenance, title: str, remark: str) -> Figure:
    return draw(provenance, Chart(title, remark=remark), height=180)


def positions(launches: pl.DataFrame, provenance: Provenance, divergence: int | None = None, run: int = 0) -> Figure:
    """Which kernel ran where: a grid over all runs where they are short, or else dots for run 0 and `run`."""
    title = "Kernel against position"
    if launches.is_empty():
        return nothing(provenance, title, "No kernel was launched.")
    if launches["position"].lt(_GRID_POSITIONS).all() and launches["name"].n_unique() <= _GRID_KERNELS:
        figure = _grid(launches, provenance, title)
    else:
        figure = _dots(*_window(launches.filter(pl.col("run").is_in([0, run])), divergence or 0, title), provenance)
    if divergence is not None:
        figure.add_vline(divergence - 0.5, line={"color": palette.RED, "width": 1.5, "dash": "dot"})
        note = {"text": "first divergence", "font": {"color": palette.RED, "size": 11}, "showarrow": False}
        figure.add_annotation(x=divergence - 0.5, y=1, yref="paper", yanchor="bottom", **note)
    return figure.update_layout(margin_t=88)


def _window(launches: pl.DataFrame, around: int, title: str) -> tuple[pl.DataFrame, str]:
    """Of long runs, the launches near a position, and a title that says so."""
    length = launches["position"].to_numpy().max() + 1
    if length <= WINDOW:
        return launches, title
    first = min(max(around - WINDOW // 4, 0), length - WINDOW)
    shown = launches.filter(pl.col("position").is_between(first, first + WINDOW - 1))
    return shown, f"{title}: positions {first:,} to {first + WINDOW - 1:,} of {length:,}"


def _grid(launches: pl.DataFrame, provenance: Provenance, title: str) -> Figure:
    kernels = sorted(launches.partition_by("name"), key=lambda table: table["position"].to_numpy().mean())
    short = trace_names.labels(table["name"][0] for table in kernels)
    totals = np.bincount(launches["position"].to_numpy())
    # A trace for each row, so that a long name is stored once and not in every cell.
    traces = [
        {
            "type": "heatmap",
            "z": [(np.bincount(table["position"].to_numpy(), minlength=len(totals)) / totals).tolist()],
            **{"y0": row, "dy": 1, "xgap": 2, "ygap": 2, "coloraxis": "coloraxis"},
            "hovertemplate": f"{trace_names.hover(table['name'][0])}<br>"
            "<b>position %{x}: %{z:.1%} of the runs</b><extra></extra>",
        }
        for row, table in enumerate(kernels)
    ]
    x = whole_axis("position", len(totals) / 2) | {"range": [-0.55, len(totals) - 0.45]}
    chart = Chart(title, traces, x=x, y=_rows_axis(list(short.values())))
    bar = {
        "thickness": 10,
        "tickformat": "~%",
        "outlinewidth": 0,
        "nticks": 4,
        "title": {"text": "of runs<br>&nbsp;", "font": {"size": 11}},
    }
    figure = draw(provenance, chart, height=160 + max(26 * len(kernels), 90))
    return figure.update_coloraxes(
        colorscale=palette.HEAT, cmin=0, cmax=1, showscale=launches["run"].n_unique() > 1, colorbar=bar
    )


def _dots(launches: pl.DataFrame, title: str, provenance: Provenance) -> Figure:
    kernels = launches.partition_by("name")
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            **{"x": table["position"].to_numpy(), "y": np.full(table.height, row, np.int32)},
            "marker": {"size": 3.5, "color": palette.ORANGE} if run else {"size": 7, "color": palette.HEAT[1]},
            "hovertemplate": f"{trace_names.hover(table['name'][0])}<br>"
            f"<b>run {run}, position %{{x:,}}</b><extra></extra>",
            **{"name": f"run {run}", "legendgroup": str(run), "showlegend": False, "zorder": int(run > 0)},
        }
        for row, kernel in enumerate(kernels)
        for (run,), table in kernel.partition_by("run", as_dict=True).items()
    ]
    for trace in {trace["name"]: trace for trace in traces}.values():
        trace["showlegend"] = launches["run"].n_unique() > 1
    y = {"title": "kernel, numbered by first launch", "autorange": "reversed"}
    if len(kernels) <= _GRID_KERNELS:
        y = _rows_axis(list(trace_names.labels(table["name"][0] for table in kernels).values()))
    figure = draw(provenance, Chart(title, traces, {"title": "position", "tickformat": ","}, y), height=440)
    return figure.update_layout(legend_traceorder="normal")


def timeline(launches: pl.DataFrame, provenance: Provenance, around: int = 0) -> Figure:
    """A lane for each run and stream, and a colour for the kernels that take longest.

    Of long runs it shows the launches near the position `around`.
    """
    title, timed = "Timeline by stream", launches.drop_nulls(["start_ns", "end_ns"])
    if timed.is_empty():
        return nothing(provenance, title, "There are no start and end times in this trace.")
    shown, title = _window(timed, around, title)
    lanes = shown.select("run", *tables.STREAM).unique().sort(pl.all()).with_row_index("lane")
    if lanes.height > _MOST_LANES:
        title += f" ({_MOST_LANES} of {lanes.height:,} lanes)"
        lanes = lanes.sort(pl.int_range(pl.len()).over("run"), "lane").head(_MOST_LANES)
        lanes = lanes.sort("lane").drop("lane").with_row_index("lane")
    shown = shown.join(lanes, on=["run", *tables.STREAM], nulls_equal=True, maintain_order="left")
    shown = shown.with_columns(pl.col("start_ns", "end_ns") - pl.col("start_ns").min().over("run"))
    span = shown["end_ns"].to_numpy().max(initial=0)
    unit, size = ("s", 1e9) if span >= 2e9 else ("ms", 1e6) if span >= 2e6 else ("µs", 1e3)

    kernels = sorted(shown.partition_by("name"), key=lambda table: -table["duration_ns"].sum())
    short = trace_names.labels(table["name"][0] for table in kernels)
    traces = []
    for rank, table in enumerate(kernels):
        name, colour = table["name"][0], palette.SERIES[rank] if rank < len(palette.SERIES) else _OTHER_KERNELS
        times = f"position %{{customdata[0]:,}}: from %{{base:,.3f}} {unit}, for %{{customdata[1]:,.3f}} {unit}"
        durations = table["duration_ns"].to_numpy() / size
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                **{"y": table["lane"].to_numpy(), "base": table["start_ns"].to_numpy() / size, "x": durations},
                "width": 0.64,
                "customdata": np.column_stack([table["position"].to_numpy(), durations]),
                "marker": {"color": colour, "line": {"color": colour, "width": 0.6}},  # keeps brief kernels in sight
                "hovertemplate": f"{trace_names.hover(name)}<br><b>{times}</b><extra></extra>",
                "name": theme.escape(short[name]),
                "showlegend": rank < len(palette.SERIES),
            }
        )
    chart = Chart(title, traces, x={"title": f"{unit} after the first start"}, y=_rows_axis(_lane_labels(lanes)))
    legend = {"yref": "container", "y": 0, "yanchor": "bottom", "x": 0, "xanchor": "left"}
    figure = draw(provenance, chart, height=200 + max(24 * lanes.height, 50))
    return figure.update_layout(barmode="overlay", legend=legend)


def _lane_labels(lanes: pl.DataFrame) -> list[str]:
    varying = [column for column in ("run", "process", "device") if lanes[column].n_unique() > 1]
    return [
        ", ".join(f"{column} {lane[column]}" for column in (*varying, "stream") if lane[column] is not None)
        for lane in lanes.iter_rows(named=True)
    ]


def _rows_axis(labels: list[str]) -> dict[str, Any]:
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [f"{theme.escape(label)} " for label in labels]}
    return {**ticks, "range": [len(labels) - 0.5, -0.5], "showgrid": False}
