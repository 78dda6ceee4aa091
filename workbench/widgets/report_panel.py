"""The evidence of any result, as its report has it."""

from __future__ import annotations

import itertools

import ipywidgets as w
from markupsafe import Markup
from plotly.graph_objects import Figure

from workbench.core.result import Result
from workbench.views.page import Plot, Text, page_of
from workbench.views.report import fragment
from workbench.widgets.panel import Panel
from workbench.widgets.plot import LivePlot


class ReportPanel(Panel):
    accepts = (Result,)

    def __init__(self) -> None:
        super().__init__()
        # Text and plots take turns. They are reused, so that a live result does not flicker.
        self._texts: list[w.HTML] = []
        self._plots: list[LivePlot] = []
        self.figures: list[Figure] = []

    def _draw(self) -> None:
        texts, self.figures = [""], []
        for section in page_of(self.result).all_sections():
            texts[-1] += str(Markup("<h4>{}</h4>").format(section.title))
            for block in section.blocks:
                if isinstance(block, Plot):
                    self.figures.append(block.draw())
                    texts.append(fragment(Text(block.caption)) if block.caption else "")
                else:
                    texts[-1] += fragment(block)
        self._texts += [w.HTML() for _ in texts[len(self._texts) :]]
        self._plots += [LivePlot() for _ in self.figures[len(self._plots) :]]
        for widget, text in zip(self._texts, texts, strict=False):
            widget.value = text
        for plot, figure in zip(self._plots, self.figures, strict=False):
            plot.draw(figure)
        in_turns = [part for pair in itertools.zip_longest(self._texts, self._plots) for part in pair]
        self.children = in_turns[: len(texts) + len(self.figures)]

    def _parts(self) -> list[w.Widget]:
        return [*self._texts, *self._plots]
