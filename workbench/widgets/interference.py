"""A cell that runs beside a widget's task shares its generators and data, so a difference may be the cell's doing."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from workbench.core.phrases import listed
from workbench.core.result import Result
from workbench.diagnosis.audit.result import Audit
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.invariance.result import Invariance, TrialStatus
from workbench.diagnosis.investigation.result import Investigation
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep

_WHY = "a cell ran meanwhile, and may have used the function's random generators or data"
_ADVICE = "Press the button again, and run no cell until it ends."


def after_a_cell_ran(result: Result) -> Result:
    """Make a result that found a difference inconclusive, and keep its evidence.

    Fixes stand, since they are verified in fresh processes.
    """
    match result:
        case Study():
            return _study(result)
        case Sweep():
            return replace(result, studies=[_study(study) for study in result.studies])
        case Investigation(verdict="varies" | "fragile"):
            return replace(
                result,
                verdict="inconclusive",
                symptom=f": runs differed, but {_WHY}",
                findings=[],
                verification="",
                diagnosis=None,
                notes=_notes_on(result),
            )
        case Audit(verdict="varies"):
            return replace(result, verdict="inconclusive", inconclusive=_WHY, notes=[*result.notes, _ADVICE])
        case Diagnosis(verdict="varies" | "fragile"):
            return replace(result, verdict="inconclusive", inconclusive=_WHY, findings=[], notes=_notes_on(result))
        case Invariance(invariant=False, inconclusive=None):
            table = result.table.with_columns(status=pl.lit(TrialStatus.NOT_RUN.value), note=pl.lit("A cell ran."))
            notes = [f"No trial counts, since {_WHY}. {_ADVICE}", f"The trials had shown this. {result.summary}"]
            return replace(result, table=table, varies=False, where=None, notes=notes)
    return result


def _notes_on(result: Diagnosis | Investigation) -> list[str]:
    causes = listed([f"`{cause}`" for cause in result.causes])
    return [f"The experiments pointed to {causes}. {_ADVICE}" if causes else _ADVICE, *result.notes]


def _study(study: Study) -> Study:
    return study if study.distinct == 1 else replace(study, inconclusive=_WHY, notes=[*study.notes, _ADVICE])
