"""Does the call read or write beside a buffer?"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.core.phrases import listed
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import blame, contrast
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.controls.patterns import PATTERNS
from workbench.execution.function_runner import FunctionRunner


def run(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    held = runner.held().plus(GuardBands(everywhere=True))
    first = runner.run(held)
    if first.error:  # it needs its own arrays where they are, or to own their memory
        held = runner.held()
        first = runner.run(held)
    buffers = first.report(GuardBands).names | first.report(Fill).names
    if not buffers:
        yield not_needed("The function reaches no array that bands could be put around.")
        return
    treatments = [held.changed(GuardBands, f"guard bands of {each.name}", pattern=each) for each in PATTERNS]
    found = contrast(runner, treatments, held)
    hold = held[GuardBands]
    reports = (report for each in found.treated for report in (each.report(GuardBands), each.report(Fill)))
    written = dict.fromkeys(place for report in reports for place in report.overwritten)
    if written:
        places = listed([f"{side} {buffer}" for buffer, side in written])
        subject = listed(list(dict.fromkeys(buffer for buffer, _ in written)))
        yield evidence_of(
            found, f"The call wrote to the band {places}.", cause=Cause.OUT_OF_BOUNDS, subject=subject, hold=hold
        )
    if found.treatment is not None:
        subject = blame(runner, found, {name: found.treatment.changed(GuardBands, only=name) for name in buffers})
        pattern = found.treatment[GuardBands].pattern
        conclusion = f"The output changes when the bands beside {subject} hold {pattern.name}, not zero."
        yield evidence_of(found, conclusion, cause=Cause.OUT_OF_BOUNDS, subject=subject, hold=hold)
    elif not written:
        yield evidence_of(found, "No band was written to, and the output does not follow what they hold.")
