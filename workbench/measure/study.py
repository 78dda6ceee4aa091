"""The result of repeating a computation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from workbench.core.errors import WorkbenchError, brief, require_integer
from workbench.core.folds.statistics import LeafStatistics
from workbench.core.leaf import Leaf, not_compared
from workbench.core.phrases import counted, listed
from workbench.core.result import Result
from workbench.core.tolerance import Tolerance
from workbench.core.values.outputs import values_of
from workbench.measure import rates, wording
from workbench.measure.accuracy import Accuracy
from workbench.measure.comparing.diff import Diff
from workbench.measure.comparing.gaps import QUICK_ELEMENTS, Gaps
from workbench.measure.orders import ArrivalOrder
from workbench.measure.workers import Worker, differs_between, finding, varies_within, worker_table

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Study(Result):
    """What `repeat` and a catalogue algorithm's `run` return."""

    kind: ClassVar[str] = "study"

    title: str
    code: str
    """A line of Python that repeats the study."""
    parameters: dict[str, Any]
    planned_runs: int
    table: pl.DataFrame
    """A row per run, against run 0: `run`, `digest`, `result` (distinct results, numbered as they appear),
    `differing`, `max_ulp`, `nan_mismatches`, `first_path` and `first_index` (of the first differing element),
    `structure_change` and `seconds`; with an executor, `worker` too."""
    outputs: list[LeafStatistics]
    """The statistics of each array, scalar or string in the first run's output."""
    kept: dict[int, list[Leaf]]
    lowest: list[Leaf] = field(default_factory=list)
    highest: list[Leaf] = field(default_factory=list)
    """Per-element extremes of the leaves that varied; empty while the study is still running."""
    accuracy: list[Accuracy] = field(default_factory=list)
    """Error against `reference=`, for each numeric leaf."""
    order: ArrivalOrder | None = None
    stopped: str | None = None
    """Why there are fewer runs than planned."""
    notes: list[str] = field(default_factory=list)
    inconclusive: str | None = None
    """Why the runs settle nothing: equal ones do not show it to be `reproducible`, or unequal ones that it varies."""
    workers: list[Worker] = field(default_factory=list)
    """Those of `executor=` that made a run, each with its device and versions."""
    gaps: Gaps | None = None
    """Between the whole `lowest` and `highest`, once `excerpt` has cut those."""
    differences: list[str] = field(default_factory=list)
    """For a program, those of its streams and files that differ."""
    verbatim_digest: str | None = None
    """For a program, the digest of run 0's named outputs, or else of its stdout, with their timings. Digests that were
    stored before programs were judged by all that they produce cover that."""

    @property
    def runs(self) -> int:
        return self.table.height

    @property
    def distinct(self) -> int:
        """The number of distinct bit patterns of the whole output."""
        return self.table["digest"].n_unique()

    @property
    def reproducible(self) -> bool:
        """Whether all runs gave the same bits. `excluded_rate` says how much that proves."""
        return self.distinct == 1 and not self.inconclusive

    @property
    def digest(self) -> str:
        """The digest of the first run's output."""
        return self.table["digest"][0]

    @property
    def differing_runs(self) -> int:
        return int((self.table["result"] != 0).sum())

    @property
    def excluded_rate(self) -> float | None:
        """The rate of differing runs that equal results exclude at 95% confidence; None if they differed."""
        return rates.excluded_rate(self.runs) if self.reproducible else None

    @property
    def max_ulp(self) -> int:
        """The widest spread of any element, maximum - minimum, NaNs left out."""
        return max(self._most("max_ulp"), *(leaf.spread.max_ulp for leaf in self.outputs))

    @property
    def varying_fraction(self) -> float:
        """The share of elements that ever changed. A leaf that changed shape or dtype counts as a whole."""
        return self._changed / self._elements if self._elements else float(self.distinct > 1)

    @property
    def nan_mismatches(self) -> int:
        """The number of elements that had a NaN mismatch with the first run."""
        return max(self._most("nan_mismatches"), sum(leaf.spread.nan_elements for leaf in self.outputs))

    @property
    def structure_changes(self) -> int:
        """The number of runs whose structure, dtypes or shapes were not those of the first."""
        return self.table["structure_change"].count()

    @property
    def kept_runs(self) -> list[int]:
        """The runs whose outputs are kept: one for each of the first few distinct results."""
        return sorted(self.kept)

    @property
    def worker_table(self) -> pl.DataFrame:
        """A row per worker: `worker`, `machine`, `device`, `gpu_id`, `runs`, `distinct`, `unlike_run_0`,
        and its commonest `digest`. Empty without an executor."""
        return worker_table(self.workers, self.table)

    @property
    def varies_within_workers(self) -> bool | None:
        """Whether some worker gave more than one result; None if none made two runs."""
        return varies_within(self.table)

    @property
    def differs_between_workers(self) -> bool | None:
        """Whether the result depends on the worker; None where the runs cannot tell."""
        return differs_between(self.table)

    @property
    def summary(self) -> str:
        if self.inconclusive and self.distinct > 1:
            sentence = (
                f"Inconclusive: {self.distinct:,} distinct results in {self.runs:,} runs, but {self.inconclusive}"
            )
        elif self.inconclusive:
            sentence = (
                f"Inconclusive: what was compared was equal in {counted(self.runs, 'run')}, but {self.inconclusive}"
            )
        elif self.reproducible:
            phrase = wording.identical_in(self.runs)
            sentence = phrase[0].upper() + phrase[1:]
            if self.workers:
                sentence += f", on {counted(len(self.workers), 'worker')}"
        else:
            findings = [f"Varies: {self.distinct:,} distinct results in {self.runs:,} runs"]
            if self.differences:
                findings[0] += f", in {listed(self.differences, 4)}"
            elif self.structure_changes:
                example = self.table["structure_change"].drop_nulls()[0]
                findings.append(f"the structure changed in {self.structure_changes:,} of them ({example})")
            if (changed := self._changed_in_place) and self._has_elements_to_count:
                findings.append(
                    wording.extent(changed, self._elements, self.max_ulp, self.nan_mismatches, self.outputs)
                )
            if self.workers:
                findings.append(finding(self.table))
            sentence = "; ".join(findings)
        if self.accuracy:
            sentence += f"; up to {max(leaf.max_ulp for leaf in self.accuracy):,} ULP from the reference"
            if nans := sum(leaf.nan_mismatches for leaf in self.accuracy):
                sentence += f", with {counted(nans, 'NaN mismatch')}"
        if self.stopped:
            sentence += f"; {self.stopped} after {self.runs:,} of {self.planned_runs:,} runs"
        is_quick = self.gaps or sum(leaf.size for leaf in self.lowest) <= QUICK_ELEMENTS
        between = " between runs" if self.accuracy else ""  # or it would be read as the error against the reference
        relative = wording.relative_error(self._gaps if is_quick else None, self.outputs, between)
        return f"{sentence}.{relative}{not_compared(self.kept.get(0, ()))}"

    def within(self, rtol: float = 0.0, atol: float = 0.0) -> bool:
        """Whether each element's minimum and maximum over all runs are as close as `Diff.within` asks.

        It never excuses a NaN mismatch, a change of text or structure, or an inconclusive study.
        """
        tolerance = Tolerance(rtol, atol)
        if self.distinct == 1 or self.inconclusive:
            return self.reproducible
        changed = [leaf for leaf in self.outputs if leaf.spread.changed]
        if self.structure_changes or self.nan_mismatches or any(leaf.dtype == "text" for leaf in changed):
            return False
        if self._gaps is not None:
            return self._gaps.within(tolerance)
        # Without the whole extremes, only the statistics and the kept excerpts can decide.
        if changed and all(leaf.spread.max_absolute * leaf.format.lanes**0.5 <= atol for leaf in changed):
            return True
        if not Gaps().plus(zip(self.lowest, self.highest, strict=True)).within(tolerance):
            return False
        raise WorkbenchError(
            f"This study lacks the minimum and maximum of some elements, so it cannot show {tolerance}. "
            "Let it end, or repeat it."
        )

    def output(self, run: int = 0) -> Any:
        """A kept run's output on the host: an array, or for a nested output a dict of them by path."""
        return values_of(self._leaves(run))

    def minimum(self) -> Any:
        """Each element's lowest value over all runs, NaNs left out, in the form of `output`."""
        return self._extreme(self.lowest)

    def maximum(self) -> Any:
        """Each element's highest value over all runs, NaNs left out, in the form of `output`."""
        return self._extreme(self.highest)

    def diff(self, a: int = 0, b: int | None = None) -> Diff:
        """Two kept runs, element by element. By default, the first and the first that differs from it."""
        if b is None:
            b = next((run for run in self.kept_runs if run), min(1, self.runs - 1))
        return Diff.between(self._leaves(a), self._leaves(b), self.provenance, (f"run {a}", f"run {b}"))

    def excerpt(self, elements: int) -> Study:
        """A small copy to save: all statistics, but only `elements` of each kept array, from its first change."""
        count = require_integer("elements", elements, 1)
        firsts = self.table.drop_nulls("first_path").unique("first_path", keep="first")
        starts = dict(firsts.select("first_path", "first_index").rows())

        def cut(leaf: Leaf) -> Leaf:
            start = min(starts.get(leaf.path, 0), leaf.start + leaf.size - count)
            return leaf.excerpt(start, count).on_host().copy()

        return dataclasses.replace(self._with_leaves(cut), gaps=self._gaps)

    def on_host(self) -> Study:
        """The same study, holding no device memory."""
        return self._with_leaves(Leaf.on_host)

    def plot_bits(self, output: str | None = None) -> Figure:
        """Flips per bit. `output` is a leaf's path; the default is the leaf that changed most."""
        return self._view("plot_bits", output)

    def plot_ulp(self, output: str | None = None) -> Figure:
        """Spread in ULPs, with absolute spread beside it."""
        return self._view("plot_ulp", output)

    def plot_positions(self, output: str | None = None) -> Figure:
        """Where in the output the changes lie."""
        return self._view("plot_positions", output)

    def plot_runs(self) -> Figure:
        """Distinct results and time per run."""
        return self._view("plot_runs")

    def plot_error(self, output: str | None = None) -> Figure:
        """Error against the reference, beside spread between runs."""
        if not self.accuracy:
            raise WorkbenchError("This study has no reference. Repeat it with reference=, the right answer.")
        return self._view("plot_error", output)

    def plot_order(self) -> Figure:
        """How often each arrival order came, and block or kernel against position."""
        if self.order is None:
            raise WorkbenchError(
                "This study recorded no order. Catalogue algorithms with kernels of our own do; "
                "for other code use workbench.capture and workbench.compare_traces."
            )
        return self._view("plot_order")

    @cached_property
    def _gaps(self) -> Gaps | None:
        if self.gaps or not self.lowest or any(leaf.is_excerpt for leaf in self.lowest):
            return self.gaps
        return Gaps().plus(zip(self.lowest, self.highest, strict=True))

    @property
    def _has_elements_to_count(self) -> bool:
        """Each of a program's texts is one element, and a count of those says nothing."""
        return not self.differences or any(leaf.spread.changed and leaf.dtype != "text" for leaf in self.outputs)

    @property
    def _elements(self) -> int:
        return sum(leaf.size for leaf in self.outputs)

    @property
    def _changed_in_place(self) -> int:
        return max(self._most("differing"), sum(leaf.spread.changed for leaf in self.outputs))

    @property
    def _changed(self) -> int:
        whole = sum(leaf.size - leaf.spread.changed for leaf in self.outputs if leaf.reshaped)
        return self._changed_in_place + whole

    def _most(self, column: str) -> int:
        """The largest figure of a single run: a floor for the totals, and all that a lost GPU leaves."""
        return int(self.table[column].to_numpy().max())

    def _leaves(self, run: int) -> list[Leaf]:
        digests = self.table["digest"]
        wanted = digests[require_integer("run", run, 0, self.runs - 1)]
        for kept_run, leaves in self.kept.items():
            if digests[kept_run] == wanted:
                return leaves
        raise WorkbenchError(
            f"The output of run {run} was not kept. Choose from {brief(self.kept_runs)}, "
            "or repeat with a larger keep=, in bytes."
        )

    def _extreme(self, leaves: list[Leaf]) -> Any:
        varied = {leaf.path: leaf for leaf in leaves}
        if any(leaf.spread.changed and leaf.path not in varied for leaf in self.outputs):
            raise WorkbenchError("A study has its minimum and maximum once it has ended. Wait for it, or stop it.")
        return values_of(varied.get(leaf.path, leaf) for leaf in self._leaves(0))

    def _with_leaves(self, change: Callable[[Leaf], Leaf]) -> Study:
        return dataclasses.replace(
            self,
            kept={run: [change(leaf) for leaf in leaves] for run, leaves in self.kept.items()},
            lowest=[change(leaf) for leaf in self.lowest],
            highest=[change(leaf) for leaf in self.highest],
        )
