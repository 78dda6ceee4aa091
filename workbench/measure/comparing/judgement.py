"""A result held against a tolerance: the verdict, and what breaks the tolerance."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from workbench.core.errors import WorkbenchError
from workbench.core.files import PathLike
from workbench.core.folds.statistics import LeafStatistics
from workbench.core.phrases import counted
from workbench.core.result import Result
from workbench.core.tolerance import Tolerance
from workbench.measure.comparing.diff import Diff
from workbench.measure.comparing.gaps import Gaps
from workbench.measure.logs.drift import Drift, plain_step
from workbench.measure.study import Study


@dataclass(frozen=True)
class Breach:
    """An array, a log's column or a file that is not within the tolerance."""

    name: str
    reason: str
    excess: float = math.inf
    """Its gap over the gap allowed; infinite where no tolerance would do."""
    path: str | None = None
    """For an array that was compared."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Judgement(Result):
    """What the command line shows under `--rtol` or `--atol`."""

    kind: ClassVar[str] = "judgement"

    result: Diff | Drift | Study
    tolerance: Tolerance
    within: bool | None
    """None where too little was compared or kept to tell."""
    decided: bool
    """Whether all was seen, so that a result within the tolerance counts as a pass."""
    verdict: str

    @classmethod
    def of(cls, result: Diff | Drift | Study, tolerance: Tolerance, *, differs: bool, decided: bool) -> Judgement:
        within: bool | None
        try:
            within = result.within(tolerance.rtol, tolerance.atol) if differs else decided or None
            verdict = f"{'Within' if within else 'Not within' if differs else 'Not shown to be within'} {tolerance}."
        except WorkbenchError as error:  # too little was kept to tell
            within, verdict = None, str(error)
        return cls(
            provenance=result.provenance,
            result=result,
            tolerance=tolerance,
            within=within,
            decided=decided and within is not None,
            verdict=verdict,
        )

    @property
    def summary(self) -> str:
        return f"{self.verdict} {self.result.summary}"

    @cached_property
    def breaches(self) -> list[Breach]:
        """The worst first."""
        if self.within is not False:
            return []
        if isinstance(self.result, Diff):
            breaches = _of_diff(self.result, self.tolerance)
        elif isinstance(self.result, Drift):
            breaches = _of_logs(self.result, self.tolerance)
        else:
            breaches = _of_study(self.result, self.tolerance)
        return sorted(breaches, key=lambda breach: -breach.excess)

    def save(self, path: PathLike) -> Path:
        """The result alone, which answers for any tolerance."""
        return self.result.save(path)


def _of_diff(diff: Diff, tolerance: Tolerance) -> Iterator[Breach]:
    for leaf, a, b in zip(diff.outputs, diff.a, diff.b, strict=True):
        if leaf.spread.changed:
            whole = diff.cut_tensors.get(leaf.path)
            yield from _of_array(leaf, whole.gaps if whole else Gaps().plus([(a, b)]), tolerance)
    for change in diff.structure_changes:
        name, verb, rest = change.rpartition(" is ")
        yield Breach(name, f"it{verb}{rest}")
    for file in diff.files:
        if file.verdict != "different":
            continue
        if file.name in diff.logs:
            yield from _of_logs(diff.logs[file.name], tolerance, f"{file.name}: ")
        elif file.read_as in ("bytes", None):
            yield Breach(file.name, file.detail[:1].lower() + file.detail[1:].removesuffix("."))


def _of_study(study: Study, tolerance: Tolerance) -> Iterator[Breach]:
    extremes = {low.path: (low, high) for low, high in zip(study.lowest, study.highest, strict=True)}
    for leaf in study.outputs:
        if leaf.spread.changed:
            yield from _of_array(leaf, Gaps().plus([extremes[leaf.path]] if leaf.path in extremes else []), tolerance)
    if study.structure_changes:
        yield Breach("the structure", study.table["structure_change"].drop_nulls()[0])


def _of_array(leaf: LeafStatistics, gaps: Gaps, tolerance: Tolerance) -> Iterator[Breach]:
    if leaf.dtype == "text":
        yield Breach(leaf.name, "the text differs", path=leaf.path)
    elif leaf.spread.nan_elements:
        yield Breach(leaf.name, counted(leaf.spread.nan_elements, "NaN mismatch"), path=leaf.path)
    elif not gaps.within(tolerance):
        excess = tolerance.excess(gaps.magnitudes, gaps.widths)
        worst = int(excess.argmax())
        reason = _too_wide(gaps.magnitudes[worst], gaps.widths[worst], tolerance)
        yield Breach(leaf.name, reason, excess[worst], leaf.path)


def _of_logs(drift: Drift, tolerance: Tolerance, prefix: str = "") -> Iterator[Breach]:
    for (column,), rows in drift._beyond(tolerance).group_by("column", maintain_order=True):
        first = rows.sort("line", maintain_order=True).row(0, named=True)
        worst = rows.row(int(rows["excess"].to_numpy().argmax()), named=True)
        start = f"line {first['line']:,}"
        if first["step"] is not None:
            start = f"{first['counter']} {plain_step(first['step']):,}"
        if worst["a"] is None or worst["b"] is None:
            reason = f"missing from {drift.labels[0 if worst['a'] is None else worst['run']]}"
        elif worst["a_value"] is None or worst["b_value"] is None:
            reason = "the text differs"
        elif math.isnan(worst["a_value"]) or math.isnan(worst["b_value"]):
            reason = "a NaN mismatch"
        else:
            reason = _too_wide(worst["magnitude"], worst["gap"], tolerance)
        extent = f"at {start}: " if rows.height == 1 else f"{rows.height:,} values from {start}; the worst: "
        yield Breach(f"{prefix}{column}", extent + reason, worst["excess"])
    for label in drift.cut:
        yield Breach(f"{prefix}{label}", "it is cut short or damaged")


def _too_wide(magnitude: float, gap: float, tolerance: Tolerance) -> str:
    if math.isinf(gap):
        return "an infinite gap"
    allowed = tolerance.atol + tolerance.rtol * magnitude
    digits = next((digits for digits in range(3, 17) if f"{gap:.{digits}g}" != f"{allowed:.{digits}g}"), 17)
    return f"a gap of {gap:.{digits}g}, where {allowed:.{digits}g} is allowed"
