"""The panels of charts. Each works alone, as in `BitsPanel(study)`."""

from __future__ import annotations

from plotly.graph_objects import Figure

from workbench.measure.comparing.diff import Diff
from workbench.measure.study import Study
from workbench.measure.traces.comparison import TraceComparison
from workbench.views import bit_charts, order_charts, run_charts, spread_charts
from workbench.views.chart import Chart
from workbench.views.diff import positions_chart
from workbench.views.study import error_charts, ulp_chart
from workbench.widgets.panel import ChartPanel
from workbench.widgets.shared_axes import absolute_chart, times_chart


class OverviewPanel(ChartPanel):
    """The first chart of each of the other panels."""

    def _charts(self) -> list[Chart]:
        study, leaf = self.result, self._leaf()
        if study.order is not None:
            last = [order_charts.frequencies(study.order), order_charts.positions(study.order)]
        else:
            last = [
                run_charts.distinct(study),
                bit_charts.positions(leaf)
                if leaf.size > 1
                else times_chart(study, self._beside and self._beside.result),
            ]
        return last if leaf.format.kind == "text" else [bit_charts.flips(leaf), ulp_chart(study, leaf), *last]


class BitsPanel(ChartPanel):
    """Flips per bit, and where in the output the changes lie."""

    accepts = (Study, Diff)

    def _charts(self) -> list[Chart]:
        leaf = self._leaf()
        return [bit_charts.flips(leaf), positions_chart(self.result, leaf)]


class UlpPanel(ChartPanel):
    """Spread in ULPs and in absolute terms; below them, error against the reference if there is one."""

    accepts = (Study, Diff)

    def _charts(self) -> list[Chart]:
        result, leaf = self.result, self._leaf()
        if isinstance(result, Diff):
            return [spread_charts.ulp_by_element(leaf, "difference"), spread_charts.absolute(leaf, "difference")]
        return [
            ulp_chart(result, leaf),
            absolute_chart(leaf, self._beside and self._beside._leaf()),
            *error_charts(result, leaf),
        ]


class RunsPanel(ChartPanel):
    """Distinct results, and time per run."""

    per_output = False

    def _charts(self) -> list[Chart]:
        return [run_charts.distinct(self.result), times_chart(self.result, self._beside and self._beside.result)]


class OrderPanel(ChartPanel):
    """How often each order of arrival came, and each block or kernel against its position."""

    accepts = (Study, TraceComparison)
    per_output = False
    advice = "For a function of yours, wb.capture records the order of its kernels."
    """What to do about a result that holds no order."""

    def _figures(self) -> list[Figure]:
        if isinstance(self.result, TraceComparison):
            return [self.result.plot_orders(), self.result.plot_positions()]
        return super()._figures()

    def _charts(self) -> list[Chart]:
        if isinstance(self.result, TraceComparison):
            return []
        if (order := self.result.order) is None:
            return [Chart("Order of arrival", remark=f"This result holds no order. {self.advice}")]
        return [order_charts.frequencies(order), order_charts.positions(order)]
