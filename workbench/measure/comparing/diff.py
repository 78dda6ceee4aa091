"""The bitwise difference between two outputs."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import polars as pl

from workbench.core.arrays import to_host
from workbench.core.bits import Format
from workbench.core.errors import WorkbenchError, require_integer
from workbench.core.folds.statistics import LeafStatistics
from workbench.core.folds.tally import Tally, require_same_structure
from workbench.core.leaf import Leaf, element_name, not_compared
from workbench.core.phrases import counted, listed
from workbench.core.provenance import Provenance
from workbench.core.result import Result
from workbench.core.tolerance import Tolerance
from workbench.measure import wording
from workbench.measure.comparing.gaps import QUICK_ELEMENTS, Gaps, widest_places
from workbench.measure.logs.drift import Drift

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_SEARCH_ELEMENTS = 1 << 20
_ELEMENT_SCHEMA: dict[str, Any] = {
    "element": pl.String,
    "index": pl.Int64,
    **dict.fromkeys(("a", "b", "a_hex", "b_hex"), pl.String),
    "equal": pl.Boolean,
    "ulp": pl.UInt64,
    "absolute": pl.Float64,
}
_TABLE_SCHEMA: dict[str, Any] = {
    "path": pl.String,
    **dict.fromkeys(("elements", "differing", "nan_mismatches"), pl.Int64),
    "max_ulp": pl.UInt64,
    **dict.fromkeys(("max_absolute", "relative_to_largest"), pl.Float64),
}


Verdict = Literal["equal", "within tolerance", "different", "inconclusive"]
ReadAs = Literal["checkpoint", "raw array", "settings", "log", "bytes"]


@dataclass(frozen=True)
class SettingChange:
    """A setting, path, date, timing or generator state that differs. It is None on a side that lacks it."""

    key: str
    a: str | None
    b: str | None


@dataclass(frozen=True)
class FileFinding:
    name: str
    read_as: ReadAs | None
    verdict: Verdict
    detail: str


@dataclass(frozen=True, eq=False)
class CutTensor:
    """What stands for the whole of a tensor that differs, and was too large to keep."""

    gaps: Gaps
    a: Leaf
    b: Leaf
    """The element with the first NaN mismatch, or else the widest gap."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Diff(Result):
    """What `compare` and `Study.diff` return."""

    kind: ClassVar[str] = "diff"

    differing: int
    """Elements whose bits differ."""
    max_ulp: int
    """The largest distance, NaN mismatches left out."""
    nan_mismatches: int
    first_path: str | None
    first_index: int | None
    """The flat index of the first differing element, in the leaf at `first_path`."""
    outputs: list[LeafStatistics]
    labels: tuple[str, str]
    a: list[Leaf]
    b: list[Leaf]
    digests_equal: bool | None = None
    """For two studies: whether their whole outputs are equal, which excerpts of them cannot show."""
    notes: list[str] = field(default_factory=list)
    structure_changes: list[str] = field(default_factory=list)
    """For two files: what only one has, or has in another shape or dtype. All else was compared."""
    gaps: Gaps | None = None
    """For two files, of which `a` and `b` may keep only excerpts though all was compared."""
    cut_tensors: dict[str, CutTensor] = field(default_factory=dict)
    settings: list[SettingChange] = field(default_factory=list)
    """For two files: the `key`, `a` and `b` of what differs but is no result, and so does not count."""
    ignored: list[str] = field(default_factory=list)
    """The keys and files that `ignore` left out."""
    doubtful: list[str] = field(default_factory=list)
    """The keys that differ, if each of them may be a timing or a setting."""
    files: list[FileFinding] = field(default_factory=list)
    """For two folders: each file's `name`, `read_as`, `verdict` and `detail`."""
    logs: dict[str, Drift] = field(default_factory=dict)
    """For two folders: the logs that are not equal, by name."""
    comparisons: list[FileFinding] = field(default_factory=list)
    """Where the command line compared more than two: how each compares with the first."""

    @classmethod
    def between(
        cls, a: list[Leaf], b: list[Leaf], provenance: Provenance, labels: tuple[str, str] = ("a", "b")
    ) -> Diff:
        require_same_structure(a, b, labels)
        tally = Tally()
        tally.add(a)
        row = tally.add(b)
        second = {leaf.path: leaf for leaf in tally.kept.get(1, tally.kept[0])}
        return cls(
            provenance=provenance,
            differing=row.differing,
            max_ulp=row.max_ulp,
            nan_mismatches=row.nan_mismatches,
            first_path=row.first_path,
            first_index=row.first_index,
            outputs=[
                replace(figures, shape=(leaf.size,)) if leaf.is_excerpt else figures
                for figures, leaf in zip(tally.statistics(), a, strict=True)
            ],
            labels=labels,
            a=tally.kept[0],
            b=[second[leaf.path] for leaf in a],
        )

    @property
    def equal(self) -> bool:
        """Whether all bits are equal."""
        if any(file.verdict != "equal" for file in self.files):
            return False
        return self.differing == 0 and self.digests_equal is not False and not self.structure_changes

    @property
    def inconclusive(self) -> str | None:
        """Why two files or folders are not shown to be equal, though no result is known to differ."""
        if self.structure_changes or self._files_that_are("different") or (self.differing and not self.doubtful):
            return None
        if self.doubtful:
            return f"the only differences are in {listed(self.doubtful)}, which may or may not be results"
        undecided = self._files_that_are("inconclusive")
        return f"no result is known to differ, but {listed(undecided)} could not be judged" if undecided else None

    @property
    def is_excerpt(self) -> bool:
        """Whether only a stretch of the outputs was at hand, so that the counts cover that stretch alone."""
        return self.gaps is None and any(leaf.is_excerpt for leaf in self.a)

    @property
    def table(self) -> pl.DataFrame:
        """A row for each array that differs, ranked by `max_absolute` relative to its largest value in `a`.

        Those with NaN mismatches come first, and text last. Distances are null for text, and where only NaNs differ.
        """
        rows = []
        for leaf in self.outputs:
            if (spread := leaf.spread).changed:
                relative = spread.max_absolute / spread.scale if spread.scale else math.inf * spread.max_absolute
                distances = spread.max_ulp, spread.max_absolute, relative if spread.max_absolute else 0.0
                counts = leaf.size, spread.changed, spread.nan_elements
                rows.append((leaf.path, *counts, *(distances if has_distances(leaf) else [None] * 3)))
        rank = pl.col("nan_mismatches") > 0, "relative_to_largest"
        table = pl.DataFrame(rows, _TABLE_SCHEMA, orient="row")
        return table.sort(rank, descending=True, nulls_last=True, maintain_order=True)

    @property
    def summary(self) -> str:
        if reason := self.inconclusive:
            return f"Inconclusive: {reason}."
        if different := self._files_that_are("different"):
            lead = f"Different in {len(different):,} of {counted(len(self.files), 'file')}: {listed(different, 3)}."
            if self.differing:
                return f"{lead} In the checkpoints, {self._extent}"
            first = next(file for file in self.files if file.verdict == "different")
            return f"{lead} {first.name}: {first.detail}" if len(different) > 1 else f"{lead} {first.detail}"
        elements = sum(leaf.size for leaf in self.outputs)
        scope = " in the kept excerpt" if self.is_excerpt else ""
        if self.is_excerpt and self.digests_equal:
            return "Equal: the whole outputs have the same digest."
        if changes := self.structure_changes:
            more = f", and {len(changes) - 1:,} more differ in structure" if len(changes) > 1 else ""
            rest = self._extent if self.differing else f"the same bits in {counted(elements, 'element')}."
            return f"Different: {changes[0]}{more}. " + (f"In the rest, {rest}" if self.outputs else "None is in both.")
        if not self.equal and not self.differing:
            return "Different: the whole outputs have different digests, but the kept excerpts do not show where."
        if self.equal:
            scope = f" in {counted(len(self.files), 'file')}" if self.files else scope
            if not self.outputs:
                return f"Equal{scope}." if self.files else "Equal: they hold only settings, which do not count."
            return f"Equal{scope}: the same bits in {counted(elements, 'element')}.{not_compared(self.a)}"
        return f"Different{scope}: {self._extent}"

    def within(self, rtol: float = 0.0, atol: float = 0.0) -> bool:
        """Whether `abs(a - b) <= atol + rtol * min(abs(a), abs(b))` for every element whose bits differ.

        It never excuses a NaN mismatch, an infinity against another value, or a change of text or structure.

        Examples
        --------
        >>> diff = compare([100.0, 0.0], [100.001, 1e-9])
        >>> diff.within(rtol=1e-4), diff.within(rtol=1e-4, atol=1e-8)
        (False, True)
        """
        tolerance = Tolerance(rtol, atol)
        if self.structure_changes or self.nan_mismatches or not self._gaps.within(tolerance):
            return False
        for file in self.files:
            if file.name in self.logs and file.verdict == "different":
                if not self.logs[file.name].within(rtol, atol):
                    return False
            elif file.verdict == "different" and file.read_as in ("bytes", None):
                return False
        if undecided := [file.name for file in self.files if file.verdict == "inconclusive"]:
            raise WorkbenchError(f"The rest is within {tolerance}, but {listed(undecided)} could not be judged.")
        if self.is_excerpt and not self.digests_equal:
            raise WorkbenchError(
                f"The kept excerpts are within {tolerance}, but say nothing of the rest. Compare whole outputs."
            )
        return True

    def elements(self, start: int = 0, count: int = 20, *, differing_only: bool = True) -> pl.DataFrame:
        """Up to `count` elements side by side, in decimal and hex, after skipping the first `start`.

        Decimals are the shortest that round-trip. `ulp` is null for text and for a NaN mismatch.
        """
        skip, count = require_integer("start", start, 0), require_integer("count", count, 0)
        rows: list[tuple[Any, ...]] = []
        for a, b in zip(self.a, self.b, strict=True):
            for offset in range(a.start, a.start + a.size, _SEARCH_ELEMENTS):
                if len(rows) == count:
                    break
                left, right = (to_host(leaf.excerpt(offset, _SEARCH_ELEMENTS).bits) for leaf in (a, b))
                changed = a.format.per_element(left != right)
                found = np.flatnonzero(changed) if differing_only else np.arange(changed.size)
                for index in found[skip : skip + count - len(rows)].tolist():
                    lanes = slice(index * a.format.lanes, (index + 1) * a.format.lanes)
                    rows.append(_element_row(a, b, offset + index, left[lanes], right[lanes]))
                skip = max(skip - found.size, 0)
        return pl.DataFrame(rows, _ELEMENT_SCHEMA, orient="row")

    def plot_bits(self, output: str | None = None) -> Figure:
        """Flips per bit. `output` is a leaf's path; the default is the first in `table`."""
        return self._view("plot_bits", output)

    def plot_ulp(self, output: str | None = None) -> Figure:
        """Distances in ULPs, with absolute differences beside them."""
        return self._view("plot_ulp", output)

    def plot_positions(self, output: str | None = None) -> Figure:
        """Where in the output the differences lie."""
        return self._view("plot_positions", output)

    def _widest_elements(self, path: str, count: int) -> pl.DataFrame:
        """As `elements`, for one array's NaN mismatches and widest gaps. Of a cut tensor, only the first is known."""
        a, b = next((a, b) for a, b in zip(self.a, self.b, strict=True) if a.path == path)
        if a.is_excerpt and (cut := self.cut_tensors.get(path)):
            a, b = cut.a, cut.b
        rows = [
            _element_row(a, b, place, to_host(a.excerpt(place, 1).bits), to_host(b.excerpt(place, 1).bits))
            for place in (widest_places(a, b, count) if a.text is None else [0])
        ]
        return pl.DataFrame(rows, _ELEMENT_SCHEMA, orient="row")

    def _files_that_are(self, verdict: Verdict) -> list[str]:
        return [file.name for file in self.files if file.verdict == verdict]

    @cached_property
    def _gaps(self) -> Gaps:
        return self.gaps or Gaps().plus(self._changed)

    @property
    def _changed(self) -> list[tuple[Leaf, Leaf]]:
        return [(a, b) for a, b, leaf in zip(self.a, self.b, self.outputs, strict=True) if leaf.spread.changed]

    @property
    def _extent(self) -> str:
        elements, changed = sum(leaf.size for leaf in self.outputs), self._changed
        text = wording.extent(self.differing, elements, self.max_ulp, self.nan_mismatches, self.outputs) + "."
        is_quick = self.gaps or sum(a.size for a, _ in changed) <= QUICK_ELEMENTS
        text += wording.relative_error(self._gaps if is_quick else None, self.outputs)
        if self.gaps and len(self.outputs) > 1:
            text += f" Tensors that differ: {len(changed):,} of {len(self.outputs):,}."
        return text


