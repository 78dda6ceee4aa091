"""Seeds the generators that are made without a seed, as by NumPy's `default_rng()`."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedies.seeds import seeding
from workbench.diagnosis.fixes.remedy import Change, Remedy, Situation


def change(situation: Situation) -> Change | None:
    return Change((seeding("wb.seed(0, global_generators=False)"),)) if situation.libraries else None


REMEDY = Remedy(
    "seed-new-generators",
    "Each `default_rng()` and `random.Random()` gets a seed of its own, the same in every run.",
    change,
    frozenset({Cause.UNSEEDED_RNG}),
)
