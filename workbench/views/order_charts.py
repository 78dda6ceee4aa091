"""The order in which blocks or kernels arrived. Any view that fills an `OrderTally` can use these."""

from __future__ import annotations

import math
import textwrap

import numpy as np
from plotly.graph_objects import Figure

from workbench.core.phrases import counted
from workbench.core.provenance import Provenance
from workbench.measure.orders import ArrivalOrder
from workbench.views import palette, theme
from workbench.views.chart import Chart, bars, count_axis, draw

MOST_ORDERS = 40
_MOST_LABELS = 10


def plot(order: ArrivalOrder, provenance: Provenance) -> Figure:
    """How often each order came, and beside it each block or kernel against its position."""
    return draw(provenance, frequencies(order), positions(order), height=360)


def frequencies(order: ArrivalOrder) -> Chart:
    commonest = order.table.head(MOST_ORDERS)
    counts = commonest["runs"].to_list()
    hover = [
        f"{counted(runs, 'run')}, first in run {first:,}<br>{_wrapped(begins)}"
        for runs, first, begins in commonest.select("runs", "first_run", "begins").rows()
    ]
    runs = int(order.table["runs"].sum())
    title = f"{counted(order.distinct, f'distinct {order.item} order')} in {counted(runs, 'run')}"
    return order_bars(title, "order", counts, hover, order.distinct, palette.ORANGE)


def order_bars(title: str, noun: str, counts: list[int], hover: list[str], distinct: int, colour: str) -> Chart:
    """`counts` are the runs of the commonest among `distinct` orders."""
    rest, places = distinct - len(counts), list(range(1, len(counts) + 1))
    x = {
        "title": f"{noun}, commonest first" + (f" ({rest:,} more not shown)" if rest else ""),
        "range": [0.4, max(len(counts), 6) + 0.6],
        "dtick": 1 if len(counts) <= 12 else 5,
    }
    return Chart(title, [bars(places, counts, hover, colour)], x, count_axis("runs", [*counts, 3]))


def positions(order: ArrivalOrder) -> Chart:
    rows, columns = order.positions.shape
    shares = order.positions / np.maximum(order.positions.sum(axis=1, keepdims=True), 1)
    step = math.ceil(rows / _MOST_LABELS)
    trace = {
        "type": "heatmap",
        "z": shares.astype(np.float32),
        "x": np.arange(columns) * order.bin_size + (order.bin_size - 1) / 2,
        "text": [[theme.escape(label, 60)] * columns for label in order.labels],
        "zmin": 0,
        "zmax": min(max(float(shares.max()), 3 / columns), 1),  # so that an even spread looks even
        "colorscale": palette.HEAT,
        "colorbar": {"thickness": 10, "tickformat": "~%", "outlinewidth": 0, "nticks": 5},
        "hovertemplate": f"{order.item} %{{text}}<br>position %{{x:,.0f}}: %{{z:.1%}}<extra></extra>",
    }
    labels = [theme.escape(label, 22) for label in order.labels[::step]]
    return Chart(
        f"Where each {order.item} arrived",
        [trace],
        x={"title": "position of arrival", **({"dtick": 1} if order.size <= 12 else {})},
        y={
            "title": order.item if order.item == "block" else None,
            "tickvals": list(range(0, rows, step)),
            "ticktext": labels,
            "ticksuffix": " ",
            "showgrid": False,
        },
    )


def _wrapped(text: str) -> str:
    return "<br>".join(theme.escape(line) for line in textwrap.wrap(text, 60, max_lines=5, placeholder=" …"))
