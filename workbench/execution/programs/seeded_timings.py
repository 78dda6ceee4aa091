"""Finds the results among a script's timings and dates: those that follow its seeds, and not its clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from workbench.execution.controls.control import Control
from workbench.execution.controls.recording import FIXED_DURATIONS
from workbench.execution.outcome import Outcome
from workbench.execution.programs.outcome import ProgramOutcome
from workbench.execution.programs.program_output import LabelledTiming
from workbench.formats.logs.timings import differing

SeededRun = Callable[[int, Sequence[Control[Any]]], Outcome]
"""Makes one run under a seed and further controls."""

_SEEDS = (0, 0, 1, 0, 1, 1, 0, 1)
"""A real timing mostly drops out at the second. A coarse one of two values follows all once in 128 times."""
_RUNS = [*((seed, ()) for seed in _SEEDS), (0, (FIXED_DURATIONS,))]
"""The last has another clock, since the real time of a random wait follows the seed too."""


def following_the_seeds(timings: Iterable[LabelledTiming], run: SeededRun) -> list[LabelledTiming]:
    """No run is made once no timing is left."""
    left = list(timings)
    by_seed: dict[int, ProgramOutcome] = {}
    for seed, controls in _RUNS:
        if not left or not isinstance(outcome := run(seed, controls), ProgramOutcome):
            return []
        by_seed.setdefault(seed, outcome)
        for other_seed, other in by_seed.items():
            changed = set(differing(outcome.timings, other.timings))
            left = [each for each in left if each in outcome.timings and (each in changed) == (other_seed != seed)]
    return left
