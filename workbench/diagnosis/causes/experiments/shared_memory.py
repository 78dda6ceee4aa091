"""Does the output follow what shared memory holds when a kernel starts?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from workbench.core.cuda.cxx_names import short_name
from workbench.diagnosis.audit.rows import Symptom
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.causes.experiments.delays import NO_RAW_KERNEL, instrumented
from workbench.diagnosis.causes.experiments.streams import NO_GPU
from workbench.diagnosis.causes.replays import has_watched_kernels, place_of, replays
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import contrast
from workbench.execution.controls.control import Conditions, Control
from workbench.execution.controls.delays import Delays
from workbench.execution.controls.patterns import PATTERNS, Pattern
from workbench.execution.controls.shared_fill import SharedFill
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.runner import Runner

_SUBJECT = "shared memory"
_FINDING: dict[str, Any] = {
    "cause": Cause.UNINITIALIZED_MEMORY,
    "subject": _SUBJECT,
    "yields_to": Cause.RACE,  # without a barrier, a thread reads shared memory before another has written it
    "remedy": "Write each element of a `__shared__` array before any thread reads it. Multiplying by zero is no mask.",
}


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    if isinstance(runner, FunctionRunner):
        yield _between_launches(runner) if runner.has_raw_kernels else not_needed(NO_RAW_KERNEL)
    elif has_watched_kernels(runner):
        yield _with_its_reader(runner, _between_launches(runner))
    else:
        yield not_needed(NO_GPU)


def _between_launches(runner: Runner) -> Evidence:
    return _contrast(runner, runner.held().plus(SharedFill()), SharedFill)


def _with_its_reader(runner: Runner, row: Evidence) -> Evidence:
    """Name the kernel by its replays. Those also show it where the fill was lost to another process on the GPU."""
    readers = (each for each in replays(runner).culprits if each.symptom is Symptom.READS_SHARED)
    if (reader := next((each for each in readers if not each.stays_inside), None)) is None:
        return row
    if row.cause is None:
        conclusion = (
            f"Replayed, `{short_name(reader.place.kernel or '')}` changes its output if shared memory starts as NaN, "
            "not as zero. That was not seen to reach the output."
        )
        row = Evidence(conclusion, **_FINDING)
    return replace(row, where=place_of(runner, reader))


def within_kernels(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    """A fill between launches is lost if another kernel or process runs after it."""
    if not runner.has_raw_kernels:
        yield not_needed(NO_RAW_KERNEL)
    elif any(row.subject == _SUBJECT for row in knowledge.evidence):
        yield not_needed("The fill between launches has shown it.")
    else:
        yield _contrast(runner, instrumented(runner), Delays)


def _contrast(runner: Runner, zeroed: Conditions, control: Callable[[Pattern], Control[Any]]) -> Evidence:
    fills = {zeroed.plus(control(each), treatment=f"shared memory filled with {each.name}"): each for each in PATTERNS}
    found = contrast(runner, fills, zeroed)
    if found.treatment is None:
        return evidence_of(found, "The output is the same whatever shared memory holds beforehand.")
    conclusion = f"The output changes when shared memory starts as {fills[found.treatment].name}, not as zero."
    return evidence_of(found, conclusion, **_FINDING)
