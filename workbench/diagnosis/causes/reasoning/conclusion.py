"""Turns evidence into a verdict, findings and caveats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.diagnosis.causes.evidence import Evidence, Experiment, Knowledge, Status, not_run
from workbench.diagnosis.causes.result import Finding, Verdict
from workbench.diagnosis.invariance.result import Dependence
from workbench.diagnosis.known_causes import ADVICE, Cause
from workbench.execution.monitor import Ending, OutOfTime
from workbench.execution.observation import Observation
from workbench.execution.outcome import output_names
from workbench.measure import rates, wording

_FEW_RUNS = 50
_RUNS_AFTER_A_LONE_FIRST = 30
_START_UP_SECONDS, _RUNS_OF_A_DIAGNOSIS = 20, 150
_COUNTS = ("control_runs", "control_differing", "treatment_runs", "treatment_differing")
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("experiment", "status"), pl.String),
    **dict.fromkeys(_COUNTS, pl.Int64),
    **dict.fromkeys(("cause", "conclusion"), pl.String),
}


def conclude(
    seen: Observation, knowledge: Knowledge, planned: Sequence[Experiment], ending: Ending | Exception, budget: float
) -> dict[str, Any]:
    """Give the fields of a Diagnosis that follow from the evidence."""
    stopped = ending.value if isinstance(ending, Ending) else f"ended by {type(ending).__name__}"
    reason: object = f"The diagnosis was {stopped}."
    if ending is Ending.OUT_OF_TIME:
        reason = OutOfTime("The time budget was spent.")
    rows = [_as_written(seen), *filter(None, [knowledge.choice_of_process])]
    for experiment in planned:
        for row in knowledge.results.get(experiment, [] if ending is Ending.RUNNING else [not_run(reason)]):
            if row.yields_to in knowledge.causes:
                row = replace(row, cause=None, conclusion=f"{row.conclusion} The `{row.yields_to}` explains that.")
            rows.append(replace(row, title=row.title or experiment.title))
    is_complete = all(_is_done(each, knowledge.results.get(each)) for each in planned if each.is_essential)
    is_unexplained = ending in (Ending.FINISHED, Ending.OUT_OF_TIME) and seen.varies and not knowledge.causes
    if is_unexplained and not is_complete and any(row.lacked_time for row in rows):
        stopped = Ending.OUT_OF_TIME.value
    elif is_unexplained:
        rows.append(_unexplained(seen, is_complete, next((row.remedy for row in rows if row.remedy), None)))
    findings = [
        _finding(cause, found, knowledge) for cause in Cause if (found := [row for row in rows if row.cause == cause])
    ]
    return {
        "verdict": _verdict(seen, bool(findings), is_complete),
        "stopped": stopped,
        "findings": findings,
        "evidence": table_of(rows),
        "sensitivities": [scrub(row.conclusion) for row in rows if row.is_sensitivity],
        "depends_on": [each.value for each in Dependence if any(row.depends_on is each for row in rows)],
        "runs": seen.runs,
        "distinct": len(set(seen.digests)),
        "notes": _notes(seen, rows, None if ending is Ending.STOPPED else budget),
    }


def table_of(rows: Sequence[Evidence]) -> pl.DataFrame:
    return pl.DataFrame([_row(row) for row in rows], _SCHEMA, orient="row")


def _is_done(experiment: Experiment, rows: list[Evidence] | None) -> bool:
    missing = [row for row in rows or () if row.status is Status.NOT_RUN]
    if experiment.may_be_impossible:
        missing = [row for row in missing if row.lacked_time]
    return bool(rows) and not missing


def _as_written(seen: Observation) -> Evidence:
    conclusion = f"{counted(len(set(seen.digests)), 'distinct result')}, the first call included."
    if seen.error:
        conclusion += f" The last call failed, with {seen.error}"
    return Evidence(conclusion, seen.count, title="run as written")


def _unexplained(seen: Observation, is_complete: bool, remedy: str | None) -> Evidence:
    title = "run 0 against the rest"
    if not is_complete:
        conclusion = "But not all of them could be made, so the cause may well be one of the named ones."
        return Evidence(conclusion, cause=Cause.UNKNOWN, subject="the output", title="all")
    if len(set(seen.digests[1:])) == 1 and seen.runs > _RUNS_AFTER_A_LONE_FIRST:
        conclusion = "Only the first call differed. No experiment could bring that state back to try it again."
        return Evidence(conclusion, seen.count, cause=Cause.FIRST_CALL, subject="the output", title=title)
    return Evidence(
        ADVICE[Cause.UNKNOWN].meaning, cause=Cause.UNKNOWN, subject="the output", title="all", remedy=remedy
    )


def _verdict(seen: Observation, has_causes: bool, is_complete: bool) -> Verdict:
    if seen.varies:
        return "varies"
    if has_causes:
        return "fragile"
    return "reproducible" if is_complete else "inconclusive"


def _finding(cause: Cause, rows: list[Evidence], knowledge: Knowledge) -> Finding:
    of_outputs = [row for row in rows if row.subject == output_names(row.outputs)]
    subjects = [row.subject for row in rows if row not in of_outputs]
    subjects.append(output_names(dict.fromkeys(path for row in of_outputs for path in row.outputs)))
    subject = "; ".join(filter(None, dict.fromkeys(subjects)))
    explanation = " ".join(dict.fromkeys([ADVICE[cause].meaning, *(row.conclusion for row in rows)]))
    where = next((row.where for row in rows if row.where), knowledge.places.get(cause))
    return Finding(cause.value, scrub(subject), scrub(explanation), rows[0].remedy or ADVICE[cause].remedy, where)


def _row(row: Evidence) -> tuple[Any, ...]:
    counts = (number for count in (row.baseline, row.treated) for number in count or (None, None))
    return row.title, row.status.value, *counts, row.cause and row.cause.value, scrub(row.conclusion)


def _notes(seen: Observation, rows: list[Evidence], budget: float | None) -> list[str]:
    notes = list(seen.notes)
    if budget is not None and any(row.lacked_time for row in rows):
        needed = max(3 * budget, _START_UP_SECONDS + 4 * seen.first_seconds + _RUNS_OF_A_DIAGNOSIS * seen.seconds)
        notes.append(f"Time ran out. All the experiments need a budget of about {10 * math.ceil(needed / 10)} seconds.")
    if 1 < seen.runs < _FEW_RUNS and not seen.varies:
        rate = wording.percent(rates.excluded_rate(seen.runs))
        notes.append(
            f"The time budget allowed only {seen.runs} unmodified runs, of {seen.seconds:.3g} s each. So few can "
            f"miss a fault that shows in up to {rate} of runs. A larger budget allows more runs."
        )
    reasons: dict[str, list[str]] = {}
    for row in rows:
        if row.status is Status.NOT_RUN:
            reasons.setdefault(scrub(row.conclusion), []).append(row.title)
    return notes + [f"Not run: {listed(titles)}. {reason}" for reason, titles in reasons.items()]
