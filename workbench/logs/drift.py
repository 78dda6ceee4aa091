"""How the logs of several runs part, step by step."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from workbench.core.phrases import counted, listed
from workbench.core.result import Result
from workbench.core.tolerance import Tolerance
from workbench.logs import columns

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_IN_BOTH = pl.col("a").is_not_null() & pl.col("b").is_not_null()


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Drift(Result):
    """What `compare_logs` returns."""

    kind: ClassVar[str] = "drift"

    labels: list[str]
    """Of the logs. The others are compared with the first, and `run` is an index into these."""
    table: pl.DataFrame
    """A row for each `run`, `step` and `column`, in the order of the first log. `a` is what that log printed, in its
    `line`, and `b` what the run's did; either is null where a log lacks the value. Then `equal`, both as numbers in
    `a_value` and `b_value`, their `absolute` gap, and that `relative` to the larger. `counter` names the step."""
    ignored_columns: list[str] = field(default_factory=list)
    ignored_lines: list[str] = field(default_factory=list)
    differing_lines: int = 0
    """How many of the lines without a step differ in more than timings."""
    cut: list[str] = field(default_factory=list)
    """The logs that break off inside a line, their JSON or their archive."""
    notes: list[str] = field(default_factory=list)

    @property
    def equal(self) -> bool:
        """Whether the logs have the same steps, and at each the same printed values."""
        return self._differing.is_empty() and not self.cut

    @property
    def ignored(self) -> list[str]:
        """The columns that were set aside, then the lines without a step that differ."""
        return self.ignored_columns + self.ignored_lines

    @property
    def first_step(self) -> Any:
        """Where a value first differs or is missing, as the log numbers it; None if nowhere, or if it has no steps."""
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
        is_first = (pl.col("line") == first["line"]) & pl.col("step").eq_missing(first["step"])
        rows = self.table.with_columns(stretch=stretch).filter(~pl.col("equal")).filter(is_first.any().over("stretch"))
        names = rows["column"].unique(maintain_order=True).to_list()
        return [
            name for name in names if name.lower().replace("_", " ") != first["counter"] and name != columns.TEXT
        ] or names

    @cached_property
    def growth(self) -> pl.DataFrame:
        """A row for each column that differs, earliest first: how many values do, and its first, widest and last
        relative gap, each with its step."""
        gap, step = pl.col("relative").fill_nan(None), pl.col("step")
        rows = self._differing.filter(_IN_BOTH).sort("line", maintain_order=True)
        return rows.group_by("column", maintain_order=True).agg(
            differing=pl.len().cast(pl.Int64),
            first_step=step.first(),
            first_gap=gap.first(),
            widest_step=step.sort_by(gap.fill_null(-1), maintain_order=True).last(),
            widest_gap=gap.max(),
            last_step=step.last(),
            last_gap=gap.last(),
        )

    @property
    def summary(self) -> str:
        lines = counted(self.differing_lines, "differing line") if self.differing_lines else "timings in lines"
        aside = [listed(self.ignored_columns, 8), f"{lines} without a step" * bool(self.ignored_lines)]
        cut = f" {listed(self.cut)} {'is' if len(self.cut) == 1 else 'are'} cut short or damaged." * bool(self.cut)
        return f"{self._finding}.{cut} Not compared: {'; '.join(filter(None, [*aside, 'unprinted digits']))}."

    def within(self, rtol: float = 0.0, atol: float = 0.0) -> bool:
        """Whether all printed values are as close as `Diff.within` asks. Missing values and words are not excused."""
        tolerance, rows = Tolerance(rtol, atol), self._differing
        a, b = rows["a_value"].to_numpy(), rows["b_value"].to_numpy()
        # Numbers that differ by less than float64 can show are not equal, so they count as one step of it.
        gaps = rows["absolute"].to_numpy().clip(np.spacing(abs(a)) * ((a == b) & (a != 0)))
        return not self.cut and tolerance.allows(abs(a).clip(max=abs(b)), gaps)

    def plot(self, column: str | None = None) -> Figure:
        """The relative gap by step, on a log axis: of each column for two runs, and of each run for more."""
        return self._view("plot", column)

    @cached_property
    def _differing(self) -> pl.DataFrame:
        return self.table.filter(~pl.col("equal"))

    @cached_property
    def _first(self) -> dict[str, Any]:
        firsts = self._differing.unique("run", keep="first", maintain_order=True).sort("line", maintain_order=True)
        if firsts.is_empty():
            return {}
        row = firsts.row(0, named=True)
        return row | {"step": _number(row["step"])}

    @property
    def _finding(self) -> str:
        if not (first := self._first):
            rows = self.table.filter(pl.col("run") == 1)
            names, steps = rows["column"].unique(maintain_order=True), rows["step"].drop_nulls().n_unique()
            extent = f"{counted(steps, 'step')}" if steps > 1 else counted(rows["line"].n_unique(), "line")
            lead = "Different: the logs agree only as far as they go," if self.cut else "Equal as printed"
            return f"{lead} in {extent} of {len(self.labels):,} logs: {listed(names.to_list())}"
        where = f"line {first['line']:,}" if first["step"] is None else f"{first['counter']} {first['step']:,}"
        run = pl.col("run") == first["run"]
        if self.table.filter(run, pl.col("step") == pl.lit(first["step"]), column=first["column"]).height > 1:
            where += f" (line {first['line']:,})"
        if first["a"] is None or first["b"] is None:
            side = "a" if first["a"] is None else "b"
            label = self.labels[0 if side == "a" else first["run"]]
            if self.table.filter(run, ~pl.col("equal"))[side].is_null().all():
                rows = self.table.filter(run)
                is_absent = rows.filter(pl.col("line") == first["line"])[side].is_null().all()
                has_ended = is_absent and rows[side].is_null().is_sorted()
                return f"Different: {label} {'ends before' if has_ended else 'lacks values, first at'} {where}" + (
                    "; the values that both have are equal"
                )
            return f"Different from {where}, where {label} lacks {listed(self.first_columns)}"
        among = f" ({self.labels[first['run']]})" if len(self.labels) > 2 else ""
        sentence = f"Different from {where}{among}, in {listed(self.first_columns)}"
        row = self.growth.filter(pl.col("column") == first["column"]).row(0, named=True)
        if row["first_gap"] and row["widest_gap"] > row["first_gap"] and row["widest_step"] is not None:
            of = f" in {first['column']}" * (len(self.first_columns) > 1)
            sentence += (
                f"; the relative gap{of} grows from {row['first_gap']:.1e} to {row['widest_gap']:.1e} "
                f"at {first['counter']} {_number(row['widest_step']):,}"
            )
        else:
            sentence += f": {first['a'][:60] or 'nothing'} against {first['b'][:60] or 'nothing'}"
        missing = self._differing.filter(~_IN_BOTH).height
        return sentence + f"; {counted(missing, 'value')} in only one of two logs" * bool(missing)


def _number(step: float | None) -> float | None:
    return int(step) if isinstance(step, float) and step.is_integer() else step
