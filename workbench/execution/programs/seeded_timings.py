"""Finds the results among a program's timings and dates: those that follow its seeds, and not its clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from workbench.execution.controls.control import Control
from workbench.execution.controls.recording import is_a_tick
from workbench.execution.monitor import OutOfTime
from workbench.execution.outcome import Outcome
from workbench.execution.programs.command import Command
from workbench.execution.programs.history import wait_for_another_second
from workbench.execution.programs.outcome import ProgramOutcome
from workbench.execution.programs.program_output import LabelledTiming
from workbench.execution.programs.seed_sources import LoggedSeeds, SeedSources
from workbench.execution.targets.target import CannotRun
from workbench.formats.logs.timings import differing, is_a_date

Controls = Sequence[Control[Any]]
Values = dict[LabelledTiming, list[str]]

_OTHER_SEEDS = range(1, 9)
"""A rounded result may be the same under several."""
_AGAIN = (False, True, True, False, True, False)
"""Whether each further run has the other seed. A coarse real timing follows them all less than once in 64 times."""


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
        if first.error:
            return []
        if is_native and not first_log.generators:
            sources = SeedSources.logged(command, first_log, first_log, is_native=True)
            return following_the_seeds(timings, sources, command, lambda each: run(each)[0])
        if not (is_native or first_log.runs_python):  # as where a shell starts a binary
            return following_any_seed(timings, command, run, is_native=True)
        if first_log.generators:
            wait_for_another_second(first.seconds)
        second, second_log = run(controls)
        sources = SeedSources.logged(command, first_log, second_log, is_native=is_native)
        made = [] if sources.has_changing_seeds else [first, second]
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
    """`made` are two runs under seed 0, if there have been any. No run is made once no timing is left."""

    def under(seed: int, *, with_another_clock: bool = False) -> Values:
        return _values_of(run(sources.replaced_by(seed, command, with_another_clock=with_another_clock)))

    def repeating(candidates: list[LabelledTiming], seed: int, changed: Values) -> list[LabelledTiming]:
        for number, is_the_other in enumerate(_AGAIN, 1):
            if candidates:
                # The real time of a random wait follows the seed too, so the last run has another clock.
                again = under(seed if is_the_other else 0, with_another_clock=number == len(_AGAIN))
                candidates = _equal_in(candidates, changed if is_the_other else first, again)
        return candidates

    # A date that is printed from the very reading that seems to be a seed moves with it.
    left = [each for each in timings if not (sources.clock_sites and is_a_date(each.timing))]
    if not left or (sources.is_native and not sources.has_changing_seeds):
        return []
    first, second = map(_values_of, made) if made else (under(0), under(0))
    left = _equal_in(left, first, second)
    for seed in _OTHER_SEEDS if sources.leaves_a_seed_to_chance else _OTHER_SEEDS[:1]:
        if not left:
            break
        other = under(seed)
        candidates = [each for each in differing(first, other) if each in left]
        if sources.clock_sites:
            candidates = [each for each in candidates if not _is_a_stamp(first[each][0], other[each][0], seed)]
        if results := repeating(candidates, seed, other):
            return results
        left = _equal_in(left, first, other)
    return []


def _values_of(outcome: Outcome) -> Values:
    return outcome.timings if isinstance(outcome, ProgramOutcome) else {}


def _equal_in(timings: list[LabelledTiming], one: Values, other: Values) -> list[LabelledTiming]:
    return [each for each in timings if each in one and one[each] == other.get(each)]


def _is_a_stamp(earlier: str, later: str, ticks: int) -> bool:
    with suppress(ValueError):
        return is_a_tick((float(later) - float(earlier)) / ticks)
    return False
