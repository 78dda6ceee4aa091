"""One result in the workbench: its verdict, and below it a tab for each panel."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets as w
import numpy as np
import traitlets
from plotly.graph_objects import Figure

from workbench.core.result import Result
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep
from workbench.views import report
from workbench.views.live import with_whole_fixes
from workbench.views.page import Code, page_of
from workbench.views.sweep import setting_labels
from workbench.widgets.base import Composite, set_visible
from workbench.widgets.elements import ElementsPanel
from workbench.widgets.panel import ChartPanel, Panel
from workbench.widgets.panels import BitsPanel, OrderPanel, OverviewPanel, RunsPanel, UlpPanel
from workbench.widgets.plot import LivePlot
from workbench.widgets.report_panel import ReportPanel

_EMPTY = '<p class="wb-empty">No result yet. Press {}.</p>'
_LARGE_OUTPUT = 1 << 22
"""Two outputs of more elements than this are compared only when their tab is opened."""


class ResultView(Composite):
    def __init__(self, code_of: Callable[[Result], str], *, order_advice: str, first_button: str) -> None:
        self._code_of, self._empty = code_of, _EMPTY.format(first_button)
        self.result: Result | None = None
        self.card = w.HTML()
        self.setting = w.Dropdown(description="setting in the panels below").add_class("wb-wide")
        self._sweep_plot = LivePlot()
        self._settings = w.VBox([self._sweep_plot, self.setting])
        self._elements, self._report = ElementsPanel(), ReportPanel()
        order = OrderPanel()
        order.advice = order_advice
        self.panels: dict[str, Panel] = {
            "Overview": OverviewPanel(),
            "Bits": BitsPanel(),
            "Side by side": self._elements,
            "ULP": UlpPanel(),
            "Runs": RunsPanel(),
            "Order": order,
        }
        self.tabs = w.Tab(list(self.panels.values()), titles=list(self.panels))
        self._code = w.HTML().add_class("wb-code")
        self._live = False
        self._link: traitlets.link | None = None
        self._chart_panels = [panel for panel in self.panels.values() if isinstance(panel, ChartPanel)]
        self._pairs: list[tuple[ChartPanel, ChartPanel]] = []
        self._lock = threading.RLock()
        super().__init__(self.card, self._code, w.VBox([self._report, self._settings, self.tabs]), css="wb-result")
        self.tabs.observe(self._draw_panels, "selected_index")
        self.setting.observe(self._draw_panels, "value")
        self.show(None)

    def show(self, result: Result | None, *, live: bool = False) -> None:
        """A `live` result will soon be replaced, so only the open tab is drawn."""
        with self._lock:
            self.result, self._live = result, live
            self.card.value = self._empty if result is None else report.card(page_of(with_whole_fixes(result)))
            code = "" if result is None else self._code_of(result)
            self._code.value = report.fragment(Code(code)) if code else ""
            has_report = result is not None and not isinstance(result, Study | Sweep)
            if has_report:
                self._report.show(result)
            if isinstance(result, Sweep) and not live:
                self._offer_settings(result)
            set_visible(self._report, has_report)
            set_visible(self._settings, isinstance(result, Sweep) and not live)
            set_visible(self.tabs, isinstance(result, Study | Sweep))
            self._draw_panels()

    def fade(self, is_outdated: bool) -> None:
        """A verdict must not seem to be that of controls that were edited after it."""
        (self.card.add_class if is_outdated else self.card.remove_class)("wb-outdated")

    def follow(self, other: ResultView) -> None:
        """Keep the same tab open as `other` does, and share its axes, until this view closes."""
        self._link = traitlets.link((other.tabs, "selected_index"), (self.tabs, "selected_index"))
        self._pairs = list(zip(self._chart_panels, other._chart_panels, strict=True))
        for mine, theirs in self._pairs:
            mine.share_axes(theirs)
            theirs.share_axes(mine)

    def close(self) -> None:
        if self._link is not None:
            self._link.unlink()
            self._link = None
        while self._pairs:
            for panel in self._pairs.pop():
                panel.share_axes(None)
        super().close()

    def _offer_settings(self, sweep: Sweep) -> None:
        """The panels start on the setting that varied most."""
        self._sweep_plot.draw(sweep.plot())
        self.setting.options = [(label, at) for at, label in enumerate(setting_labels(sweep))]
        self.setting.value = int(np.argmax([study.distinct for study in sweep.studies]))

    def _study(self) -> Study | None:
        if isinstance(self.result, Sweep):
            return self.result.studies[-1 if self._live else self.setting.value or 0]
        return self.result if isinstance(self.result, Study) else None

    def _draw_panels(self, _change: Any = None) -> None:
        with self._lock:
            if (study := self._study()) is None:
                for chart_panel in self._chart_panels:
                    chart_panel.forget()
                return
            is_large = sum(leaf.size for leaf in study.outputs) > _LARGE_OUTPUT
            for place, panel in enumerate(self.panels.values()):
                is_open = place == self.tabs.selected_index
                if panel.result is study:
                    continue
                if panel is self._elements and (self._live or (is_large and not is_open)):
                    self._elements.say("The runs can be compared once they end." if self._live else "Comparing…")
                elif is_open or not self._live:
                    panel.show(study)

    def _still(self) -> tuple[str, list[Figure]]:
        if self.result is None:
            return "", []
        figures = self.panels["Overview"]._still()[1] if self._study() else self._report.figures[:1]
        return report.card(page_of(self.result)), figures
