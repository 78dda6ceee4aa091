"""The base of the panels that show one side of a result."""

from __future__ import annotations

import threading
from typing import Any, ClassVar

import ipywidgets as w
from plotly.graph_objects import Figure

from workbench.core.errors import WorkbenchError
from workbench.core.folds.statistics import LeafStatistics
from workbench.core.result import Result
from workbench.measure.comparing.diff import Diff
from workbench.measure.study import Study
from workbench.views.chart import Chart, draw
from workbench.views.diff import chosen_leaf
from workbench.widgets.base import Composite, row, set_options, set_visible
from workbench.widgets.plot import LivePlot
from workbench.widgets.shared_axes import with_shared_axes

_PLOT_HEIGHT = 250


class Panel(Composite):
    """Shows one side of a result. `show` puts another result in its place."""

    accepts: ClassVar[tuple[type[Result], ...]] = (Study,)

    def __init__(self, *children: w.Widget) -> None:
        super().__init__(*children, css="wb-panel")
        self.result: Any = None
        self._lock = threading.RLock()  # the worker shows results while the kernel's thread takes clicks
        self._drawing = False

    def show(self, result: Any) -> None:
        if not isinstance(result, self.accepts):
            kinds = " or a ".join(kind.__name__ for kind in self.accepts)
            raise WorkbenchError(f"{type(self).__name__} cannot show a {type(result).__name__}: give it a {kinds}.")
        with self._lock:
            self.result = result
            self._redraw()

    def _redraw(self, _change: object = None) -> None:
        with self._lock:
            if self._drawing or self.result is None:  # drawing sets controls, and they call back
                return
            self._drawing = True
            try:
                self._draw()
            finally:
                self._drawing = False

    def _draw(self) -> None:
        raise NotImplementedError


class ChartPanel(Panel):
    """A grid of charts, with a choice of output where the result has several."""

    per_output: ClassVar[bool] = True
    _shared_lock: ClassVar[threading.RLock] = threading.RLock()  # a panel draws its peer too

    def __init__(self, result: Any = None) -> None:
        self.output = w.Dropdown(description="output").add_class("wb-wide")
        self.output.observe(self._redraw, "value")
        self.figures: list[Figure] = []
        self._plots = [LivePlot()]
        self._grid = row(css="wb-plots")
        super().__init__(self.output, self._grid)
        self._lock = self._shared_lock
        self._peer: ChartPanel | None = None
        set_visible(self.output, False)
        if result is not None:
            self.show(result)

    def share_axes(self, peer: ChartPanel | None) -> None:
        with self._lock:
            self._peer = peer
            if peer is None:
                self._redraw()

    def forget(self) -> None:
        """Drop the result, which is no longer on show, so that the peer's axes are its own again."""
        with self._lock:
            had_one, self.result = self.result is not None, None
            if had_one and self._peer is not None:
                self._peer._redraw()

    def _charts(self) -> list[Chart]:
        raise NotImplementedError

    @property
    def _beside(self) -> ChartPanel | None:
        return self._peer if self._peer is not None and self._peer.result is not None else None

    def _figures(self) -> list[Figure]:
        charts = self._charts()
        for at, other in enumerate(self._beside._charts()[: len(charts)] if self._beside else []):
            charts[at] = with_shared_axes(charts[at], other)
        return [draw(self.result.provenance, chart, height=_PLOT_HEIGHT) for chart in charts]

    def _leaf(self) -> LeafStatistics:
        return chosen_leaf(self.result, self.output.value or None)

    def _draw(self) -> None:
        if self.per_output:
            self._offer_outputs(self.result)
        self.figures = self._figures()
        self._plots += [LivePlot() for _ in self.figures[len(self._plots) :]]
        for plot, figure in zip(self._plots, self.figures, strict=False):
            plot.draw(figure)
        self._grid.children = self._plots[: len(self.figures)]
        if self._beside:
            self._beside._redraw()

    def _offer_outputs(self, result: Study | Diff) -> None:
        named = [(leaf.name, leaf.name) for leaf in result.outputs]
        set_options(self.output, [("the one that changed most", ""), *named], "")
        set_visible(self.output, len(named) > 1)

    def _parts(self) -> list[w.Widget]:
        return [*self.children, *self._plots]

    def _still(self) -> tuple[str, list[Figure]]:
        charts = self._charts() if self.result is not None else []
        if not charts:
            return "", self.figures
        pairs = [charts[start : start + 2] for start in range(0, len(charts), 2)]
        return "", [draw(self.result.provenance, *pair) for pair in pairs]
