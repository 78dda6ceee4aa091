"""Does the output follow the clock?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.core.phrases import listed
from workbench.diagnosis.bench import Bench
from workbench.diagnosis.controls.entropy import Clock
from workbench.diagnosis.evidence import Evidence, not_needed

_OTHER_CLOCKS = (Clock(start=1_712_345_678.9), Clock(start=1_798_765_431.2, tick=3e-4))


def run(bench: Bench) -> Iterator[Evidence]:
    held = replace(bench.held, clock=Clock())
    lines = bench.run(held).effects.clock_lines
    if not lines:
        yield not_needed("The function reads no clock.")
        return
    found = bench.contrast((replace(held, label="another clock", clock=clock) for clock in _OTHER_CLOCKS), held)
    if found.treatment is None:
        yield found.evidence("The function reads the clock, but its output does not follow it.")
        return
    subject, hold = f"the clock, read at {listed(lines)}", {"clock": Clock()}
    seeds = [bench.run(replace(each, note_seeds=True)).effects.seeds for each in (held, found.treatment)]
    if seeds[0] != seeds[1]:
        conclusion = "The output follows the clock, and so does the seed of a generator."
        yield found.evidence(conclusion, cause="unseeded-rng", subject=subject, hold=hold)
    elif bench.knowledge.observation.varies:
        remedy = "Keep times out of the result, and end loops by a count and not by a deadline."
        conclusion = "The output follows the clock, which is none of the named causes."
        yield found.evidence(conclusion, cause="unknown", subject=subject, hold=hold, remedy=remedy)
    else:
        yield found.evidence(f"The output follows {subject}, though not from one run to the next.", is_sensitivity=True)
