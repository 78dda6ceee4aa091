"""Does the output follow what shared memory holds when a kernel starts?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.evidence import Evidence, not_needed
from workbench.diagnosis.causes.experiments.delays import NO_RAW_KERNEL, has_raw_kernels, instrumented
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.execution.controls.control import Conditions, Control
from workbench.execution.controls.delays import Delays
from workbench.execution.controls.patterns import PATTERNS, Pattern
from workbench.execution.controls.shared_fill import SharedFill

REMEDY = "Write each element of a `__shared__` array before any thread reads it. Multiplying by zero is no mask."
_SUBJECT = "shared memory"


def run(runner: ExperimentRunner) -> Iterator[Evidence]:
    if not has_raw_kernels(runner):
        yield not_needed(NO_RAW_KERNEL)
        return
    yield _contrast(runner, runner.held.plus(SharedFill()), SharedFill)


def within_kernels(runner: ExperimentRunner) -> Iterator[Evidence]:
    """A fill between launches is lost if another kernel or process runs after it."""
    if not has_raw_kernels(runner):
        yield not_needed(NO_RAW_KERNEL)
    elif any(row.subject == _SUBJECT for row in runner.knowledge.evidence):
        yield not_needed("The fill between launches has shown it.")
    else:
        yield _contrast(runner, instrumented(runner), Delays)


def _contrast(runner: ExperimentRunner, zeroed: Conditions, control: Callable[[Pattern], Control[Any]]) -> Evidence:
    fills = {zeroed.plus(control(each), treatment=f"shared memory filled with {each.name}"): each for each in PATTERNS}
    found = runner.contrast(fills, zeroed)
    if found.treatment is None:
        return found.evidence("The output is the same whatever shared memory holds beforehand.")
    conclusion = f"The output changes when shared memory starts as {fills[found.treatment].name}, not as zero."
    # Without a barrier, a thread reads shared memory before another has written it.
    cause = Cause.UNINITIALIZED_MEMORY
    return found.evidence(conclusion, cause=cause, subject=_SUBJECT, yields_to=Cause.RACE, remedy=REMEDY)
