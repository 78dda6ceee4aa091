"""Finds the results among a script's timings and dates: those that follow its seeds, as no clock does."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from workbench.execution.outcome import Outcome
from workbench.execution.programs.outcome import ProgramOutcome
from workbench.execution.programs.program_output import LabelledTiming

_SEEDS = (0, 0, 1, 0, 1, 1, 0, 1)
"""A real timing mostly drops out at the second. A coarse one of two values follows all once in 128 times."""


def following_the_seeds(timings: Iterable[LabelledTiming], run: Callable[[int], Outcome]) -> list[LabelledTiming]:
    """`run` makes one run under a seed. None is made once no timing is left."""
    left = list(timings)
    by_seed: dict[int, ProgramOutcome] = {}
    for seed in _SEEDS:
        if not left or not isinstance(outcome := run(seed), ProgramOutcome):
            return []
        by_seed.setdefault(seed, outcome)
        for other_seed, other in by_seed.items():
            differing = set(outcome.timings_unlike(other))
            left = [each for each in left if each in outcome.timings and (each in differing) == (other_seed != seed)]
    return left
