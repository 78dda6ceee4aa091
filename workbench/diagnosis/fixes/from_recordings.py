"""Gives the fix that a search in recorded runs has verified."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.fixes.pasting import pasteable
from workbench.diagnosis.fixes.result import Fix, Fixes
from workbench.diagnosis.recorded.search import RecordedSearch
from workbench.diagnosis.remedies import REMEDIES
from workbench.execution.controls.control import Setting
from workbench.execution.targets.target import CannotRun


def verified_fix(search: RecordedSearch) -> Fix | None:
    """Combine the remedies of all confirmed suspects that have one."""
    controls: dict[str, Any] = {each.remedy: each.treatment.controls[0] for each in search.confirmed if each.remedy}
    if not (controls and search.is_verified):
        return None
    is_whole = len(controls) == len(search.confirmed)
    meanings = " ".join(remedy.meaning for remedy in REMEDIES if remedy.name in controls)
    return Fix(
        name=" + ".join(controls),
        reproducible=True,
        runs=search.equal_runs,
        processes=search.equal_runs,
        slowdown=search.slowdown,
        max_ulp=None,
        note=meanings if is_whole else "The other findings need their edits too.",
        hides_bug=False,
        environment=dict(Setting.combined(controls.values()).variables),
        **pasteable(search.runner.target, controls)._asdict(),
    )


def fixes_of(search: RecordedSearch, diagnosis: Diagnosis) -> Fixes | None:
    """Price the fix, if each fault has its one remedy. Those for kernels are alternatives, which must all be tried."""
    if not all(each.remedy and not each.changes_kernels for each in search.confirmed):
        return None
    with suppress(CannotRun):
        search.price()
    if (fix := verified_fix(search)) is None or fix.slowdown is None:
        return None
    return Fixes(
        provenance=diagnosis.provenance,
        title=diagnosis.title,
        verdict="fixed",
        tried=[fix],
        best=fix,
        remaining=[],
        runs=diagnosis.runs,
        distinct=diagnosis.distinct,
        max_ulp=None,
        diagnosis=diagnosis,
        seconds=search.runner.monitor.spent,
        notes=search.runner.target.notes,
    )
