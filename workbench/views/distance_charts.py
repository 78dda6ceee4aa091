"""Draws how far apart two recorded runs are: by layer and step, and along the model within one step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import polars as pl
from plotly.graph_objects import Figure

from workbench.core.errors import WorkbenchError, require_integer
from workbench.formats.runs.layout import Kind
from workbench.measure.location import Location
from workbench.measure.runs.result import RunComparison
from workbench.views import palette, theme
from workbench.views.chart import Chart, draw

_MOST_LAYERS, _MOST_STEPS, _MOST_POINTS = 64, 160, 4000
_DECADES = 9
_GRADIENT_MARK = "∇ "
_ROWS = {
    Kind.INITIAL: ("before first use", 0),
    Kind.GENERATOR: ("generators", 0),
    Kind.BATCH: ("batch", 1),
    Kind.SCALER: ("loss scale", 3),
    Kind.LOSS: ("loss", 3),
    Kind.OPTIMIZER_STATE: ("optimizer state", 5),
    Kind.LEARNING_RATE: ("learning rate", 5),
    Kind.HYPERPARAMETERS: ("learning rate", 5),
    Kind.PARAMETER: ("parameters", 6),
    Kind.BUFFER: ("buffers", 6),
    Kind.SAVED: ("saved", 7),
}
"""The kinds that have one line for all modules, with its stage. Forward values are stage 2, and gradients stage 4."""
_OWN_ROWS = {kind: name for kind, (name, _) in _ROWS.items()}
_STAGES = {kind: stage for kind, (_, stage) in _ROWS.items()}
_PHASES = {"start": palette.GREY, "backward": palette.ORANGE, "optimizer": palette.PURPLE}
_EQUAL, _UNMEASURED = "#d5ebe3", palette.GREY
_SCALE = ("#fff3c4", "#fbd276", "#ee8f3c", palette.RED, "#3d0c3f")


def shown_step(gap: RunComparison) -> int:
    where = gap.beyond_rounding or gap.first
    steps = gap.table["step"]
    if where is not None and where.step in steps:
        return where.step or 0
    differing = steps.filter(~gap.table["equal"])
    return (differing if differing.len() else steps).first() or 0  # type: ignore[return-value]


def plot(gap: RunComparison) -> Figure:
    title = "Distance by layer and step"
    if gap.table.is_empty():
        return draw(gap.provenance, Chart(title, remark="No value was kept for the table."), height=200)
    rows = _with_layers(gap.table).filter(pl.col("step").is_in(_chosen_steps(gap)))
    cells = rows.group_by("layer", "step").agg(pl.col("equal").all(), pl.max("distance"))
    layers, steps = _in_order(rows), sorted(rows["step"].unique())
    shape, places = (len(layers), len(steps)), {layer: number for number, layer in enumerate(layers)}
    flat, distances, hover = np.full(shape, np.nan), np.full(shape, np.nan), np.full(shape, "", object)
    for layer, step, equal, distance in cells.iter_rows():
        cell = places[layer], steps.index(step)
        if equal or not distance or not math.isfinite(distance):
            flat[cell] = 0 if equal else 1
        else:
            distances[cell] = math.log10(distance)
        hover[cell] = f"{theme.escape(layer)}<br>step {step:,}: {_in_words(equal, distance)}"
    labels = [theme.escape(layer, 34) for layer in layers]
    common = {"type": "heatmap", "hovertext": hover, "hoverinfo": "text", "hoverongaps": False, "ygap": 1}
    common["xgap"] = 1 if len(steps) <= 60 else 0
    ticks = list(range(-_DECADES, 1, 3))
    bar = {"title": {"text": "distance"}, "tickvals": ticks, "ticktext": [f"1e{n}" if n else "1" for n in ticks]}
    traces = [
        common | {"z": flat, "zmin": 0, "zmax": 1, "colorscale": [_EQUAL, _UNMEASURED], "showscale": False},
        common
        | {"z": distances, "zmin": -_DECADES, "zmax": 0, "colorscale": _SCALE, "colorbar": bar | {"thickness": 12}},
    ]
    keys = [("equal", _EQUAL), ("differs; no distance", _UNMEASURED)]
    traces += [_key(name, colour) for code, (name, colour) in enumerate(keys) if code in flat]
    shown = list(range(0, len(steps), math.ceil(len(steps) / 8)))
    is_even = len(set(np.diff(steps))) <= 1
    x = {
        "title": "step" if is_even else "step (a sample)",
        "tickvals": shown,
        "ticktext": [f"{steps[n]:,}" for n in shown],
    }
    y = {
        "tickvals": list(range(len(layers))),
        "ticktext": labels,
        "range": [len(layers) - 0.5, -0.5],
        "showgrid": False,
        "tickfont": {"size": 11},
    }
    chart = Chart(title, traces, x | {"range": [-0.5, len(steps) - 0.5]}, y)
    return draw(gap.provenance, chart, height=max(150 + 14 * len(layers), 260))


def plot_step(gap: RunComparison, step: int | None = None) -> Figure:
    step = shown_step(gap) if step is None else require_integer("step", step, 0)
    rows = gap.table.filter(step=step)
    if rows.is_empty() and gap.table.height:
        raise WorkbenchError(f"The table has no step {step:,}. Choose one of gap.table['step'].")
    where = gap.beyond_rounding or gap.first
    rank = where.rank if where is not None and where.rank in rows["rank"] else rows.select(pl.first("rank")).item()
    rows = rows.filter(pl.col("rank").eq_missing(rank))
    of_the_model = rows.filter(~pl.col("kind").is_in([Kind.READ, Kind.ARGUMENTS, Kind.DRAWN_FROM]))
    rows = of_the_model.with_row_index("position")
    title = f"Distance along the model in step {step:,}" + ("" if rank is None else f", rank {rank}")
    points = rows.filter(pl.col("distance") > 0, pl.col("distance").is_finite()).head(_MOST_POINTS)
    if points.is_empty():
        remark = "All values are equal." if rows["equal"].all() else "No value that differs has a distance."
        return draw(gap.provenance, Chart(title, remark=remark), height=200)
    low = min(math.floor(math.log10(points.select(pl.min("distance")).item())), -3)
    traces = [_points(part, str(phase)) for (phase,), part in points.group_by("phase", maintain_order=True)]
    equal = rows.filter("equal").head(_MOST_POINTS).with_columns(distance=10.0 ** (low - 1))
    if equal.height:
        traces.append(_points(equal, "equal") | {"marker": {"color": palette.GREEN, "size": 5}, "showlegend": False})
    decades = list(range(0, low - 1, -math.ceil(-low / 7)))
    y = {"title": "relative distance (log scale)", "type": "log", "range": [low - 1.5, 1.0]}
    y |= {
        "tickvals": [10.0**n for n in (low - 1, *decades)],
        "ticktext": ["equal", *(f"1e{n}" if n else "1" for n in decades)],
    }
    x = {"title": "values, in the order of the step", "showticklabels": False, "ticks": ""}
    figure = draw(gap.provenance, Chart(title, traces, x, y), height=380)
    if where is not None and where.step == step:
        _point_at(figure, where, points, rows.height)
    return figure


def _with_layers(table: pl.DataFrame) -> pl.DataFrame:
    """Name each row's line in the map, as finely as fits: deep modules are merged into their parents."""
    kind, is_backward = pl.col("kind"), pl.col("phase") == "backward"
    own = kind.replace_strict(_OWN_ROWS, default=None, return_dtype=pl.String)
    is_operation = kind.is_in([Kind.READ, Kind.WRITTEN, Kind.ARGUMENTS, Kind.DRAWN_FROM])
    other = pl.when(is_operation).then(pl.lit("other operations")).otherwise("name")
    for depth in range(8, 0, -1):
        module = pl.col("module").str.split(".").list.head(depth).list.join(".")
        module = pl.when(is_backward).then(_GRADIENT_MARK + module).otherwise(module)
        rows = table.with_columns(layer=pl.coalesce(own, module, other))
        if rows["layer"].n_unique() <= _MOST_LAYERS:
            return rows
    # Too many even so: keep those that differ first.
    kept = rows.sort("equal", maintain_order=True)["layer"].unique(maintain_order=True).head(_MOST_LAYERS - 1)
    is_kept = pl.col("layer").is_in(kept.implode())
    return rows.with_columns(layer=pl.when(is_kept).then("layer").otherwise(pl.lit("the rest")))


