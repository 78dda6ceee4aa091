"""Waits for each kernel before the next is launched."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import Change, Remedy, Situation
from workbench.execution.outside import SERIAL_LAUNCHES


def change(situation: Situation) -> Change | None:
    return Change(environment=SERIAL_LAUNCHES.variables(SERIAL_LAUNCHES.held)) if situation.gpu else None


REMEDY = Remedy(
    "serial-launches",
    "With `CUDA_LAUNCH_BLOCKING=1` no kernels overlap, so a missing wait goes unseen.",
    change,
    hides=frozenset({Cause.MISSING_SYNC, Cause.RACE}),
)
