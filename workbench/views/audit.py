"""Views of an `Audit`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from plotly.graph_objects import Figure

from workbench.core.cuda.cxx_names import short_name
from workbench.core.phrases import counted, listed
from workbench.diagnosis.audit.result import Audit, name_of
from workbench.measure.location import place_in_words
from workbench.views import palette, theme, trace_names
from workbench.views.chart import Chart, draw, whole_axis
from workbench.views.page import Bullets, Code, Page, Plot, Section, StaticBlock, Table, Text, Tone

_TONES: dict[str, Tone] = {"varies": "differs", "reproducible": "same", "inconclusive": "caution"}
_SAME_CULPRIT = ("kernel", "operation", "phase", "file", "line")
_CARD_CULPRITS, _MOST_LANES, _MOST_MARKS, _MOST_ROWS = 6, 12, 1200, 2000
_PALE = "#c3c9d1"


def page(audit: Audit) -> Page:
    output = {True: "varies", False: f"the same in {audit.runs:,} runs", None: "none to compare"}
    facts = {
        counted(2, audit._unit).removeprefix("2 "): f"{audit.launches.height:,}",
        "replayed": f"{int(audit.launches['checked'].sum()):,}",
        "output": output[audit.output_varies],
        "time": f"{audit.seconds:.1f} s",
    }
    return Page(
        title=f"Audit of {audit.title}",
        verdict=audit.summary,
        tone="caution" if audit.culprits.height and audit.output_varies is False else _TONES[audit.verdict],
        provenance=audit.provenance,
        explains=bool(audit.culprits.height),
        facts=facts,
        notes=[*audit.notes, *_skipped(audit)],
        highlights=list(_highlights(audit)),
        sections=lambda: _sections(audit),
    )


def plot_launches(audit: Audit) -> Figure:
    title = f"Each {audit._unit} of the run, in order"
    if audit.launches.is_empty():
        return draw(audit.provenance, Chart(title, remark="Nothing was seen to run."), height=180)
    rows, checked = audit.launches["row"].to_numpy(), audit.launches["checked"].to_numpy()
    table = audit.table.to_dicts()
    is_skipped = (audit.table["status"] == "skipped").to_numpy()[rows]
    lanes = [
        (_lane_name(group[0]), np.isin(rows, [row["row"] for row in group]), palette.RED) for group in _culprits(audit)
    ]
    lanes = lanes[:_MOST_LANES]
    lanes += [("all", np.ones(len(rows), bool), _PALE), ("replayed", checked, palette.BLUE)]
    lanes += [("not checked", is_skipped, palette.AMBER)] if is_skipped.any() else []
    traces = []
    for lane, (_, chosen, colour) in enumerate(lanes):
        places = np.flatnonzero(chosen)
        places = places[np.unique(places * _MOST_MARKS // len(rows), return_index=True)[1]]  # one to a pixel
        hover = [f"{audit._unit} {place:,}<br>{theme.escape(name_of(table[rows[place]]), 80)}" for place in places]
        marker = {"symbol": "line-ns", "size": 16, "line": {"color": colour, "width": 2}}
        position = {"x": places.tolist(), "y": [lane] * len(places)}
        traces.append(
            {"type": "scatter", "mode": "markers", "marker": marker, "hovertext": hover, "hoverinfo": "text"} | position
        )
    x = whole_axis(audit._unit, len(rows)) | {"range": [-0.5 - len(rows) / 100, 1.01 * len(rows) - 0.5]}
    labels = [theme.escape(name, 52) for name, _, _ in lanes]
    y = {
        "tickvals": list(range(len(lanes))),
        "ticktext": labels,
        "range": [len(lanes) - 0.5, -0.5],
        "ticklabelstandoff": 8,
    }
    return draw(audit.provenance, Chart(title, traces, x, y), height=130 + 30 * len(lanes))


def _culprits(audit: Audit) -> list[list[dict[str, Any]]]:
    """The layers of a model, and the shapes of a kernel, make one culprit."""
    culprits = audit.table.with_row_index("row").filter(status="varies")
    return [group.to_dicts() for group in culprits.partition_by(_SAME_CULPRIT)]


def _lane_name(row: dict[str, Any]) -> str:
    return name_of(row).rpartition("::")[2].removeprefix("aten.") + (f", line {row['line']}" if row["line"] else "")


def _highlights(audit: Audit) -> Iterator[StaticBlock]:
    culprits = _culprits(audit)
    for group in culprits[:_CARD_CULPRITS]:
        first = group[0]
        modules = listed([f"`{name}`" for name in dict.fromkeys(row["module"] for row in group) if name], 3)
        yield Text(f"`{name_of(first)}`" + place_in_words(first["phase"], modules, first["file"], first["line"]))
        yield Bullets(list(_details(first)))
        if first["text"]:
            yield Code(f"{first['line']:>4}  {first['text']}")
    if len(culprits) > _CARD_CULPRITS:
        yield Text(f"{len(culprits) - _CARD_CULPRITS:,} more are in `.culprits`.")


def _details(row: dict[str, Any]) -> Iterator[str]:
    size = f", up to {row['max_ulp']:,} ULP apart" if row["max_ulp"] else ""
    yield f"{row['reason'][0].upper()}{row['reason'][1:]}: {row['distinct']} results in {row['runs']} runs{size}."
    if row["kernel"]:
        shape = f", grid {row['grid']}, block {row['block']}" if row["grid"] else ""
        yield (
            f"Launch {row['launch']:,}"
            + (f", of `{short_name(row['kernel'])}`" if row["operation"] else "")
            + f"{shape}."
        )


def _skipped(audit: Audit) -> Iterator[str]:
    for group in audit.table.filter(status="skipped").partition_by("reason"):
        names = listed([f"`{name}`" for name in dict.fromkeys(map(name_of, group.iter_rows(named=True)))], 3)
        yield f"Not checked, since {group['reason'][0]}: {names}."


def _cut(names: pl.Series) -> pl.Series:
    """Some libraries' names would push the other columns out of sight."""
    return names.replace(trace_names.labels(names.drop_nulls().unique(), 32))


def _sections(audit: Audit) -> Iterator[Section]:
    if audit.table.is_empty():
        return
    caption = "A culprit's lane marks each time that it ran. " if audit.culprits.height else ""
    yield Section("The run", [Plot(audit.plot_launches, caption + "A sample of early and late launches is replayed.")])
    table = audit.table.sort(pl.col("status") != "varies", pl.col("kernel").is_null(), maintain_order=True)
    shown = table.select(
        "status",
        "launch",
        kernel=_cut(table["kernel"]),
        operation=_cut(table["operation"].str.strip_prefix("aten.")),
        module="module",
        line=pl.format("{}:{}", "file", "line"),
        checked=pl.format("{} of {}", "checked", "launches"),
    )
    shown = shown.select(column for column in shown.columns if shown[column].null_count() < shown.height)
    yield Section("Everything that ran", [Table(shown, max_rows=_MOST_ROWS, searchable=True)])
