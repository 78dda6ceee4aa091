"""Follows a difference that an earlier call left behind to the line that wrote it."""

from __future__ import annotations

import re
from collections import defaultdict

from workbench.execution.controls.control import Conditions
from workbench.execution.runner import Runner
from workbench.execution.tracers.divergence import Divergence
from workbench.execution.tracers.lines import LineTracer
from workbench.execution.tracers.tracer import Value

_NAME = re.compile(r"\w+")


def at_the_write(found: Divergence, runner: Runner, first_call: Conditions, seconds: float) -> Divergence:
    """`found` may only read an array that the call changes further down. The values are those around that change."""
    if not runner.monitor.allows(runner.run_seconds):
        return found
    entry, *steps = runner.run(first_call.plus(LineTracer(seconds))).report(LineTracer).steps or [found.step]
    given: dict[int | None, Value] = {
        value.identity: value for value in (entry.changed or {}).values() if value.identity is not None
    }
    read = set(_NAME.findall(found.step.place.text))
    is_read: dict[int | None, bool] = defaultdict(bool)
    for step in (entry, *steps):
        for name, value in (step.changed or {}).items():
            is_read[value.identity] |= _NAME.findall(name)[0] in read
    writes: dict[int | None, Divergence] = {}
    for index, step in enumerate(steps, 1):
        for name, value in (step.changed or {}).items():
            if value.identity in given and is_read[value.identity] and value.digest != given[value.identity].digest:
                before = given[value.identity]
                leaves = (before.leaf, value.leaf) if before.kept is not None and value.kept is not None else None
                writes.setdefault(value.identity, Divergence(index, step, name, leaves))
    # What was written before `found` was equal there, and what `found` writes may only follow from what it reads.
    later = [write for write in writes.values() if write.index > found.index]
    return next(iter(later or [write for write in writes.values() if write.index == found.index]), found)
