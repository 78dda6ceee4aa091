"""Whether a study passes a guard, and the evidence in words."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError, brief
from workbench.core.folds.statistics import LeafStatistics
from workbench.core.leaf import not_compared
from workbench.core.tolerance import Tolerance
from workbench.diagnosis.invariance.result import Invariance
from workbench.diagnosis.investigation.result import Investigation
from workbench.measure import rates, wording, workers
from workbench.measure.comparing.diff import Diff
from workbench.measure.study import Study


def fault(study: Study, max_ulp: int | None, tolerance: Tolerance | None = None) -> str | None:
    """What is wrong, as the rest of a sentence about the function; None for a pass."""
    if study.reproducible:
        return None
    if study.inconclusive:
        return f"gave no clear answer: {study.inconclusive}."
    if max_ulp is None and tolerance is None:
        return "varies from run to run."
    never_excused = {
        "its shape or structure changed": study.structure_changes,
        "it has NaN mismatches": study.nan_mismatches,
        "its text changed": any(leaf.dtype == "text" and leaf.spread.changed for leaf in study.outputs),
    }
    if reasons := [reason for reason, holds in never_excused.items() if holds]:
        return f"varies, and {' and '.join(reasons)}, which {tolerance or f'max_ulp={max_ulp}'} does not excuse."
    if max_ulp is not None and study.max_ulp > max_ulp:
        return f"varies by {study.max_ulp:,} ULP, more than max_ulp={max_ulp}."
    if tolerance and not study.within(tolerance.rtol, tolerance.atol):
        return f"varies by more than {tolerance}.{wording.relative_error(study._gaps, study.outputs)}"
    return None


def passed(study: Study, max_ulp: int | None, tolerance: Tolerance | None = None) -> str:
    """The finding, and whatever it leaves out."""
    finding = wording.identical_in(study.runs)
    if not study.reproducible:
        rate = wording.percent(rates.excluded_rate(study.runs))
        allowed = tolerance or f"{max_ulp:,} ULP"
        finding = (
            f"varies, by {study.max_ulp:,} ULP in {study.runs:,} runs (for runs more than {allowed} from the "
            f"first, a rate above {rate} is excluded at {rates.CONFIDENCE:.0%})"
        )
    caveats = " ".join([not_compared(study.kept.get(0, ())), *study.notes]).strip()
    return ". ".join(filter(None, [f"{finding}, {study.provenance.describe()}", caveats]))


def evidence(study: Study) -> dict[str, str]:
    """By label, what a failure shows."""
    context = ({"notes": "\n".join(study.notes)} if study.notes else {}) | {"where": study.provenance.describe()}
    if study.inconclusive:
        return context
    first = study.table.filter(pl.col("result") != 0).row(0, named=True)
    lines = {
        "runs": f"{study.differing_runs:,} of {study.runs:,} differed from run 0; {study.distinct:,} distinct results",
        "first difference": f"run {first['run']:,}: {first['structure_change']}",
    }
    with suppress(WorkbenchError):  # outputs of different structures have no elements to pair
        lines["first difference"] = _side_by_side(study.diff())
    if changed := sum(leaf.spread.changed for leaf in study.outputs):
        elements = sum(leaf.size for leaf in study.outputs)
        lines["spread"] = wording.extent(changed, elements, study.max_ulp, study.nan_mismatches, study.outputs)
        widest = max(study.outputs, key=lambda leaf: leaf.spread.max_ulp)
        if widest.spread.max_ulp and (study.distinct > 2 or changed > 1):
            lines["widest"] = _side_by_side(_widest_range(study, widest))
    if study.workers:
        lines["workers"] = workers.finding(study.table)
    return lines | context


def findings(case: Investigation) -> dict[str, str]:
    """By label, what a failure of `assert_reproducible` shows."""
    lines = {}
    for number, finding in enumerate(case.findings, 1):
        where = finding.where
        place = [f"{where.file}:{where.line}  {where.text or ''}"] if where and where.line else []
        lines[f"{number}. {finding.cause}"] = "\n".join([*place, finding.explanation, finding.remedy])
    if fix := next((finding.fix for finding in case.findings if finding.fix), None):
        lines["fix"] = fix.shareable_code or fix.name
    return lines | ({"notes": "\n".join(case.notes)} if case.notes else {}) | {"where": case.provenance.describe()}


def trials(found: Invariance) -> dict[str, str]:
    """By label, what a failure of `assert_invariant` shows."""
    lines = {name: found.finding(name) for name in found.depends_on}
    if found.where is not None and found.where.diff is not None:
        lines["first difference"] = _side_by_side(found.where.diff).replace("output", found.where.variable or "", 1)
    return lines | ({"notes": "\n".join(found.notes)} if found.notes else {}) | {"where": found.provenance.describe()}


def message(headline: str, lines: dict[str, str]) -> str:
    width = max(map(len, lines))
    rows = (f"  {label:{width}}  " + text.replace("\n", "\n" + " " * (width + 4)) for label, text in lines.items())
    return "\n".join([headline, *rows])


def _widest_range(study: Study, leaf: LeafStatistics) -> Diff:
    """The minimum and maximum of the element that spread most. Only the stretch that holds it leaves the GPU."""
    start = int(leaf.spread.bin_max_ulp.argmax()) * leaf.bin_size
    low, high = (
        next(each for each in side if each.path == leaf.path).excerpt(start, leaf.bin_size).on_host()
        for side in (study.lowest, study.highest)
    )
    index = start + int(leaf.format.distance(low.bits, high.bits).argmax())
    return Diff.between([low.excerpt(index, 1)], [high.excerpt(index, 1)], study.provenance, ("lowest", "highest"))


def _side_by_side(diff: Diff) -> str:
    row: dict[str, Any] = diff.elements(0, 1).row(0, named=True)
    width = max(map(len, diff.labels))
    values = [f"{row[f'{side}_hex']}  {row[side]}" if row["a_hex"] else brief(row[side]) for side in "ab"]
    pairs = zip(diff.labels, values, strict=True)
    return "\n".join([row["element"], *(f"  {label:{width}}  {value}" for label, value in pairs)])
