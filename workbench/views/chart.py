"""One pair of axes as plain data. A widget draws each chart alone; a `plot_*` method sets them side by side."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from workbench.core.provenance import Provenance
from workbench.views import palette, theme

_LOG_RATIO = 200
"""Counts further apart than this get a logarithmic axis, so that the rare ones stay in sight."""


class Band(NamedTuple):
    """A named stretch of the x axis."""

    label: str
    start: float
    end: float
    colour: str
    upright: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    traces: Sequence[Mapping[str, Any]] = ()
    x: Mapping[str, Any] = field(default_factory=dict)
    y: Mapping[str, Any] = field(default_factory=dict)
    bands: Sequence[Band] = ()
    remark: str = ""
    """Stands in the middle of a chart that has little or nothing to show."""


def draw(
    provenance: Provenance, *charts: Chart, title: str | None = None, height: int = 320, gap: float = 0.13
) -> go.Figure:
    """The charts side by side, `gap` of the width apart, under one `title` or each under its own."""
    layout: dict[str, Any] = {"height": height, "shapes": [], "annotations": [], "meta": {"charts": len(charts)}}
    traces: list[dict[str, Any]] = []
    width = (1 - gap * (len(charts) - 1)) / len(charts)
    for place, chart in enumerate(charts):
        suffix = str(place + 1) if place else ""
        x, y, left = f"x{suffix}", f"y{suffix}", place * (width + gap)
        shown = bool(chart.traces)
        domain = [left, min(left + width, 1)]
        layout[f"xaxis{suffix}"] = {"anchor": y, "domain": domain, "visible": shown, **chart.x}
        layout[f"yaxis{suffix}"] = {"anchor": x, "visible": shown, **chart.y}
        traces += [{"showlegend": "name" in trace, "xaxis": x, "yaxis": y, **trace} for trace in chart.traces]
        layout["shapes"] += [_shading(band, x) for band in chart.bands]
        layout["annotations"] += [_caption(band, x) for band in chart.bands if band.label]
        if place and title is None:
            layout["annotations"].append(_heading(chart.title, left))
        if chart.remark:
            layout["annotations"].append(_remark(chart.remark, left + width / 2))
    return theme.stamp(theme.ThemedFigure(traces, layout), title or charts[0].title, provenance)


def bars(x: Any, y: Any, hover: Sequence[str], colour: Any = palette.BLUE, **more: Any) -> dict[str, Any]:
    """`hover` is plotly's markup, so users' text in it must be escaped."""
    hovering = {"hovertext": list(hover), "hoverinfo": "text"}
    return {"type": "bar", "x": x, "y": y, "marker": {"color": colour}, **hovering, **more}


def count_axis(title: str, counts: Any) -> dict[str, Any]:
    """An axis for whole numbers, with room for labels above the largest."""
    seen = [count for count in np.asarray(counts, float).ravel().tolist() if count > 0] or [1.0]
    if max(seen) > _LOG_RATIO * min(seen):
        top = math.log10(max(seen))
        steps = {"dtick": math.ceil(top / 5), "range": [-0.3, 1.18 * top]}
        return {"title": f"{title} (log scale)", "type": "log", **steps}
    return whole_axis(title, max(seen)) | {"range": [0, 1.18 * max(seen)]}


def whole_axis(title: str, most: float) -> dict[str, Any]:
    """A linear axis whose ticks are whole numbers."""
    return {"title": title, "exponentformat": "SI", **({"dtick": 1} if most < 6 else {})}


def _shading(band: Band, x: str) -> dict[str, Any]:
    box = {"xref": x, "x0": band.start, "x1": band.end, "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "rect", "fillcolor": band.colour, "opacity": 0.1, "line_width": 0, "layer": "below", **box}


def _caption(band: Band, x: str) -> dict[str, Any]:
    place = {"xref": x, "x": (band.start + band.end) / 2, "yref": "paper", "y": 1, "yanchor": "top"}
    font = {"size": 11, "color": band.colour}
    look = {"textangle": -90 * band.upright, "font": font, "showarrow": False}
    return {"name": "band", "text": band.label, **look, **place}


def _heading(text: str, x: float) -> dict[str, Any]:
    """Level with the figure's title, which stands for the first chart."""
    place = {"xref": "paper", "x": x, "xanchor": "left", "xshift": -44, "yref": "paper", "y": 1, "yanchor": "bottom"}
    look = {"font": {"size": 14}, "yshift": 26, "showarrow": False}
    return {"name": "heading", "text": theme.escape(text), **look, **place}


def _remark(text: str, x: float) -> dict[str, Any]:
    place = {"xref": "paper", "x": x, "xanchor": "center", "yref": "paper", "y": 0.5}
    lines = "<br>".join(theme.escape(line) for line in textwrap.wrap(text, 46))
    return {"name": "remark", "text": lines, "font": {"color": palette.GREY, "size": 13}, "showarrow": False, **place}
