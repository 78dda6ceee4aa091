"""An investigation by `diagnose` and `try_fixes`: for functions, kernels, and what recording does not explain."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.diagnosis.causes.result import Diagnosis, Finding
from workbench.diagnosis.causes.verb import diagnose_with
from workbench.diagnosis.fixes.result import Fix, Fixes
from workbench.diagnosis.fixes.verb import try_fixes_with
from workbench.diagnosis.investigation.result import Fault, Investigation
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.remedies import REMEDIES
from workbench.execution.monitor import Ending
from workbench.execution.runner import Runner
from workbench.measure import wording


def search(runner: Runner, evidence: pl.DataFrame, notes: Sequence[str]) -> Investigation:
    """`evidence` and `notes` are those of the recorded runs that came before."""
    whole = runner.monitor
    whole.describe("")
    part = whole.for_a_part(None if whole.has_default_budget else max(whole.budget_left / 2, 1e-3))
    found, fixes = diagnose_with(runner, part), None
    notes = [*notes, *found.notes]
    may_vary_between_processes = Cause.PROCESS_DEPENDENT in found.causes  # which is where fixes are tried
    if (
        (found.verdict == "varies" or may_vary_between_processes)
        and found.stopped != Ending.INTERRUPTED.value
        and whole.allows()
    ):
        whole.on_update = None  # it takes investigations
        with suppress(WorkbenchError):  # as for a function that cannot be sent to another process
            fixes = try_fixes_with(runner, found)
    best = fixes.best if fixes else None
    return Investigation(
        provenance=found.provenance,
        title=found.title,
        verdict=found.verdict,
        findings=[_fault(finding, best) for finding in found.findings],
        runs=runner.runs_made if runner.is_each_run_a_process else _runs_in(found, fixes),
        seconds=whole.spent,
        evidence=evidence,
        symptom=_symptom(found),
        verification=fixes.summary if fixes else "",
        diagnosis=found,
        stopped=found.stopped or (fixes.stopped if fixes else None),
        notes=notes,
    )


def _fault(finding: Finding, fix: Fix | None) -> Fault:
    remedies = [remedy for remedy in REMEDIES if fix and remedy.name in fix.name.split(" + ")]
    is_cured = finding.cause == Cause.UNKNOWN or any(finding.cause in remedy.cures for remedy in remedies)
    explanation = f"{finding.explanation} It concerns {finding.subject}."
    return Fault(finding.cause, explanation, finding.remedy, finding.where, fix if is_cured else None)


def _symptom(found: Diagnosis) -> str:
    if found.verdict == "varies":
        return f": {found.distinct:,} distinct results in {found.runs:,} runs"
    steady = f": {wording.identical_in(found.runs)}" if found.runs else ": no run was finished"
    if found.verdict == "inconclusive":
        return f"{steady}, but {found.inconclusive or 'too few experiments could be made'}"
    return f"{steady}, until it was provoked" if found.verdict == "fragile" else steady


def _runs_in(found: Diagnosis, fixes: Fixes | None) -> int:
    of_trials = fixes.runs + sum(fix.runs for fix in fixes.tried) if fixes else 0
    return found.runs + int(found.evidence["treatment_runs"].sum()) + of_trials
