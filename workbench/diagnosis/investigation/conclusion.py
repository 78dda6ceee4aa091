"""Turns a search in recorded runs into an `Investigation`."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from workbench.core.phrases import counted
from workbench.core.privacy import scrub
from workbench.diagnosis.causes.result import Verdict
from workbench.diagnosis.fixes.from_recordings import verified_fix
from workbench.diagnosis.investigation.result import EVIDENCE, Fault, Investigation
from workbench.diagnosis.known_causes import ADVICE, Cause
from workbench.diagnosis.recorded.runs import PRINTED_LINE, RecordedRuns
from workbench.diagnosis.recorded.search import RecordedSearch
from workbench.execution.programs.program_output import STREAM_LABELS
from workbench.execution.recorder.probing import Unit
from workbench.formats.runs.layout import Kind

_MOST_OUTPUTS_NAMED = 2
_ONLY_PRINTED = (
    "The job is long and has no optimizer's steps, so it was ended early and its files were not compared. "
    "`--steps` or `steps=` chooses the number of lines. A job that prints fewer is run whole, and its files count."
)
_ONLY_CALLS = (
    "The job is long and had made no optimizer, so it was ended early. `--steps` or `steps=` chooses the number of "
    "calls. With a number beyond its last call, it is run whole."
)


def conclude(search: RecordedSearch, stopped: str | None) -> Investigation:
    runner, fix = search.runner, verified_fix(search)
    findings = [
        Fault(each.cause.value, scrub(each.explanation), each.edit, each.where, fix if each.remedy else None)
        for each in search.confirmed
    ]
    verdict, symptom = _verdict(search, stopped)
    if (pair := search.unexplained) is not None and verdict != "inconclusive":
        explanation = pair.gap.first.summary if pair.gap.first else pair.in_words
        findings.append(Fault(Cause.UNKNOWN.value, explanation, ADVICE[Cause.UNKNOWN].remedy, pair.gap.first))
    recorded = search.as_written.gap if search.as_written and search.as_written.is_recorded else None
    return Investigation(
        provenance=recorded.provenance if recorded else runner.provenance,
        title=runner.target.name,
        verdict=verdict,
        findings=findings,
        runs=search.count,
        seconds=runner.monitor.spent,
        evidence=evidence_of(search),
        symptom=symptom,
        verification=_verification(search),
        gap=recorded,
        stopped=stopped,
        notes=[*search.log.notes, *runner.target.notes],
    )


def with_its_reach(case: Investigation, runs: RecordedRuns) -> Investigation:
    """Say how far the runs went. Printed digits clear no program, and nor does a loop that may not be its main one."""
    steps, unit = runs.reach
    case = replace(case, steps=steps, unit=unit, is_isolated=not runs.runner.target.workspace.in_place)
    if unit == PRINTED_LINE:
        case = replace(case, notes=[_ONLY_PRINTED, *case.notes])
        symptom = ": it printed the same in every run, but its files and final results were not compared"
        return _in_doubt(case, symptom) if case.verdict == "reproducible" else case
    if unit == Unit.MODEL_CALL and case.verdict == "reproducible":
        case = replace(case, notes=[_ONLY_CALLS, *case.notes])
        return _in_doubt(case, ": the runs were equal, but they were ended before any training step or final result")
    return case


def _in_doubt(case: Investigation, symptom: str) -> Investigation:
    return replace(case, verdict="inconclusive", symptom=symptom)


def evidence_of(search: RecordedSearch) -> pl.DataFrame:
    return pl.DataFrame(
        [(each.experiment, each.runs, each.result) for each in search.log.trials], EVIDENCE, orient="row"
    )


def _verdict(search: RecordedSearch, stopped: str | None) -> tuple[Verdict, str]:
    if (pair := search.as_written) is None:
        return "inconclusive", ": no two runs could be compared"
    if pair.varies:
        results = pair.differing_results
        step = f"step {results['step'].min()!r}" if results.height else pair.first_printed_step
        since = f" from {step}" if step else ""
        outputs = sorted(pair.differing_outputs, key=lambda name: name in STREAM_LABELS.values())
        names = [*results.filter(kind=Kind.LOSS)["name"].head(1), *outputs[:_MOST_OUTPUTS_NAMED]]
        if len(outputs) > _MOST_OUTPUTS_NAMED:
            names.append(f"{len(outputs) - _MOST_OUTPUTS_NAMED:,} more")
        return "varies", f"{since} ({'; '.join(names or results['name'].head(1))})"
    if search.confirmed:
        return "fragile", ": two unmodified runs had equal results, but they need not"
    if search.unexplained is not None:
        first = search.unexplained.gap.first
        return "inconclusive", f": the results were equal, but {first.finding if first else 'a later run differed'}"
    if search.doubt:
        return "inconclusive", f": no difference was seen, but {search.doubt}"
    if stopped:
        return "inconclusive", ": no difference was seen so far"
    reach = "" if pair.is_recorded else ", judged by its outputs alone"
    return "reproducible", f": identical in {counted(search.equal_runs, 'run')}{reach}"


def _verification(search: RecordedSearch) -> str:
    if search.equal is None or not search.is_verified:
        return ""
    values = "those lines" if search.runs.reach[1] == PRINTED_LINE else "all outputs"
    if search.equal.is_recorded:
        values = f"all {counted(search.equal.gap.values, 'recorded value')}"
    if not search.confirmed:
        return f"{values.capitalize()} were equal."
    causes = "these causes" if len(search.confirmed) > 1 else "that cause"
    return f"Verified: with {causes} removed, {values} were equal in {counted(search.equal_runs, 'run')}."
