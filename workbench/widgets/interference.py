"""A cell that runs beside a widget's task shares its generators and data, so a difference may be the cell's doing."""

from __future__ import annotations

from dataclasses import replace

from workbench.core.errors import WorkbenchError
from workbench.core.result import Result
from workbench.diagnosis.audit.result import Audit
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.invariance.result import Invariance
from workbench.diagnosis.investigation.result import Investigation
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep

_WHY = "a cell ran meanwhile, and may have used the function's random generators or data"
_ADVICE = "Press the button again, and run no cell until it ends."


def after_a_cell_ran(result: Result) -> Result:
    """Make a result that found a difference inconclusive. Raise for one whose evidence has no such form.

    Fixes stand, since they are verified in fresh processes.
    """
    symptom = f": runs differed, but {_WHY}"
    match result:
        case Study():
            return _study(result)
        case Sweep():
            return replace(result, studies=[_study(study) for study in result.studies])
        case Investigation(verdict="varies" | "fragile"):
            return replace(
                result,
                verdict="inconclusive",
                symptom=symptom,
                findings=[],
                verification="",
                diagnosis=None,
                notes=[_ADVICE],
            )
        case Audit(verdict="varies"):
            return replace(result, verdict="inconclusive", inconclusive=_WHY, notes=[*result.notes, _ADVICE])
        case Diagnosis(verdict="varies" | "fragile") | Invariance(invariant=False, inconclusive=None):
            raise WorkbenchError(f"Inconclusive{symptom}. {_ADVICE}")
    return result


def _study(study: Study) -> Study:
    return study if study.distinct == 1 else replace(study, inconclusive=_WHY, notes=[*study.notes, _ADVICE])
