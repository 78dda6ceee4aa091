"""Turns a search in recorded runs into a `Diagnosis`."""

from __future__ import annotations

from workbench.core.phrases import listed
from workbench.core.privacy import scrub
from workbench.diagnosis.causes.evidence import Evidence
from workbench.diagnosis.causes.reasoning.conclusion import table_of
from workbench.diagnosis.causes.result import Diagnosis, Finding, Verdict
from workbench.diagnosis.recorded.search import RecordedSearch
from workbench.diagnosis.recorded.trials import Trial
from workbench.execution.observation import Count

_NOTE = "A run is slow, so only a few recorded runs were made. Give a budget to make all the experiments."
_TWO_THAT_DIFFER = Count(2, 1)


def diagnosis_of(search: RecordedSearch, stopped: str | None = None) -> Diagnosis:
    runner, pair = search.runner, search.as_written
    assert pair is not None
    subject = listed(pair.differing_outputs) or "the recorded values"
    unmodified, *treated = search.log.trials
    rows = [Evidence(unmodified.result, Count(unmodified.runs, int(pair.varies)), title="run as written")]
    verdict = _verdict(search, stopped)
    is_a_slow_script = search.runs.are_slow and not search.runs.is_native
    return Diagnosis(
        provenance=pair.gap.provenance if pair.is_recorded else runner.provenance,
        title=runner.target.name,
        verdict=verdict,
        findings=[
            Finding(each.cause.value, scrub(subject), scrub(each.explanation), each.edit, each.where)
            for each in search.confirmed
        ],
        evidence=table_of([*rows, *(_evidence(trial, search) for trial in treated)]),
        sensitivities=[],
        runs=search.equal_runs if verdict == "reproducible" else 2,
        distinct=2 if pair.varies else 1,
        seconds=runner.monitor.spent,
        stopped=stopped,
        notes=[*([_NOTE] if is_a_slow_script else []), *search.log.notes, *runner.target.notes],
        inconclusive=search.doubt if verdict == "inconclusive" else None,
    )


def _verdict(search: RecordedSearch, stopped: str | None) -> Verdict:
    if search.as_written is not None and search.as_written.varies:
        return "varies"
    if search.confirmed:
        return "fragile"
    return "inconclusive" if stopped or search.doubt else "reproducible"


def _evidence(trial: Trial, search: RecordedSearch) -> Evidence:
    """As in any experiment, the control has the suspect fixed, and the treatment leaves it free."""
    for suspect in search.confirmed:
        if suspect.experiment.replace("`", "") == trial.experiment and not trial.differs:
            if suspect.is_proven:  # no runs were compared
                return Evidence(trial.result, cause=suspect.cause, title=trial.experiment)
            return Evidence(trial.result, Count(trial.runs, 0), _TWO_THAT_DIFFER, suspect.cause, title=trial.experiment)
    return Evidence(trial.result, title=trial.experiment)
