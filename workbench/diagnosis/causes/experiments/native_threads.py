"""Does a program's output follow the number of its threads, or the order in which they run?"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from workbench.diagnosis.by_values import cause_of_outputs
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.recorded.native_lines import only_parallel_region
from workbench.execution.contrast import contrast
from workbench.execution.controls.threads_at_start import OneThread, ThreadTurns
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.programs.command import Command
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.place import Place
from workbench.measure.location import Location

_THREADS_UNCLEAR = (
    "Check that no thread reads what another writes in the same loop, as an update in place does. If none does, give "
    "each sum a fixed order, which OpenMP's `reduction` lacks: keep a partial sum for each fixed block, and add those "
    "up afterwards. One thread would hide a race, and not cure it."
)


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    runner.require(OneThread)
    found = contrast(runner, [runner.held().minus(OneThread, "its usual threads")], tries=runner.affordable(12, 3))
    varied = found.treated if found.treatment is not None and varying_paths(found.treated) else []
    try:
        ordered = _in_other_orders(runner)
    except CannotRun as error:
        if not varied and (error.lacked_time or found.treatment is not None):
            raise
        ordered = []
    groups = [group for group in (varied, ordered) if group]
    if not groups:
        if found.treatment is None:
            yield evidence_of(
                found, "Its usual number of threads brings no new variation, in any order that was tried."
            )
        else:
            conclusion = "Threads: the output is different with one thread, but stable with either, in any order tried."
            yield evidence_of(found, conclusion, is_sensitivity=True)
        return
    # Threads that nearly keep step make a race look like rounding, so the widest gap decides.
    cause, reason = max(map(cause_of_outputs, groups), key=lambda judged: judged[0] is Cause.UNKNOWN)
    how = "with its usual number of threads" if varied else "when its threads take turns in other orders"
    conclusion = f"The output varies {how}, and not so with one thread. {reason}"
    remedy = _THREADS_UNCLEAR if cause is Cause.UNKNOWN else None
    counts = Count.of(found.baseline), Count.of(groups[0])
    yield Evidence(conclusion, *counts, cause=cause, subject="the host's threads", remedy=remedy, where=_region(runner))


def _region(runner: Runner) -> Location | None:
    command = runner.target
    if not isinstance(command, Command) or runner.situation().libraries:
        return None
    if (line := only_parallel_region((command.cwd or Path()) / command.words[0])) is None:
        return None
    place = Place(*line).shown(runner.user)
    where = Location.at(place, command.name, runner.provenance)
    return dataclasses.replace(where, finding=f"the program's only parallel region is at {place}")


def _in_other_orders(runner: Runner) -> list[Outcome]:
    """Give runs whose threads take turns in several orders, if those differ where the baseline never does."""
    held, runs = runner.held(), runner.affordable(6, 3)
    orders = [held.minus(OneThread).plus(ThreadTurns(order)) for order in range(runs)]

    def differ(outcomes: list[Outcome], baseline: list[Outcome]) -> bool:
        return bool(set(varying_paths(outcomes)) - set(varying_paths(baseline)))

    outcomes = runner.series(orders, runs)
    if all(outcome.error for outcome in outcomes):
        raise CannotRun(f"The program fails when its threads take turns: {outcomes[0].error}")
    if not differ(outcomes, runner.baseline()):
        return []
    again = runner.series(orders, runs)
    return outcomes + again if differ(again, runner.baseline() + runner.series([held], runs)) else []
