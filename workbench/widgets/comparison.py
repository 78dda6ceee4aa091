"""What changed from the pinned result to the new one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.core.phrases import counted, listed
from workbench.core.provenance import Provenance, least_direct
from workbench.core.result import Result
from workbench.measure import wording
from workbench.measure.comparing.diff import Diff
from workbench.measure.comparing.saved import compare_results
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep
from workbench.views import leaves
from workbench.views.diff import first_elements
from workbench.views.page import Page, StaticBlock, Table, Text, Tone, page_of
from workbench.views.study import median_seconds
from workbench.widgets.history import Making

_LABELS = ("pinned", "new")
_SHOWN_ELEMENTS = 3
_ABSENT = "–"


@dataclass(frozen=True)
class Compared:
    result: Result
    making: Making
    defaults: Mapping[str, Any]

    @property
    def studies(self) -> list[Study]:
        result = self.result
        return result.studies if isinstance(result, Sweep) else [result] if isinstance(result, Study) else []


def comparison(pinned: Compared, new: Compared) -> Page:
    sides = pinned, new
    diff, notes = None, []
    tone: Tone = "neutral"
    if pinned.studies and type(pinned.result) is type(new.result):
        try:
            diff = compare_results(pinned.result, new.result, _LABELS)
            verdict, tone = _verdict(pinned, new, diff)
        except WorkbenchError as error:
            verdict, tone = "The answers cannot be compared element by element.", "caution"
            if isinstance(pinned.result, Study) and pinned.result.digest != new.studies[0].digest:
                verdict, tone = "The answer changed, but cannot be compared element by element.", "differs"
            notes.append(str(error))
        notes += [
            f"The {label} result {why}." for label, side in zip(_LABELS, sides, strict=True) if (why := _but(side))
        ]
    else:
        verdict = "Answers are compared between two results of Run, or two of Sweep."
    origins = [side.result.provenance for side in sides]
    if origins[0].source == origins[1].source and (changes := wording.environment_changes(*origins)):
        notes.append(f"What differs around them: {changes}.")
    highlights = [_parameters(pinned, new)]
    if diff is not None and diff.differing:
        highlights.append(first_elements(diff, _SHOWN_ELEMENTS))
    facts = {} if diff is None or diff.is_excerpt else leaves.facts(diff.outputs, "difference")
    return Page(
        title="Pinned against new",
        verdict=verdict,
        tone=tone,
        provenance=Provenance(least_direct(origins).source, " and ".join(dict.fromkeys(o.device for o in origins))),
        facts=facts | _cost(pinned.result, new.result),
        notes=notes,
        highlights=highlights,
    )


def _cost(pinned: Result, new: Result) -> dict[str, str]:
    """Only for two studies that were timed on the same device."""
    if not (isinstance(pinned, Study) and isinstance(new, Study) and pinned.source == new.source == "measured"):
        return {}
    if pinned.provenance.device != new.provenance.device or not median_seconds(pinned):
        return {}
    return {"median time": f"{median_seconds(new) / median_seconds(pinned):,.2f}× the pinned"}


def _verdict(pinned: Compared, new: Compared, diff: Diff) -> tuple[str, Tone]:
    studies = pinned.studies + new.studies
    how_much = _how_much(diff)
    if any(study.distinct > 1 and study.inconclusive for study in studies):
        return "Inconclusive: runs differed, but something else may have disturbed them.", "caution"
    if any(study.distinct > 1 for study in studies):
        first = "have the same bits" if diff.equal else f"differ: {how_much}"
        return f"{_who_varies(pinned, new)}. Their first runs {first}.{_in_common(pinned, new)}", "caution"
    if not diff.equal:
        return f"The answer changed: {how_much}.", "differs"
    if any(study.inconclusive for study in studies):
        return "Inconclusive: what was compared has the same bits in both.", "caution"
    return f"The answer did not change: the same bits in all {sum(study.runs for study in studies):,} runs.", "same"


def _how_much(diff: Diff) -> str:
    if not diff.differing:
        return "the digests differ, but a recording keeps too few elements to show where"
    elements = sum(leaf.size for leaf in diff.a)
    extent = wording.extent(diff.differing, elements, diff.max_ulp, diff.nan_mismatches, diff.outputs)
    return (
        f"in the excerpt that a recording keeps, {extent}" if diff.is_excerpt else extent.replace("changed,", "moved")
    )


def _who_varies(pinned: Compared, new: Compared) -> str:
    varies = [any(study.distinct > 1 for study in side.studies) for side in (pinned, new)]
    if all(varies):
        return "Both vary from run to run"
    return (
        "The pinned result varies, and the new one did not"
        if varies[0]
        else "The new result varies, and the pinned one did not"
    )


def _in_common(pinned: Compared, new: Compared) -> str:
    if not isinstance(pinned.result, Study):
        return ""
    one, other = (set(side.studies[0].table["digest"]) for side in (pinned, new))
    return f" They have {counted(len(one & other), 'result')} in common." if one & other else " They share no result."


def _but(side: Compared) -> str:
    """Why a side's own runs limit what the comparison says."""
    if why := next((study.inconclusive for study in side.studies if study.inconclusive), None):
        return f"is inconclusive: {why}"
    if spread := max(study.max_ulp for study in side.studies):
        floats = any(leaf.format.kind == "float" and leaf.spread.changed for s in side.studies for leaf in s.outputs)
        return f"moves by up to {spread:,}{' ULP' if floats else ''} between its own runs"
    if any(leaf.is_placeholder for study in side.studies for leaf in study.kept.get(0, ())):
        return "has parts that were not compared, which its card names"
    return "has one run, which shows nothing about variation" if min(s.runs for s in side.studies) == 1 else ""


def _parameters(pinned: Compared, new: Compared) -> StaticBlock:
    """By value, so that a default equals the same value given by name."""
    old, now = (_settings(side) for side in (pinned, new))
    if type(pinned.result) is not type(new.result):
        old, now = ({name: each[name] for name in each if name in old and name in now} for each in (old, now))
    options = pinned.making.options, new.making.options  # which only the widget's own results tell
    for name in options[0].keys() & options[1].keys():
        old[name], now[name] = options[0][name], options[1][name]
    rows = [
        (name, _shown(name, old, pinned), _shown(name, now, new))
        for name in old | now
        if repr(old.get(name, _ABSENT)) != repr(now.get(name, _ABSENT))
    ]
    if not rows:
        return Text("No parameter differs.")
    return Table(pl.DataFrame(rows, ["what differs", *_LABELS], orient="row"), monospace=_LABELS)


def _settings(side: Compared) -> dict[str, Any]:
    result = side.result
    found = {"computation": page_of(result).title, "source": result.source, **side.defaults, **side.making.parameters}
    found |= side.studies[0].parameters if side.studies else {}
    if isinstance(result, Sweep):
        for name in result.settings[0]:
            found[name] = listed(list(dict.fromkeys(str(setting[name]) for setting in result.settings)))
    return found | ({"runs": side.studies[0].runs} if side.studies else {})


def _shown(name: str, settings: Mapping[str, Any], side: Compared) -> str:
    if name not in settings:
        return _ABSENT
    value = settings[name]
    is_default = name in side.defaults and repr(side.defaults[name]) == repr(value)
    return (f"{value:,}" if type(value) is int else str(value)) + (" (default)" if is_default else "")
