"""Does the output change when one stream falls behind?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.causes.other_inputs import with_other_inputs
from workbench.diagnosis.causes.trials import explain_variation
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import Contrast, contrast
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.outcome import Outcome
from workbench.execution.runner import Runner
from workbench.execution.separation import standing_out

NO_GPU = "It does not use a GPU."

_MOST_STREAMS = 8
_DELAYED_TRIES = 3  # a delay can miss, as when two streams share a hardware queue


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    if not runner.situation().gpu:
        yield not_needed(NO_GPU)
        return
    runner.require(StreamOrder)
    streams = min(len(runner.baseline()[0].report(StreamOrder)), _MOST_STREAMS)  # a program's are not seen
    tried: list[Outcome] = []
    for serial, treatment, tries in _treatments(runner, streams):
        found = contrast(runner, [treatment], serial, tries=runner.affordable(tries, _DELAYED_TRIES))
        if found.treatment is not None:
            yield from _explained(runner, serial, found, streams)
            return
        tried += found.treated if serial == runner.held() else []
    if streams == 1 and isinstance(runner, FunctionRunner) and (found := _reads_the_last_calls_copy(runner)).treatment:
        conclusion = (
            "When the GPU is delayed, the output follows the inputs of the call before: the host reads a copy that "
            "has not landed yet."
        )
        subject = "a copy to the host"
        yield evidence_of(found, conclusion, cause=Cause.MISSING_SYNC, subject=subject, outputs=found.paths)
        return
    changes = {0: "Letting the launches overlap", 1: "Delaying the one stream"}
    change = changes.get(streams, f"Delaying each of the {streams} streams in turn")
    yield evidence_of(Contrast(runner.baseline(), tried), f"{change} brings no new variation.")


def _reads_the_last_calls_copy(runner: FunctionRunner) -> Contrast:
    """Pinned host memory is reused, so it holds the right answer already unless the last call had other inputs."""
    serial, other = runner.held(), with_other_inputs(runner)
    if other is None:
        return Contrast([], [])
    delayed = serial.plus(StreamOrder(0), treatment="a delayed stream")
    return contrast(runner, [delayed], serial, tries=_DELAYED_TRIES, before_each=other)


def _treatments(runner: Runner, streams: int) -> Iterator[tuple[Conditions, Conditions, int]]:
    for serial in _baselines(runner, streams):
        for number in range(streams):
            yield serial, serial.plus(StreamOrder(number), treatment="a delayed stream"), _DELAYED_TRIES
    if streams != 1:  # streams that write the same memory may agree in either order, and clash only when they overlap
        yield runner.held(), runner.held().minus(StreamOrder, "free streams"), 2 * runner.usual_runs // 5


def _baselines(runner: Runner, streams: int) -> Iterator[Conditions]:
    """A buffer that is read too early may happen to hold the right answer already. Each of these spoils one way."""
    yield runner.held()
    if streams > 1 and isinstance(runner, FunctionRunner):
        yield runner.held().minus(Fill)  # the usual allocator, which hands a freed block to the next taker
        yield from filter(None, [with_other_inputs(runner)])


def _explained(runner: Runner, serial: Conditions, found: Contrast, streams: int) -> Iterator[Evidence]:
    assert found.treatment is not None
    number = (found.treatment.get(StreamOrder) or StreamOrder()).delayed
    subject = "the streams" if number is None else f"stream {number} (in order of first use; 0 is the caller's)"
    change = "the streams run freely" if number is None else f"stream {number} is delayed"
    yield evidence_of(found, f"Against serialised launches, the output changes when {change}.")
    # One stream keeps its own order. Only the host can overtake it, and would do so nearly every time.
    hits = sum(bool(standing_out(found.baseline, outcome)) for outcome in found.treated)
    can_overtake = streams != 1 or hits > len(found.treated) / 2
    outcomes = found.baseline[:2] + found.treated
    for row in explain_variation(runner, [serial, found.treatment], outcomes, list(found.paths), may_trace=False):
        if row.cause in (Cause.RACE, Cause.UNKNOWN) and can_overtake:
            conclusion = f"More than rounding or order changes when {change}: some work does not wait for another."
            row = replace(row, cause=Cause.MISSING_SYNC, subject=subject, conclusion=conclusion)
        yield row
