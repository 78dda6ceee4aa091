"""Run by run: distinct results, and time."""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from workbench.core.phrases import counted
from workbench.measure.study import Study
from workbench.views import palette
from workbench.views.chart import Chart, whole_axis

_MOST_POINTS = 400


def distinct(study: Study) -> Chart:
    so_far = study.table["result"].cum_max().to_numpy() + 1
    runs = np.unique(np.linspace(1, study.runs, _MOST_POINTS).round().astype(np.int64))
    trace = {
        "type": "scatter",
        "x": runs,
        "y": so_far[runs - 1],
        "mode": "lines" if study.runs > 1 else "markers",
        "line": {"color": palette.BLUE, "shape": "hv"},
        "fill": "tozeroy",
        "fillcolor": "rgba(47, 109, 181, 0.12)",
        "hovertemplate": "%{y:,} distinct after %{x:,} runs<extra></extra>",
    }
    most = max(int(so_far[-1]), 3)
    return Chart(
        f"{counted(int(so_far[-1]), 'distinct result')} in {counted(study.runs, 'run')}",
        [trace],
        x=whole_axis("runs", study.runs),
        y=whole_axis("distinct results", most) | {"range": [0, 1.1 * most]},
    )


def times(study: Study) -> Chart:
    seconds = study.table["seconds"].to_numpy()
    step = math.ceil(study.runs / _MOST_POINTS)
    grouped = study.table.group_by(study.table["run"] // step, maintain_order=True).agg(pl.col("seconds").median())
    shown = grouped["seconds"].to_numpy()
    median = float(np.median(seconds))
    unit, per_second = _unit(median)
    trace = {
        "type": "scatter",
        "x": np.arange(0, study.runs, step),
        "y": shown * per_second,
        "mode": "markers",
        "marker": {"color": palette.BLUE, "size": 4},
        "hovertemplate": f"run %{{x:,}}: %{{y:.4g}} {unit}<extra></extra>",
    }
    # A first call that compiles can be a thousand times slower than the rest.
    wide = shown.max() > 10 * median > 0
    logarithmic = {"title": f"{unit} (log scale)", "type": "log", "dtick": 1, "exponentformat": "none"}
    y = logarithmic if wide else {"title": unit, "rangemode": "tozero"}
    what = "Time per run of the model" if study.source == "simulated" else "Time per run"
    x = whole_axis("run" if step == 1 else f"run; each point is the median of {step:,}", study.runs)
    return Chart(f"{what}: median {duration(median)}", [trace], x=x, y=y)


def duration(seconds: float) -> str:
    unit, per_second = _unit(seconds)
    return f"{float(f'{seconds * per_second:.3g}'):g} {unit}"


def _unit(seconds: float) -> tuple[str, float]:
    return ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
