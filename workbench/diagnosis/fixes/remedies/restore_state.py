"""Starts each run from the same state. It changes how a function is measured, and not the function."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import Change, Remedy, Situation


def change(situation: Situation) -> Change | None:
    return None if situation.function is None else Change(restores_state=True)


REMEDY = Remedy(
    "restore-state",
    'Each run starts from the same state, as with `restore="all"`.',
    change,
    frozenset({Cause.HIDDEN_STATE, Cause.INPUT_MUTATION}),
)
