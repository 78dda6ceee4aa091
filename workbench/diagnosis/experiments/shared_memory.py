"""Does the output follow what shared memory holds when a kernel starts?"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.diagnosis.causes import Cause
from workbench.diagnosis.evidence import Evidence, not_needed
from workbench.diagnosis.runner import ExperimentRunner
from workbench.harness.controls.shared_fill import SharedFill
from workbench.harness.patterns import PATTERNS

REMEDY = "Write each element of a `__shared__` array before any thread reads it. Multiplying by zero is no mask."


def run(runner: ExperimentRunner) -> Iterator[Evidence]:
    if not (runner.knowledge.observation.gpu and runner.cold.reachable.has_raw_kernels):
        yield not_needed("The function reaches no raw kernel.")
        return
    held = runner.held.plus(SharedFill())
    found = runner.contrast(
        (held.plus(SharedFill(each), treatment=f"shared memory filled with {each.name}") for each in PATTERNS), held
    )
    if found.treatment is None:
        yield found.evidence("The output is the same whatever shared memory holds beforehand.")
        return
    conclusion = (
        f"The output changes when shared memory starts as {found.treatment[SharedFill].pattern.name}, not as zero."
    )
    # Without a barrier, a thread reads shared memory before another has written it.
    cause = Cause.UNINITIALIZED_MEMORY
    yield found.evidence(conclusion, cause=cause, subject="shared memory", yields_to=Cause.RACE, remedy=REMEDY)
