"""Fills fresh memory with zeros."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import Change, Remedy, Situation
from workbench.execution.controls.fill import Fill
from workbench.execution.outside import DEVICE_FILL, HOST_FILL


def change(situation: Situation) -> Change:
    if situation.function is not None:
        return Change(controls=(Fill(),))
    return Change(environment={**HOST_FILL.variables(HOST_FILL.held), **DEVICE_FILL.variables(DEVICE_FILL.held)})


REMEDY = Remedy(
    "zero-memory",
    "Memory that nothing wrote is still read, but holds zeros.",
    change,
    hides=frozenset({Cause.UNINITIALIZED_MEMORY, Cause.OUT_OF_BOUNDS}),
)
