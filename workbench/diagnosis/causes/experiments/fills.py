"""Does the output follow what fresh allocations happen to hold?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from workbench.core.arrays import to_host
from workbench.diagnosis.causes.allocation_sites import find_allocation
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed, not_run
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import Contrast, blame, contrast
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import HOST_MEMORY, Fill
from workbench.execution.controls.patterns import NAN, PATTERNS, Pattern
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.runner import Runner
from workbench.measure.location import Location


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    runner.require(Fill)
    # What a function's first call allocates and keeps is fresh only from a cold start.
    cold_start = filter(None, [runner.from_the_start().get(Restore)])
    for held in dict.fromkeys([runner.held(), runner.held().plus(*cold_start)]):
        found = contrast(runner, [_filled(held, each) for each in PATTERNS], held)
        if found.treatment is not None:
            break
    buffers = found.baseline[0].report(Fill).names
    if found.treatment is None:
        if buffers:
            yield evidence_of(found, "The output is the same for zero, small integers, NaN and large numbers.")
        else:
            yield not_needed("The function made no allocation that could be filled.")
    elif _is_read_too_early(runner, found):
        yield evidence_of(
            found, "The fill shows, but in places that timing decides: the memory is written, only too late."
        )
    else:
        subject = blame(runner, found, {name: found.treatment.changed(Fill, only=name) for name in buffers})
        conclusion = (
            f"The output changes when {subject} starts as {found.treatment[Fill].in_words(subject)}, not as zero."
        )
        where = None
        if HOST_MEMORY in subject and (place := find_allocation(runner, found)):
            subject = f"the memory allocated at {place}"
            where = Location.at(place, runner.target.name, runner.provenance, f"the memory is allocated at {place}")
        yield evidence_of(found, conclusion, cause=Cause.UNINITIALIZED_MEMORY, subject=subject, where=where)
    if (situation := runner.situation()).gpu and situation.why_unwatched:
        yield not_run(situation.why_unwatched, "fill fresh device memory")


def _filled(conditions: Conditions, pattern: Pattern) -> Conditions:
    return conditions.plus(Fill(pattern), treatment=f"allocations filled with {pattern.name}")


def _is_read_too_early(runner: Runner, found: Contrast) -> bool:
    """Memory that nothing writes leaks into the same places in every run. A race moves those places."""
    assert found.treatment is not None
    marked = _filled(found.treatment, NAN)
    is_noisy = bool(varying_paths(found.baseline))
    variants = [marked] * 4 if is_noisy else [marked]
    if found.baseline[0].report(ThreadOrder).tasks:
        variants.append(marked.plus(ThreadOrder("reverse", "patient")))
    if len(variants) == 1 or runner.is_fatal(marked):
        return False
    outcomes = [runner.run(variant) for variant in variants]
    if any(outcome.report(ThreadOrder).unfinished for outcome in outcomes):
        return False
    for path in found.paths:
        places = [_nan_places(outcome, path) for outcome in outcomes]
        # Where the order of the output varies too, only the number of places can be compared.
        if len({len(each) if is_noisy else each.tobytes() for each in places}) == 1:
            return False
    return True


def _nan_places(outcome: Outcome, path: str) -> np.ndarray:
    leaf = outcome.leaves.get(path)
    return np.flatnonzero([] if leaf is None else leaf.format.is_nan(to_host(leaf.bits)))