def _in_order(rows: pl.DataFrame) -> list[str]:
    """As a step goes. A module stands where it returns, and its gradient where that reaches it."""
    stage = pl.col("kind").replace_strict(_STAGES, default=None, return_dtype=pl.Int64)
    stage = stage.fill_null(pl.when(pl.col("phase") == "backward").then(4).otherwise(2))
    places = rows.with_row_index().filter(pl.col("kind") != Kind.INPUT).sort(stage, "index")
    return list(dict.fromkeys([*places["layer"].unique(maintain_order=True), *rows["layer"].unique().sort()]))


def _chosen_steps(gap: RunComparison) -> list[int]:
    """Half of the room goes to the steps around the first difference."""
    steps = np.sort(gap.table["step"].unique().to_numpy())
    if len(steps) <= _MOST_STEPS:
        return steps.tolist()
    start = max(int(np.searchsorted(steps, (gap.first and gap.first.step) or 0)) - 2, 0)
    spread = np.searchsorted(steps, np.linspace(steps[0], steps[-1], _MOST_STEPS // 2))
    return [*steps[start : start + _MOST_STEPS // 2].tolist(), *steps[spread].tolist()]


def _in_words(equal: bool, distance: float | None) -> str:
    if equal:
        return "equal"
    if not distance:
        return "differs"
    return f"{distance:.1e}" if math.isfinite(distance) else "NaN or infinite in one run"


def _key(name: str, colour: str) -> dict[str, Any]:
    marker = {"color": colour, "symbol": "square", "size": 12}
    return {"type": "scatter", "x": [None], "y": [None], "mode": "markers", "name": name, "marker": marker}


def _points(rows: pl.DataFrame, phase: str) -> dict[str, Any]:
    hover = [
        f"{theme.escape(name)}<br>{kind.replace('_', ' ')}: {_in_words(equal, distance)}"
        for name, kind, equal, distance in rows.select("name", "kind", "equal", "distance").iter_rows()
    ]
    return {
        "type": "scatter",
        "mode": "markers",
        "x": rows["position"].to_numpy(),
        "y": rows["distance"].to_numpy(),
        "name": theme.escape(phase or "added"),
        "marker": {"color": _PHASES.get(phase, palette.BLUE), "size": 6 if rows.height < 400 else 4},
        "hovertext": hover,
        "hoverinfo": "text",
    }


def _point_at(figure: Figure, where: Location, points: pl.DataFrame, count: int) -> None:
    same = points.filter(pl.col("module").eq_missing(where.module), name=where.variable, phase=where.phase or "")
    if same.height:
        row = same.row(0, named=True)
        is_left = row["position"] < count / 2
        look = {"ax": 30 if is_left else -30, "ay": -34, "xanchor": "left" if is_left else "right", "arrowhead": 2}
        text = theme.escape(row["name"], 48)
        figure.add_annotation(
            x=row["position"], y=math.log10(row["distance"]), text=text, bgcolor=palette.PAPER, **look
        )
