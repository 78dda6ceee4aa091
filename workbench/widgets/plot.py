"""A plotly figure as a widget.

Plotly's own FigureWidget sends 5 MB of script with every figure, queues each edit in the browser, forgets the
edits on a page reload, and like any anywidget stays blank if the page is busy for two seconds as it starts.
Here the script travels once (assets.py), and each update is the whole figure, in a plain HTML widget.
"""

from __future__ import annotations

import ipywidgets as w
from markupsafe import Markup
from plotly.graph_objects import Figure


class LivePlot(w.HTML):
    def __init__(self) -> None:
        super().__init__()
        self.add_class("wb-plot")

    def draw(self, figure: Figure) -> None:
        self.layout.min_height = f"{figure.layout.height or 400}px"
        self.value = Markup('<wb-figure data-figure="{}"></wb-figure>').format(figure.to_json())
