"""A table whose numbers are drawn as bars: a row for each label, and a chart for each column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from plotly.graph_objects import Figure

from workbench.core.provenance import Provenance
from workbench.views import palette, theme
from workbench.views.chart import Chart, bars, draw

_LABELLED_ROWS = 32


class BarColumn(NamedTuple):
    heading: str
    """Plotly's markup."""
    values: Sequence[float | None]
    colour: Any = palette.BLUE


def plot(provenance: Provenance, title: str, labels: Sequence[str], *columns: BarColumn) -> Figure:
    charts = [_chart(labels, *column, labelled=not place) for place, column in enumerate(columns)]
    return draw(provenance, *charts, title=title, height=160 + 24 * min(len(labels), _LABELLED_ROWS), gap=0.03)


def _chart(labels: Sequence[str], axis: str, values: Sequence[float | None], colour: Any, *, labelled: bool) -> Chart:
    texts = ["–" if v is None else f"{v:,}" if isinstance(v, int) and v < 1e5 else f"{v:.3g}" for v in values]
    lengths = [float(value or 0) for value in values]
    hover = [f"{theme.escape(label, 80)}<br>{axis}: {text}" for label, text in zip(labels, texts, strict=True)]
    trace = bars(lengths, np.arange(len(labels)), hover, colour, orientation="h")
    step = math.ceil(len(labels) / _LABELLED_ROWS)
    if step == 1:
        trace |= {"text": texts, "textposition": "outside", "cliponaxis": False}
    ticks = {
        "tickvals": list(range(0, len(labels), step)),
        "ticktext": [f"{theme.escape(label, 48)} " for label in labels[::step]],
    }
    return Chart(
        axis,
        [trace],
        x={
            "title": axis,
            "range": [0, (1.15 + 0.13 * max(map(len, texts))) * max(lengths) or 1],
            "showticklabels": step > 1,
            "ticks": "",
        },
        y={"range": [len(labels) - 0.5, -0.5], "showticklabels": labelled, "showgrid": False, **ticks},
    )
