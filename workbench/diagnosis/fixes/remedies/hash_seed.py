"""A fixed seed for Python's hashes of strings."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import Change, Remedy, Situation
from workbench.execution.outside import HASH_SEED


def change(situation: Situation) -> Change | None:
    is_random = situation.environment.get("PYTHONHASHSEED", "") in ("", "random")
    return Change(environment=HASH_SEED.variables("0")) if situation.libraries and is_random else None


REMEDY = Remedy(
    "hash-seed",
    "Sets of strings have one order in every process. Sorting them would need no setting.",
    change,
    frozenset({Cause.PROCESS_DEPENDENT}),
)
