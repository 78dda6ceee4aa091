"""A diagnosis's experiments, each as a control and a treatment."""

from __future__ import annotations

from typing import Any

from plotly.graph_objects import Figure

from workbench.diagnosis import Diagnosis
from workbench.views import palette, theme
from workbench.views.chart import Chart, bars, draw

_TITLE = "Runs that differed, by experiment"
_PALE = "#b9c0c9"
_SIDES = {
    "hold the clock": ("the clock", "clock held", "clock moved"),
    "fill fresh allocations": ("fresh allocations", "zeroed", "other fills"),
    "pin the generators": ("random generators", "same seeds", "other seeds"),
    "restore the arguments": ("the arguments", "restored", "not restored"),
    "restore other state": ("other state", "restored", "not restored"),
    "schedule the threads": ("order of threads", "one order", "other orders"),
    "serialise and delay streams": ("timing of streams", "serialised", "delayed"),
    "hold everything still": ("hold everything still", "as written", "held still"),
    "float64 inputs": ("float64 inputs", "as given", "float64 (judged by size)"),
}
"""The suspect, the control and the treatment, where an experiment's name would mislead beside its bars: the runs
of "pin the generators" that differ are those whose generators were not pinned."""


def plot(found: Diagnosis) -> Figure:
    """Experiments that exposed a cause come first, and only they are red."""
    rows = found.evidence.drop_nulls(["control_runs", "treatment_runs"]).to_dicts()
    if not rows:
        return draw(found.provenance, Chart(_TITLE, remark="No experiment with a control has been made."))
    rows.sort(key=lambda row: not row["cause"])
    names = [_SIDES.get(row["experiment"], (row["experiment"], "control", "treatment")) for row in rows]
    labels = [
        theme.escape(suspect) + (f"<br><b>{theme.escape(row['cause'])}</b>" if row["cause"] else "")
        for row, (suspect, _, _) in zip(rows, names, strict=True)
    ]
    traces = [
        _side(rows, "control", [name[1] for name in names], _PALE),
        _side(rows, "treatment", [name[2] for name in names], [palette.RED if r["cause"] else _PALE for r in rows]),
    ]
    x = {"title": "share of runs that differed", "range": [0, 1.02], "tickformat": ".0%", "dtick": 0.5}
    y = {"tickvals": list(range(len(rows))), "ticktext": labels, "range": [len(rows) - 0.5, -0.5]}
    y |= {"ticklabelstandoff": 8, "showgrid": False}
    figure = draw(found.provenance, Chart(_TITLE, traces, x, y), height=130 + 46 * len(rows))
    return figure.update_layout(bargap=0.25)


def _side(rows: list[dict[str, Any]], side: str, conditions: list[str], colour: Any) -> dict[str, Any]:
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
    return bars(shares, list(range(len(rows))), texts, colour, name=side, showlegend=False, orientation="h", **labels)
