"""Gives the fix that a search in recorded runs has verified."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from workbench.core.phrases import listed
from workbench.core.privacy import scrub
from workbench.diagnosis.causes.from_recordings import diagnosis_of
from workbench.diagnosis.fixes.pasting import pasteable
from workbench.diagnosis.fixes.result import Fix, Fixes, FixesVerdict
from workbench.diagnosis.recorded import pricing
from workbench.diagnosis.recorded.search import RecordedSearch
from workbench.diagnosis.remedies import REMEDIES
from workbench.execution.controls.control import Setting
from workbench.execution.controls.exact_atomics import ExactAtomics
from workbench.execution.targets.target import CannotRun

_NOTE = "A run is slow, so the search ended at the first remedy that worked. Give runs or a budget to try them all."
_ROUGH_PRICE = "The slowdown is that of recorded runs, and is only rough."


def verified_fix(search: RecordedSearch) -> Fix | None:
    """Combine the remedies of all confirmed suspects that have one."""
    found = {each.remedy: each.treatment.controls[0] for each in search.confirmed if each.remedy}
    controls: dict[str, Any] = {remedy.name: found[remedy.name] for remedy in REMEDIES if remedy.name in found}
    if not (controls and search.is_verified):
        return None
    assert search.equal is not None
    launches = search.equal.b.outcome.report(ExactAtomics)
    is_whole = len(controls) == len(search.confirmed)
    meanings = " ".join(remedy.meaning for remedy in REMEDIES if remedy.name in controls)
    note = meanings if is_whole else "The other findings need their edits too."
    return Fix(
        name=" + ".join(controls),
        reproducible=True,
        runs=search.equal_runs,
        processes=search.equal_runs,
        slowdown=search.slowdown,
        max_ulp=None,
        note=" ".join([note, *map(scrub, launches.refusals)]),
        hides_bug=False,
        environment=dict(Setting.combined(controls.values()).variables),
        **pasteable(search.runner.target, controls, launches)._asdict(),
    )


def fixes_of(search: RecordedSearch, stopped: str | None = None) -> Fixes:
    """Make no run that `investigate` would not make."""
    diagnosis, notes = diagnosis_of(search, stopped), [*search.log.notes, *search.runner.target.notes]
    verdict: FixesVerdict = "unfixed" if diagnosis.verdict == "varies" else "unverified"
    fix, uncured = None, search.confirmed
    if verdict == "unfixed" and not stopped:
        uncured = [each for each in search.confirmed if not each.remedy]
        if not uncured:
            notes += [_NOTE, *_price(search)]
            verdict, fix = "fixed", verified_fix(search)
        elif remedies := [f"`{each.remedy}`" for each in search.confirmed if each.remedy]:
            notes.append(f"That takes an edit. The other findings were cured by {listed(remedies)}.")
    return Fixes(
        provenance=diagnosis.provenance,
        title=diagnosis.title,
        verdict=verdict,
        tried=[fix] if fix else [],
        best=fix,
        remaining=list(dict.fromkeys(each.cause.value for each in uncured)),
        runs=diagnosis.runs,
        distinct=diagnosis.distinct,
        max_ulp=None,
        diagnosis=diagnosis,
        seconds=search.runner.monitor.spent,
        stopped=stopped,
        notes=notes,
        inconclusive=diagnosis.inconclusive,
    )


def _price(search: RecordedSearch) -> list[str]:
    """Set the search's slowdown, and give the notes on it."""
    if pricing.is_worth_pricing(search):
        with suppress(CannotRun):
            pricing.price(search)
    if search.slowdown is not None:
        return []
    pricing.price_roughly(search)
    return [_ROUGH_PRICE]
