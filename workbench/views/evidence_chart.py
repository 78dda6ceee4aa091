"""A diagnosis's experiments, each as a control and a treatment."""

from __future__ import annotations

from typing import Any

from plotly.graph_objects import Figure

from workbench.diagnosis.causes.reasoning.variation import InputChange
from workbench.diagnosis.causes.result import Diagnosis, experiments_made
from workbench.views import palette, theme
from workbench.views.chart import Chart, bars, draw

_TITLE = "Runs that differed, by experiment"
_PALE = "#b9c0c9"
_FILLED = ("zeroed", "other fills")
_SIDES = {
    "hold the clock": ("the clock", "held", "moved"),
    "guard bands": ("memory around the arrays", *_FILLED),
    "fill fresh allocations": ("fresh allocations", *_FILLED),
    "fill fresh device memory": ("fresh device memory", *_FILLED),
    "fill fresh host memory": ("fresh host memory", *_FILLED),
    "fill shared memory": ("shared memory", *_FILLED),
    "fill shared memory within kernels": ("shared memory, in the kernel", *_FILLED),
    "pin the generators": ("random generators", "same seeds", "other seeds"),
    "restore the arguments": ("the arguments", "restored", "not restored"),
    "restore other state": ("other state", "restored", "not restored"),
    "files left by the run before": ("files of the run before", "removed", "left"),
    "replay in fresh processes": ("fresh processes", "first calls", "later calls"),
    "fresh processes with other hash seeds": ("process and hash seed", "one", "others"),
    "fresh processes with equal hash seeds": ("process alone", "one", "another"),
    "other hash seeds": ("hash seeds", "one seed", "other seeds"),
    "schedule the threads": ("order of threads", "one order", "other orders"),
    "one thread": ("number of threads", "one", "as usual"),
    "serialise and delay streams": ("timing of streams", "serialised", "delayed"),
    "delay warps": ("timing of warps", "unmodified", "delayed"),
    "serialise the launches": ("timing of launches", "serialised", "unmodified"),
    "move the arguments": ("the arguments' addresses", "as given", "moved"),
    "shrink the batch": ("the batch size", "as given", "smaller"),
    "transpose the batch in memory": ("the batch's layout", "as given", "transposed"),
    "hold everything still": ("everything at once", "unmodified", "fixed"),
    InputChange.EXACT.value: ("the inputs", "as given", "exactly summable"),
    InputChange.PERTURBED.value: ("the inputs", "as given", "perturbed"),
    InputChange.ZERO.value: ("the inputs", "as given", "zero"),
    InputChange.WIDER.value: ("the precision", "as given", "float64, by far less"),
}
"""What an experiment changes, its control and its treatment. Its name would mislead beside the bars: the runs of
"pin the generators" that differ are those whose generators were not pinned."""
_ON_OTHER_INPUTS = {change.value for change in InputChange}
"""These treatments try to end a variation, where the others try to provoke one."""


def plot(found: Diagnosis) -> Figure:
    """Experiments that exposed a cause come first. Red marks the runs in which that cause was at work."""
    rows = found.evidence.drop_nulls(["control_runs", "treatment_runs"]).to_dicts()
    if not rows:
        return draw(found.provenance, Chart(_TITLE, remark="No experiment with a control has been made."))
    rows.sort(key=lambda row: not row["cause"])
    names = [_SIDES.get(row["experiment"], (row["experiment"], "control", "treatment")) for row in rows]
    labels = [
        theme.escape(changed) + (f"<br><b>{theme.escape(row['cause'])}</b>" if row["cause"] else "")
        for row, (changed, _, _) in zip(rows, names, strict=True)
    ]
    traces = [
        _side(rows, "control", [name[1] for name in names]),
        _side(rows, "treatment", [name[2] for name in names]),
    ]
    x = {"title": "share of runs that differed", "range": [0, 1.02], "tickformat": ".0%", "dtick": 0.5}
    y = {"tickvals": list(range(len(rows))), "ticktext": labels, "range": [len(rows) - 0.5, -0.5]}
    y |= {"ticklabelstandoff": 8, "showgrid": False}
    made = experiments_made(found)
    title = f"{_TITLE} ({len(rows)} of the {made} have runs to compare)" if len(rows) < made else _TITLE
    figure = draw(found.provenance, Chart(title, traces, x, y), height=130 + 46 * len(rows))
    return figure.update_layout(bargap=0.25)


def _colour(row: dict[str, Any], side: str) -> str:
    at_work = "control" if row["experiment"] in _ON_OTHER_INPUTS else "treatment"
    return palette.RED if row["cause"] and side == at_work else _PALE


def _side(rows: list[dict[str, Any]], side: str, conditions: list[str]) -> dict[str, Any]:
    counts = [(row[f"{side}_differing"], row[f"{side}_runs"]) for row in rows]
    texts = [f"{name}: {differing:,} of {runs:,}" for name, (differing, runs) in zip(conditions, counts, strict=True)]
    shares = [differing / max(runs, 1) for differing, runs in counts]
    labels = {
        "text": texts,
        "textposition": ["inside" if share > 0.5 else "outside" for share in shares],
        "textangle": 0,
        "textfont": {"size": 11},
        "constraintext": "inside",
        "cliponaxis": False,
    }
    hover = [f"{theme.escape(row['experiment'])}<br>{text}" for row, text in zip(rows, texts, strict=True)]
    colours = [_colour(row, side) for row in rows]
    return bars(shares, list(range(len(rows))), hover, colours, name=side, showlegend=False, orientation="h", **labels)
