"""Gives a pinned chart and the one beside it the same axes, so that equal lengths mean equal amounts."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.core.folds.statistics import LeafStatistics
from workbench.measure.study import Study
from workbench.views import run_charts, spread_charts
from workbench.views.chart import Chart, count_axis

_LOG = " (log scale)"


def with_shared_axes(chart: Chart, other: Chart) -> Chart:
    """An axis stays as it is where the other chart's shows another quantity."""
    if not (chart.traces and other.traces) or _quantity(chart.x) != _quantity(other.x):
        return chart
    y, (trace, *more), theirs = chart.y, chart.traces, other.traces[0]
    if trace["type"] == "heatmap":
        if not np.array_equal(trace["x"], theirs["x"]):  # a share of 8 positions is not like one of 132
            return chart
        trace = {**trace, "zmax": max(trace["zmax"], theirs["zmax"])}
    elif "range" in y and "range" in other.y and _quantity(y) == _quantity(other.y):
        is_count = trace["type"] == "bar"
        y = count_axis(_quantity(y), [*trace["y"], *theirs["y"]]) if is_count else _widest(y, other.y)
    return dataclasses.replace(chart, traces=[trace, *more], x=_shared_x(chart, other), y=y)


def absolute_chart(leaf: LeafStatistics, other: LeafStatistics | None) -> Chart:
    """Its bars start at the first bucket in use, so each of the other's gets a weight that rounds to no element."""
    if other is not None and other.spread.changed > 1:
        histogram = leaf.spread.absolute_histogram + 1e-9 * (other.spread.absolute_histogram > 0)
        leaf = dataclasses.replace(leaf, spread=dataclasses.replace(leaf.spread, absolute_histogram=histogram))
    return spread_charts.absolute(leaf)


def times_chart(study: Study, other: Study | None) -> Chart:
    """Beside another study, in milliseconds for both. A model's time is not to be set against a measured one."""
    chart = run_charts.times(study)
    if other is None or (study.source == "simulated") != (other.source == "simulated"):
        return chart
    mine, theirs = _milliseconds(study), _milliseconds(other)
    low, high = min(mine.min(), theirs.min()), max(mine.max(), theirs.max())
    y: dict[str, Any] = {"title": "ms", "range": [0, 1.1 * high]}
    if high > 10 * low > 0:
        y = {"title": f"ms{_LOG}", "type": "log", "dtick": 1, "range": [np.floor(np.log10(low)), np.log10(high) + 0.2]}
    trace = {**chart.traces[0], "y": mine, "hovertemplate": "run %{x:,}: %{y:.4g} ms<extra></extra>"}
    return dataclasses.replace(chart, traces=[trace], y=y)


def _milliseconds(study: Study) -> np.ndarray:
    """For each point of the study's chart."""
    starts, seconds = run_charts.times(study).traces[0]["x"], study.table["seconds"].to_numpy()
    return 1e3 * np.array([np.median(part) for part in np.split(seconds, starts[1:])])


def _quantity(axis: Mapping[str, Any]) -> str:
    """An axis's title, without its scale and the remarks on its bins."""
    return re.sub(r"(;| \(|(?<=index),).*", "", str(axis.get("title")))


def _shared_x(chart: Chart, other: Chart) -> Mapping[str, Any]:
    axes = [{"range": _extent(each), **each.x} for each in (chart, other)]
    return _widest(*axes) if chart.x.get("type") == other.x.get("type") else chart.x


def _extent(chart: Chart) -> list[float]:
    """For an axis that leaves its range to plotly."""
    trace = chart.traces[0]
    if "range" in chart.x:
        return list(chart.x["range"])
    x = np.asarray(trace["x"], float)
    step = x[1] - x[0] if x.size > 1 else 1
    margin = step / 2 if trace["type"] != "scatter" else max(0.02 * x[-1], 0.2)
    return [float(x[0] - margin), float(x[-1] + margin)]


def _widest(axis: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """A range that holds both, with the ticks of the longer."""
    ends = [*axis["range"], *other["range"]]
    longer = max(
        axis, other, key=lambda each: (abs(each["range"][1] - each["range"][0]), len(each.get("ticktext", ())))
    )
    is_reversed = axis["range"][0] > axis["range"][1]
    return {**longer, "title": axis["title"], "range": sorted([min(ends), max(ends)], reverse=bool(is_reversed))}
