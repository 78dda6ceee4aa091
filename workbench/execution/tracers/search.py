"""Finds the first step at which traced runs differ, whatever the tracer."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.core.arrays import to_host
from workbench.core.leaf import Leaf
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.patterns import ZERO, Pattern
from workbench.execution.outcome import Outcome
from workbench.execution.tracers.tracer import RETURNED, Recording, Step, Tracer, Value

_CONFIRMING_RUNS = 4  # an earlier line may differ in some runs only


@dataclass(frozen=True)
class Divergence:
    index: int
    step: Step
    variable: str | None
    """None where the runs take different branches."""
    leaves: tuple[Leaf, Leaf] | None = None
    seen_at: Step | None = None
    """For a write in another thread: the caller's statement after which it showed."""


def earliest_divergence(
    tracer: type[Tracer],
    run: Callable[[Conditions], Outcome],
    variants: Sequence[Conditions],
    *,
    seconds: float = 2.0,
    go_on: Callable[[], bool] = lambda: True,
) -> Divergence | None:
    """Record the variants in turn, for up to `seconds` each, and compare the others with the first."""

    def search(keep_from: int, most_steps: float) -> Divergence | None:
        first = run(variants[0].plus(tracer(seconds, most_steps, keep_from)))
        reference = first.report(tracer)
        best: Divergence | None = None
        left = len(variants)
        for variant in variants[1:]:
            outcome = run(variant.plus(tracer(seconds, best.index + 2 if best else most_steps, keep_from)))
            other = outcome.report(tracer)
            found = _compare(reference, other, (variant.get(Fill) or Fill()).pattern)
            if found is None and outcome.digest != first.digest and not (reference.is_cut_short or other.is_cut_short):
                found = _at_the_end(reference, first, outcome)
            if found is not None and (best is None or found.index < best.index):
                best, left = found, min(left, _CONFIRMING_RUNS)
            left -= 1
            if not left or not go_on():
                break
        return best

    found = search(0, math.inf)
    if found is not None and found.variable is not None and found.leaves is None and go_on():
        again = search(found.index, found.index + 2)  # there was no room for the values by then
        return again if again is not None and again.index == found.index else found
    return found


def _compare(a: Recording, b: Recording, fill: Pattern) -> Divergence | None:
    values: list[dict[tuple[int, str], Value]] = [{}, {}]
    pending: dict[int, dict[str, None]] = defaultdict(dict)
    tasks_seen: dict[int, int] = defaultdict(int)
    for index, steps in enumerate(zip(a.steps, b.steps, strict=False)):
        if str(steps[0].place) != str(steps[1].place):
            return Divergence(index - 1, a.steps[max(index - 1, 0)], None)
        scope = steps[0].scope
        for side, step in zip(values, steps, strict=True):
            side.update(((scope, name), value) for name, value in (step.changed or {}).items())
            pending[scope].update((name, None) for name in step.changed or () if name not in step.inherited)
        if any(step.changed is None for step in steps):
            continue
        for name in pending.pop(scope, ()):
            left, right = (side.get((scope, name)) for side in values)
            if left is None or right is None or left.digest == right.digest:
                continue
            leaves = (left.leaf, right.leaf) if left.kept is not None and right.kept is not None else None
            found = Divergence(index, steps[0], name, leaves)
            if fill == ZERO or (found.leaves is not None and _differs_where_written(*found.leaves, fill)):
                return _traced_to_its_thread(found, left, a.task_steps[tasks_seen[scope] : steps[0].task_steps])
        tasks_seen[scope] = steps[0].task_steps
    return None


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
