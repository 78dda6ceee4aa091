"""Does the call read or write beside a buffer?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.core.phrases import listed
from workbench.diagnosis.bench import Bench
from workbench.diagnosis.controls.memory import PATTERNS
from workbench.diagnosis.evidence import Evidence, not_needed


def run(bench: Bench) -> Iterator[Evidence]:
    held = replace(bench.held, guard_all=True)
    first = bench.run(held)
    if first.error:  # it needs its own arrays where they are, or to own their memory
        held = bench.held
        first = bench.run(held)
    buffers = first.effects.guarded + first.effects.buffers
    if not buffers:
        yield not_needed("The function reaches no array that bands could be put around.")
        return
    treatments = [replace(held, label=f"guard bands of {pattern.name}", guard=pattern) for pattern in PATTERNS]
    found = bench.contrast(treatments, held)
    hold = {"guard_all": held.guard_all}
    written = dict.fromkeys(place for outcome in found.treated for place in outcome.effects.overwritten)
    if written:
        places = listed([f"{side} {buffer}" for buffer, side in written])
        subject = listed(list(dict.fromkeys(buffer for buffer, _ in written)))
        yield found.evidence(f"The call wrote to the band {places}.", cause="out-of-bounds", subject=subject, hold=hold)
    if found.treatment is not None:
        subject = bench.blame(found, {name: replace(found.treatment, only=name) for name in buffers})
        conclusion = f"The output changes when the bands beside {subject} hold {found.treatment.guard.name}, not zero."
        yield found.evidence(conclusion, cause="out-of-bounds", subject=subject, hold=hold)
    elif not written:
        yield found.evidence("No band was written to, and the output does not follow what they hold.")
