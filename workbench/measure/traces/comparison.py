"""The result of `compare_traces`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import polars as pl

from workbench.core.errors import require_integer
from workbench.core.phrases import counted, listed
from workbench.core.result import Result
from workbench.formats.traces import simulator
from workbench.measure.traces import alignment, differences
from workbench.measure.traces.streams import ASPECTS
from workbench.measure.wording import identical_in

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Verdict = Literal["identical", "reordered", "different-work"]

_SHOWN = ("name", "blocks", "threads", "instructions", "cycles", "stream")
_SIGNS = {
    "accumulating-counters": "per-kernel counters accumulate",
    "shared-block": "kernels share a block of statistics",
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TraceComparison(Result):
    """How the launches of several runs differ from those of run 0, the reference. See docs/traces.md.

    Where a method takes `run`, it defaults to the first run that has the comparison's verdict.
    """

    kind: ClassVar[str] = "trace_comparison"

    tolerance: float
    """The share by which two instruction counts could differ and still match."""
    table: pl.DataFrame
    """A row per run: its verdict, its order's number, its count of each mark, and which aspects changed."""
    launches: pl.DataFrame
    """Every run's launches, with `run` and `position`."""
    marks: pl.DataFrame
    """The launches that are not the same: `run`, `status`, `reference_position` and `position`."""
    opcodes: pl.DataFrame
    counters: pl.DataFrame
    signs: pl.DataFrame
    """In a simulator's logs, the `run` and `position` of each "accumulating-counters" and "shared-block"."""
    caveats: list[str]
    """The verdict covers the launches present. These sentences say what the traces cannot decide."""
    whole_graphs: int = 0
    """How many launches, in all runs, are CUDA graphs whose kernels were not recorded."""

    @property
    def runs(self) -> int:
        return self.table.height

    @property
    def verdict(self) -> Verdict:
        """ "different-work" if a launch is changed, missing or extra; else "reordered" if one started elsewhere."""
        changes = self.changes
        return "different-work" if changes["work"] else "reordered" if changes["start_order"] else "identical"

    @property
    def first_divergence(self) -> int | None:
        """The first position, from 0, at which some run has another launch than run 0."""
        return self.table.select(pl.col("first_divergence").min()).item()

    @property
    def distinct_orders(self) -> int:
        """How many different sequences of launches there are, by start."""
        return self.table["order"].n_unique()

    @property
    def distinct_finishing_orders(self) -> int | None:
        """The same by end; None where the traces have no times."""
        return self.table["finish_order"].drop_nulls().n_unique() or None

    @property
    def orders(self) -> pl.DataFrame:
        """A row per distinct order, the commonest first: its number, its `count` and its `runs`."""
        orders = self.table.group_by("order").agg(count=pl.len(), runs=pl.col("run"))
        return orders.sort("count", "order", descending=[True, False])

    @property
    def changes(self) -> dict[str, bool | None]:
        """Whether each aspect changed in some run; None where the traces cannot tell."""
        return {aspect: self.table[f"{aspect}_changed"].any(ignore_nulls=False) for aspect in ASPECTS}

    @property
    def alignment(self) -> pl.DataFrame:
        """`align()`: the first run that has the verdict, beside run 0."""
        return self.align()

    def align(self, run: int | None = None) -> pl.DataFrame:
        """A row per launch or pair of launches, whose `status` is same, moved, changed, missing or extra."""
        run = self.pick_run(run)
        lengths = self.table["launches"]
        rows = alignment.whole_table(self.marks.filter(run=run), lengths[0], lengths[run])
        reference = self.launches.filter(run=0).select(pl.col(_SHOWN).gather(rows["reference_position"]))
        own = self.launches.filter(run=run).select(pl.col(_SHOWN).gather(rows["position"]))
        return rows.with_columns(
            own["name"].fill_null(reference["name"]),
            *(side for column in _SHOWN[1:] for side in (reference[column].alias(f"reference_{column}"), own[column])),
        )

    def opcode_differences(self, run: int | None = None) -> pl.DataFrame:
        """For paired launches, each opcode whose count is not that of run 0."""
        run = self.pick_run(run)
        return differences.of_opcodes(self.opcodes.filter(run=0), self.opcodes.filter(run=run), self.align(run))

    def counter_differences(self, run: int | None = None) -> pl.DataFrame:
        """For paired launches, each counter whose value is not exactly that of run 0."""
        run = self.pick_run(run)
        return differences.of_counters(self.counters.filter(run=0), self.counters.filter(run=run), self.align(run))

    def pick_run(self, run: int | None = None) -> int:
        """The run that the other methods mean by `run`."""
        if run is not None:
            return require_integer("run", run, 0, self.runs - 1)
        others = self.table[1:].filter(verdict=self.verdict)
        finishing_otherwise = others.filter("finishing_order_changed")["run"]
        return (finishing_otherwise if self.verdict == "identical" and len(finishing_otherwise) else others["run"])[0]

    @property
    def summary(self) -> str:
        if self.launches.is_empty():
            return f"No kernel was launched in any of {self.runs:,} runs."
        changed = [words for aspect, words in ASPECTS.items() if self.changes[aspect]]
        if self.verdict == "identical":
            runs = identical_in(self.runs) if self.runs > 2 else "identical in both runs"
            launches = counted(self.table["launches"][0], "launch")
            compared_counters = not self.tolerance and (self.table["format"] == simulator.FORMAT).all()
            subject = (
                f"The order and counters of {launches} were"
                if compared_counters
                else f"The start order of {launches} was"
            )
            text = f"{subject} {runs}"
        else:
            lead = "Different work" if self.verdict == "different-work" else "Reordered"
            text = f"{lead} from position {self.first_divergence:,}"
            if self.runs > 2:
                noun = "orders" if self.verdict == "reordered" else "distinct sequences"
                text += f": {self.distinct_orders:,} {noun} in {self.runs:,} runs"
            else:
                marks = self.marks.group_by("status").len().sort("status")
                text += ": " + listed([f"{counted(count, 'launch')} {status}" for status, count in marks.rows()])
            changed = [words for words in changed if words not in (ASPECTS["work"], ASPECTS["start_order"])]
        if changed:
            text += f"; {listed(changed)} changed"
        if self.whole_graphs:
            text += "; the kernels inside CUDA graphs were not recorded, and so not compared"
        for sign, words in _SIGNS.items():
            if runs_with_sign := self.signs.filter(sign=sign)["run"].n_unique():
                text += f"; {words} in {counted(runs_with_sign, 'run')}"
        return text + "."

    def plot_orders(self) -> Figure:
        """How often each order occurred."""
        return self._view("plot_orders")

    def plot_positions(self) -> Figure:
        """Kernel against position, over all runs."""
        return self._view("plot_positions")

    def plot_alignment(self, run: int | None = None, *, start: int | None = None) -> Figure:
        """Run 0 and `run` side by side, from position `start`: by default, just before they diverge."""
        return self._view("plot_alignment", run, start)

    def plot_timeline(self, run: int | None = None) -> Figure:
        """When the launches of run 0 and `run` ran, with a lane for each stream."""
        return self._view("plot_timeline", run)

    def plot_opcodes(self, run: int | None = None) -> Figure:
        """The opcodes whose counts differ most from run 0."""
        return self._view("plot_opcodes", run)

    def plot_counters(self, run: int | None = None, *, counter: str | None = None) -> Figure:
        """One counter against position, for run 0 and `run`: by default, the first that differs."""
        return self._view("plot_counters", run, counter)
