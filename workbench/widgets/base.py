"""What our widgets share: closing with their parts, and a still picture for readers without a kernel."""

from __future__ import annotations

import json
from typing import Any

import ipywidgets as w
import traitlets
from IPython.display import display
from plotly.graph_objects import Figure

from workbench.views.notebook import WIDGET_FIGURES
from workbench.widgets.assets import Assets

# The still picture is an output of its own, above the widget. It is hidden while the widget lives, and otherwise
# takes the place of JupyterLab's "model not found".
_STILL_STYLE = """<style>
body:has(.wb-live) .wb-still, .jp-OutputArea-child:has(.wb-still):has(+ * .wb-live) { display: none; }
.jp-OutputArea-child:has(.wb-still):not(:has(+ * .wb-live)) .wb-still { display: block !important; }
.jp-OutputArea-child:has(.wb-still) + :has(.jupyter-widgets):not(:has(.wb-live)) { display: none; }
</style>"""
_STILL = '<div class="wb-still"><p><i>When this cell runs, a live widget stands here{}.</i></p>{}</div>'


def result_trait() -> Any:
    """An attribute that holds a result or None, and can be observed."""
    return traitlets.Instance("workbench.core.result.Result", allow_none=True)


class Composite(w.VBox):
    def __init__(self, *children: w.Widget, css: str) -> None:
        Assets.ensure_sent()
        super().__init__(children)
        self.add_class(css)

    def close(self) -> None:
        if self.comm is not None:
            super().close()
            for part in (*self._parts(), self.layout):
                close_tree(part)

    def _parts(self) -> list[w.Widget]:
        """Everything to close with this widget, whether on display or not."""
        return list(self.children)

    def _still(self) -> tuple[str, list[Figure]]:
        """HTML and figures that stand in for this widget on GitHub and in exports."""
        return "", []

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        html, figures = self._still()
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options) or {}
        bundle[WIDGET_FIGURES] = [json.loads(figure.to_json()) for figure in figures]
        return bundle | ({"text/html": html} if html else {})

    def _ipython_display_(self) -> None:
        bundle = self._repr_mimebundle_()
        html = bundle.pop("text/html", "")
        self.add_class("wb-live")
        still = _STILL_STYLE + _STILL.format(". It opened with this result" if html else "", html)
        display({"text/html": still, "text/plain": repr(self)}, raw=True)
        display(bundle, raw=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def close_tree(widget: w.Widget) -> None:
    """ipywidgets closes neither a box's children nor a widget's layout and style."""
    widget.close()
    parts = (*getattr(widget, "children", ()), getattr(widget, "layout", None), getattr(widget, "style", None))
    for part in parts:
        if isinstance(part, w.Widget):
            close_tree(part)


def row(*children: w.Widget, css: str = "wb-row") -> w.Box:
    return w.Box(children).add_class(css)


def button(label: str, tooltip: str, action: Any, **options: Any) -> w.Button:
    made = w.Button(description=label, tooltip=tooltip, **options)
    made.on_click(lambda _: action())
    return made


def set_visible(widget: w.DOMWidget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"


def set_options(dropdown: w.Dropdown, options: list[tuple[str, Any]], default: Any) -> None:
    """Replace a dropdown's options, keeping the choice if it is still there."""
    if tuple(options) != tuple(dropdown.options):
        chosen = dropdown.value
        dropdown.options = options
        dropdown.value = chosen if any(value == chosen for _, value in options) else default
