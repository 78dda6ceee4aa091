"""Seeds the generators that are made without a seed, as by NumPy's `default_rng()`."""

from __future__ import annotations

from workbench.diagnosis.causes import Cause
from workbench.fixes.remedy import Change, Lines, Remedy, Situation

# NumPy takes the entropy for a new generator from this name. The system's own, and so `secrets`, are left alone.
_PATCH = 'mock.patch("numpy.random.bit_generator.randbits", random.Random(0).getrandbits)'


def change(situation: Situation) -> Change | None:
    lines = Lines("numpy", ("import random", "from unittest import mock"), around_the_call=(_PATCH,))
    return Change((lines,)) if "numpy" in situation.libraries else None


REMEDY = Remedy(
    "seed-new-generators",
    "Each `default_rng()` gets a fixed seed. Where the call is your own, give it one there.",
    change,
    frozenset({Cause.UNSEEDED_RNG}),
)
