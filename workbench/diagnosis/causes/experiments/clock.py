"""Does the output follow the clock?"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.core.phrases import listed
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import contrast
from workbench.execution.controls.clock import OTHER_CLOCKS, Clock
from workbench.execution.controls.seed import SeedLog
from workbench.execution.function_runner import FunctionRunner


def run(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    held = runner.held().plus(Clock())
    lines = list(runner.run(held).report(Clock))
    if not lines:
        yield not_needed("The function reads no clock.")
        return
    found = contrast(runner, (held.plus(clock, treatment="another clock") for clock in OTHER_CLOCKS), held)
    if found.treatment is None:
        yield evidence_of(found, "The function reads the clock, but its output does not follow it.")
        return
    subject, hold = f"the clock, read at {listed(lines)}", Clock()
    seeds = [runner.run(each.plus(SeedLog())).report(SeedLog) for each in (held, found.treatment)]
    if seeds[0] != seeds[1]:
        conclusion = "The output follows the clock, and so does the seed of a generator."
        yield evidence_of(found, conclusion, cause=Cause.UNSEEDED_RNG, subject=subject, hold=hold)
    elif runner.as_written.varies:
        remedy = "Keep times out of the result, and end loops by a count and not by a deadline."
        conclusion = "The output follows the clock, which is none of the named causes."
        yield evidence_of(found, conclusion, cause=Cause.UNKNOWN, subject=subject, hold=hold, remedy=remedy)
    else:
        yield evidence_of(
            found, f"The output follows {subject}, though not from one run to the next.", is_sensitivity=True
        )