def has_distances(leaf: LeafStatistics) -> bool:
    """Text has none, and nor has an array whose only changes are NaN mismatches."""
    spread = leaf.spread
    return leaf.dtype != "text" and not (spread.nan_elements and not spread.max_ulp)


def _element_row(a: Leaf, b: Leaf, index: int, left: np.ndarray, right: np.ndarray) -> tuple[Any, ...]:
    fmt, name, equal = a.format, element_name(a.path, a.shape, index), bool((left == right).all())
    if fmt.kind == "text":
        return name, index, a.text, b.text, None, None, equal, None, None
    ulp = None if fmt.nan_mismatch(left, right).any() else int(fmt.distance(left, right)[0])
    absolute = None if ulp is None else float(ulp)
    if ulp and fmt.kind == "float":
        with np.errstate(invalid="ignore", over="ignore"):
            absolute = float(np.nanmax(np.abs(fmt.lane_values(left) - fmt.lane_values(right))))
    texts = _decimal(fmt, left), _decimal(fmt, right), _hex(fmt, left), _hex(fmt, right)
    return name, index, *texts, equal, ulp, absolute


def _decimal(fmt: Format, lanes: np.ndarray) -> str:
    value = lanes.view(fmt.dtype)[0]
    return str(np.float32(value) if fmt.is_ml_dtype else value)


def _hex(fmt: Format, lanes: np.ndarray) -> str:
    return " ".join(f"0x{lane:0{fmt.width // 4}x}" for lane in lanes.tolist())
