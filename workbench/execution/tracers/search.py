"""Traces a function under several conditions, until it has the earliest step at which two of its runs differ."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.core.arrays import to_host
from workbench.core.leaf import Leaf
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.patterns import ZERO, Pattern
from workbench.execution.outcome import Outcome
from workbench.execution.runner import Runner
from workbench.execution.tracers.divergence import Divergence, WritePair, by_digest, first_divergence
from workbench.execution.tracers.tracer import RETURNED, Recording, Step, Tracer, Value

_CONFIRMING_RUNS = 4  # an earlier line may differ in some runs only


def earliest_divergence(
    tracer: type[Tracer],
    runner: Runner,
    variants: Sequence[Conditions],
    *,
    seconds: float = 2.0,
    digests: set[str] | None = None,
) -> Divergence | None:
    """Record the variants in turn, for up to `seconds` each, and compare the others with the first.

    `digests` gets those of the outputs.
    """

    def run(conditions: Conditions) -> Outcome:
        outcome = runner.run(conditions)
        if digests is not None:
            digests.add(outcome.digest)
        return outcome

    def has_time() -> bool:
        return runner.monitor.allows(runner.run_seconds)

    def search(keep_from: int, most_steps: float) -> Divergence | None:
        first = run(variants[0].plus(tracer(seconds, most_steps, keep_from)))
        reference = first.report(tracer)
        best: Divergence | None = None
        left = len(variants)
        for variant in variants[1:]:
            outcome = run(variant.plus(tracer(seconds, best.index + 2 if best else most_steps, keep_from)))
            other, fill = outcome.report(tracer), (variant.get(Fill) or Fill()).pattern
            found = first_divergence(reference, other, functools.partial(_unless_unwritten, fill))
            if found is None and outcome.digest != first.digest and not (reference.is_cut_short or other.is_cut_short):
                found = _at_the_end(reference, first, outcome)
            if found is not None and (best is None or found.index < best.index):
                best, left = found, min(left, _CONFIRMING_RUNS)
            left -= 1
            if not left or not has_time():
                break
        return best

    found = search(0, math.inf)
    if found is not None and found.variable is not None and found.leaves is None and has_time():
        again = search(found.index, found.index + 2)  # there was no room for the values by then
        return again if again is not None and again.index == found.index else found
    return found


def _unless_unwritten(fill: Pattern, recording: Recording, pair: WritePair) -> Divergence | None:
    """Judge by digest, but pass over a buffer that only holds another fill."""
    found = by_digest(recording, pair)
    if found is None or not (fill == ZERO or (found.leaves and _differs_where_written(*found.leaves, fill))):
        return None
    earlier = (recording.steps[index] for index in reversed(range(found.index)))
    last_look = next((step for step in earlier if step.scope == found.step.scope and step.changed is not None), None)
    since = last_look.task_steps if last_look else 0
    return _traced_to_its_thread(found, pair.left.value, recording.task_steps[since : found.step.task_steps])


def _differs_where_written(zeroed: Leaf, filled: Leaf, fill: Pattern) -> bool:
    if zeroed.layout != filled.layout:
        return True
    a, b = to_host(zeroed.bits), to_host(filled.bits)
    unwritten = (a == 0) & np.isin(b, fill.bytes(8).view(b.dtype), kind="sort")  # NumPy 2.0's table overflows
    return bool(((a != b) & ~unwritten).any())


def _traced_to_its_thread(found: Divergence, value: Value, task_steps: list[Step]) -> Divergence:
    for step in reversed(task_steps):
        for name, written in (step.changed or {}).items():
            is_same = name == found.variable if value.identity is None else written.identity == value.identity
            if is_same and name not in step.inherited and name != RETURNED:
                return replace(found, step=step, variable=name, seen_at=found.step)
    return found


def _at_the_end(record: Recording, a: Outcome, b: Outcome) -> Divergence | None:
    """The outputs differ, though no value did that was written and could be watched."""
    if not record.steps:
        return None
    path = next((path for path in a.digests if path in b.digests and a.digests[path] != b.digests[path]), None)
    leaves = None if path is None else (a.leaves[path], b.leaves[path])
    return Divergence(len(record.steps), record.steps[-1], RETURNED, leaves)
