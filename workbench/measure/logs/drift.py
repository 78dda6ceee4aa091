"""How the logs of several runs diverge, step by step."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from workbench.core.result import Result
from workbench.core.tolerance import Tolerance
from workbench.formats.logs import columns

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

IN_BOTH = pl.col("a").is_not_null() & pl.col("b").is_not_null()
_WIDEST_STEP = 20_000


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Drift(Result):
    """What `compare_logs` returns."""

    kind: ClassVar[str] = "drift"

    labels: list[str]
    """Of the logs. The others are compared with the first, and `run` is an index into these."""
    table: pl.DataFrame
    """A row for each `run`, `step` and `column`, in the order of the first log. `a` is what that log printed, in its
    `line`, and `b` what the run's did; either is null where a log lacks the value. Then `equal`, both as numbers in
    `a_value` and `b_value`, their `absolute` gap, and that `relative` to the larger. `counter` names the step.
    Where `has_step` is false, the step is the one before the line. A `doubtful` value may be a timing or a result.
    If the steps start again in each epoch, there is an `epoch` too."""
    ignored_columns: list[str] = field(default_factory=list)
    ignored_lines: list[str] = field(default_factory=list)
    """Only in a saved result that left the lines without a step out of its table."""
    differing_lines: int = 0
    """How many of the lines without a step differ in more than timings."""
    cut: list[str] = field(default_factory=list)
    """The logs that break off inside a line, their JSON or their archive."""
    notes: list[str] = field(default_factory=list)
    inconclusive: str | None = None
    """Why there is no answer, if only doubtful values differ. `equal` is then False."""

    @property
    def equal(self) -> bool:
        """Whether the logs have the same steps and lines, and the same printed results."""
        return self._differing.is_empty() and not self.cut

    @property
    def ignored(self) -> list[str]:
        """The columns and the kinds of line that were set aside."""
        return self.ignored_columns + self.ignored_lines

    @property
    def first_step(self) -> Any:
        """Where the results first differ, as the log numbers it; or else where one is first missing.

        None if nowhere, or if no step precedes that line.
        """
        return self._first.get("step")

    @property
    def first_line(self) -> int | None:
        """The number of that line in the first log, or in the only log that has it."""
        return self._first.get("line")

    @property
    def first_columns(self) -> list[str]:
        """The columns that differ at `first_step`."""
        if not (first := self._first):
            return []
        # The same step may come again later, so only the stretch of rows that holds the first difference counts.
        stretch = pl.struct("run", "counter", "step", pl.col("line") * pl.col("step").is_null()).rle_id()
        near = self._rows.slice(max(first["place"] - _WIDEST_STEP, 0), 2 * _WIDEST_STEP).with_columns(stretch=stretch)
        rows = near.filter((pl.col("place") == first["place"]).any().over("stretch"), ~pl.col("equal"))
        names = rows.filter(self._weight <= first["weight"])["column"].unique(maintain_order=True).to_list()
        return [name for name in names if not columns.matches(name, [columns.TEXT])] or names

    @cached_property
    def growth(self) -> pl.DataFrame:
        """A row for each column that differs, earliest first: how many values do, and its first, widest and last
        relative gap, each with its step."""
        gap, step = pl.col("relative").fill_nan(None), pl.col("step")
        rows = self._differing.select("line", "column", "step", "relative", both=IN_BOTH).filter("both")
        if not rows["line"].is_sorted():
            rows = rows.sort("line", maintain_order=True)
        return rows.group_by("column", maintain_order=True).agg(
            differing=pl.len().cast(pl.Int64),
            first_step=step.first(),
            first_gap=gap.first(),
            widest_step=step.filter(gap.fill_null(-1) == gap.fill_null(-1).max()).last(),
            widest_gap=gap.max(),
            last_step=step.last(),
            last_gap=gap.last(),
        )

    @property
    def summary(self) -> str:
        from workbench.measure.logs.wording import summary

        return summary(self)

    def within(self, rtol: float = 0.0, atol: float = 0.0) -> bool:
        """Whether all printed values are as close as `Diff.within` asks. Missing values and words are not excused."""
        return self._beyond(Tolerance(rtol, atol)).is_empty() and not self.cut

    def plot(self, column: str | None = None) -> Figure:
        """The relative gap by step, on a log axis: of up to eight columns for two runs, and of each run for more."""
        return self._view("plot", column)

    def _beyond(self, tolerance: Tolerance) -> pl.DataFrame:
        """The rows that are not within it, with their `magnitude`, `gap` and `excess`."""
        rows = self._differing
        a, b = rows["a_value"].to_numpy(), rows["b_value"].to_numpy()
        # Numbers that differ by less than float64 can show are not equal, so they count as one step of it.
        gaps = rows["absolute"].to_numpy().clip(np.spacing(abs(a)) * ((a == b) & (a != 0)))
        magnitudes = abs(a).clip(max=abs(b))
        added = {"magnitude": magnitudes, "gap": gaps, "excess": tolerance.excess(magnitudes, gaps)}
        return rows.with_columns(pl.Series(name, values) for name, values in added.items()).filter(pl.col("excess") > 0)

    @cached_property
    def _rows(self) -> pl.DataFrame:
        """The table, with the `place` of each row. A saved one may lack the last columns."""
        defaults = {"has_step": pl.col("step").is_not_null(), "doubtful": pl.lit(False), "epoch": pl.lit(None)}
        lacking = {name: value for name, value in defaults.items() if name not in self.table.columns}
        return self.table.with_columns(**lacking).with_row_index("place")

    @cached_property
    def _differing(self) -> pl.DataFrame:
        return self._rows.filter(~pl.col("equal"))

    @cached_property
    def _weight(self) -> pl.Expr:
        """Lowest for what tells best where the runs diverge. A setting or a missing line must not hide that."""
        first_run = self.table.select("run", "column", "step").filter(pl.col("run") == pl.col("run").min())
        steps = first_run.group_by("column").agg(is_series=pl.col("step").min() < pl.col("step").max())
        is_in_a_series = pl.col("column").is_in(steps.filter("is_series")["column"].to_list())
        return (
            pl.when("doubtful").then(3)
            .when(~IN_BOTH).then(2)
            .when(pl.col("has_step") | (is_in_a_series & pl.col("a_value").is_not_null())).then(0)
            .otherwise(1 if self.table["step"].count() else 2)
        )  # fmt: skip

    @cached_property
    def _first(self) -> dict[str, Any]:
        if self._differing.is_empty():
            return {}
        rows = self._differing.with_columns(weight=self._weight).filter(pl.col("weight") == pl.col("weight").min())
        firsts = rows.filter(pl.col("run").is_first_distinct())
        if firsts["counter"].n_unique() == 1 and rows["column"].str.ends_with("]").any():  # ranks print in any order
            firsts = rows.filter(pl.struct("run", "column").is_first_distinct()).sort("step", nulls_last=True)
            firsts = firsts.filter(pl.col("step").eq_missing(pl.col("step").first()))
        row = firsts.sort("line", maintain_order=True).row(0, named=True)
        return row | {"step": plain_step(row["step"])}


def plain_step(step: float | None) -> float | None:
    return int(step) if isinstance(step, float) and step.is_integer() else step
