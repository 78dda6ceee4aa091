"""Finds the results among a program's timings and dates: those that follow its seeds, and not its clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from workbench.execution.controls.control import Control
from workbench.execution.monitor import OutOfTime
from workbench.execution.outcome import Outcome
from workbench.execution.programs.command import Command
from workbench.execution.programs.history import wait_for_another_second
from workbench.execution.programs.outcome import ProgramOutcome
from workbench.execution.programs.program_output import LabelledTiming
from workbench.execution.programs.seed_sources import LoggedSeeds, SeedSources
from workbench.execution.targets.target import CannotRun
from workbench.formats.logs.timings import differing

Controls = Sequence[Control[Any]]

_SEEDS = (0, 0, 1, 0, 1, 1, 0, 1, 0)
"""A real timing mostly drops out at the second. A coarse one of two values follows all once in 256 times."""


def following_any_seed(
    timings: Iterable[LabelledTiming],
    command: Command,
    run: Callable[[Controls], tuple[Outcome, LoggedSeeds]],
    *,
    is_native: bool,
) -> list[LabelledTiming]:
    """For a program whose seeds no run has logged yet. The first two runs do that."""
    controls = SeedSources(is_native).replaced_by(0, command)
    try:
        first, first_log = run(controls)
        if first.error or (is_native and not first_log.may_take_a_seed(command)):
            return []
        if not (is_native or first_log.runs_python):  # as where a shell starts a binary
            return following_any_seed(timings, command, run, is_native=True)
        if first_log.generators:
            wait_for_another_second(first.seconds)
        second, second_log = run(controls)
        sources = SeedSources.logged(command, first_log, second_log, is_native=is_native)
        if is_native and not sources.are_logged:
            return []
        made = [] if sources.are_logged else [first, second]
        return following_the_seeds(timings, sources, command, lambda each: run(each)[0], made)
    except OutOfTime:
        raise
    except CannotRun:
        return []


def following_the_seeds(
    timings: Iterable[LabelledTiming],
    sources: SeedSources,
    command: Command,
    run: Callable[[Controls], Outcome],
    made: Sequence[Outcome] = (),
) -> list[LabelledTiming]:
    """`made` are the first runs, if there have been some under seed 0. No run is made once no timing is left."""
    left = list(timings)
    by_seed: dict[int, ProgramOutcome] = {}
    for number, seed in enumerate(_SEEDS):
        if not left:
            break
        # The real time of a random wait follows the seed too, so the last run has another clock.
        controls = sources.replaced_by(seed, command, with_another_clock=number == len(_SEEDS) - 1)
        if not isinstance(outcome := made[number] if number < len(made) else run(controls), ProgramOutcome):
            return []
        by_seed.setdefault(seed, outcome)
        for other_seed, other in by_seed.items():
            changed = set(differing(outcome.timings, other.timings))
            left = [each for each in left if each in outcome.timings and (each in changed) == (other_seed != seed)]
    return left
