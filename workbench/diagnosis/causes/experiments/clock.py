"""Does the output follow the clock?"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.core.phrases import listed
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.evidence import Evidence, not_needed
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.execution.controls.clock import OTHER_CLOCKS, Clock
from workbench.execution.controls.seed import SeedLog


def run(runner: ExperimentRunner) -> Iterator[Evidence]:
    held = runner.held.plus(Clock())
    lines = list(runner.run(held).report(Clock))
    if not lines:
        yield not_needed("The function reads no clock.")
        return
    found = runner.contrast((held.plus(clock, treatment="another clock") for clock in OTHER_CLOCKS), held)
    if found.treatment is None:
        yield found.evidence("The function reads the clock, but its output does not follow it.")
        return
    subject, hold = f"the clock, read at {listed(lines)}", Clock()
    seeds = [runner.run(each.plus(SeedLog())).report(SeedLog) for each in (held, found.treatment)]
    if seeds[0] != seeds[1]:
        conclusion = "The output follows the clock, and so does the seed of a generator."
        yield found.evidence(conclusion, cause=Cause.UNSEEDED_RNG, subject=subject, hold=hold)
    elif runner.knowledge.observation.varies:
        remedy = "Keep times out of the result, and end loops by a count and not by a deadline."
        conclusion = "The output follows the clock, which is none of the named causes."
        yield found.evidence(conclusion, cause=Cause.UNKNOWN, subject=subject, hold=hold, remedy=remedy)
    else:
        yield found.evidence(f"The output follows {subject}, though not from one run to the next.", is_sensitivity=True)
