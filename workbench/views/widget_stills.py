"""What stands for a notebook's live widgets where there is no kernel."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any

import nbformat
from nbformat import NotebookNode

from workbench.views import report, theme
from workbench.views.page import Text

PLOTLY = "application/vnd.plotly.v1+json"
WIDGET = "application/vnd.jupyter.widget-view+json"
WIDGET_FIGURES = "application/vnd.determinism-workbench.figures+json"
"""The figures that one of our widgets opened with, for readers who have no kernel."""

_STATE = "application/vnd.jupyter.widget-state+json"
_PROGRESS_BAR = re.compile(r"\[\d\d:\d\d|\d+%\|")


def replace_widgets(document: NotebookNode) -> None:
    """Put in each widget's place what can be shown without a kernel."""
    models = document.metadata.pop("widgets", {}).get(_STATE, {}).get("state", {})
    for cell in document.cells:
        if cell.cell_type == "code":
            cell.outputs = [still for output in cell.outputs for still in _stills(output, models)]


def _stills(output: NotebookNode, models: dict[str, Any]) -> Iterator[NotebookNode]:
    data = output.get("data", {})
    if data == theme.DARK_THEME_OUTPUT:
        return
    view, figures = data.pop(WIDGET, None), data.pop(WIDGET_FIGURES, None)
    text = data.get("text/plain", "")
    if view is None or set(data) - {"text/plain"}:
        yield output
    elif figure := _plotly_figure(models.get(view.get("model_id"), {})):
        figures = [figure]
    elif figures is None and not _PROGRESS_BAR.search(text):
        yield nbformat.v4.new_output("display_data", {"text/html": report.fragment(Text(_left_out(text)))})
    for figure in figures or []:
        yield nbformat.v4.new_output("display_data", {PLOTLY: figure})


def _left_out(text: str) -> str:
    if not text or text.startswith("FigureWidget"):  # plotly gives its widget no text
        return (
            "A live widget is left out here, since the notebook does not hold its state. "
            "For a `FigureWidget`, export with `execute=True` or `--execute`, or display `go.Figure(widget)`."
        )
    name = re.split(r"[(\n]", text)[0][:60]
    return f"The widget `{name}` is left out here, since it needs a running kernel."


def _plotly_figure(model: dict[str, Any]) -> dict[str, Any] | None:
    """Of a `FigureWidget`, as it was displayed."""
    if "_widget_data" not in model.get("state", {}):
        return None
    state = copy.deepcopy({key: model["state"].get(key, {}) for key in ("_widget_data", "_widget_layout")})
    for buffer in model.get("buffers", []):
        if buffer["path"][0] in state:
            array = state
            for key in buffer["path"][:-1]:
                array = array[key]
            array.pop("shape", None)
            array["bdata"] = buffer["data"]
    return {"data": state["_widget_data"], "layout": state["_widget_layout"]}
