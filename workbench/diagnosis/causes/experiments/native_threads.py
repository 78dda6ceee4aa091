"""Does a program's output follow the number of its threads, or the order in which they run?"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.diagnosis.by_values import cause_of_outputs
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of
from workbench.diagnosis.causes.thread_sites import Culprit, find_culprits
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import contrast
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.threads_at_start import ORDERS, OneThread, ThreadTurns
from workbench.execution.monitor import OutOfTime
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.place import Place
from workbench.measure.location import Location

_THREADS_UNCLEAR = (
    "Check that no thread reads what another writes in the same loop, as an update in place or a count without an "
    "atomic does. If none does, give each sum a fixed order, which OpenMP's `reduction` lacks: keep a partial sum for "
    "each fixed block, and add those up afterwards. One thread would hide a race, and not cure it."
)
_FIXED_ORDER = (
    "Give the sum a fixed order, which OpenMP's `reduction`, an atomic and a lock all lack: keep a partial sum for "
    "each fixed block of the work, and add those up in order afterwards."
)
_RACE = Cause.RACE, "That region has no atomic, lock or dynamic schedule, so one thread uses what another writes."
_ONE_WRITER = (
    "Read one array and write another, and update none in place. Give a shared count or sum a copy for each "
    "thread, and make a shared temporary `private`. One thread would hide the race, and not cure it."
)
_NO_TIME = "There was no time to tell a race from rounding."
_SUBJECT = "the host's threads"


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    runner.require(OneThread)
    # One thread is no baseline for a program that starts its own, so the sites come first.
    is_unexplained = runner.as_written.varies and not knowledge.causes
    if is_unexplained and (culprits := find_culprits(runner)):
        try:
            judged = _judged(culprits, _with_all_sites(runner))
        except OutOfTime:
            yield from _of_culprits(runner, culprits, [(Cause.UNKNOWN, _NO_TIME)] * len(culprits))
            raise
        yield from _of_culprits(runner, culprits, judged)
        return
    found = contrast(runner, [runner.held().minus(OneThread, "its usual threads")], tries=runner.affordable(12, 3))
    varied = found.treated if found.treatment is not None and varying_paths(found.treated) else []
    try:
        ordered, is_new = _in_other_orders(runner)
    except CannotRun as error:
        if not varied and (error.lacked_time or found.treatment is not None):
            raise
        ordered, is_new = [], False
    groups = [group for group in (varied, ordered if is_new else []) if group]
    has_a_lead = groups or (varying_paths(ordered) and not knowledge.causes)  # its own threads vary the baseline too
    if has_a_lead and not is_unexplained and (culprits := find_culprits(runner)):
        yield from _of_culprits(runner, culprits, _judged(culprits, [found.baseline, varied, ordered]))
        return
    if not groups:
        if found.treatment is None:
            yield evidence_of(
                found, "Its usual number of threads brings no new variation, in any order that was tried."
            )
        else:
            conclusion = "Threads: the output is different with one thread, but stable with either, in any order tried."
            yield evidence_of(found, conclusion, is_sensitivity=True)
        return
    cause, reason = _widest(groups)
    how = "with its usual number of threads" if varied else "when its threads take turns in other orders"
    conclusion = f"The output varies {how}, and not so with one thread. {reason}"
    counts = Count.of(found.baseline), Count.of(groups[0])
    yield Evidence(conclusion, *counts, cause=cause, subject=_SUBJECT, remedy=_remedy(runner, cause))


def _widest(groups: list[list[Outcome]]) -> tuple[Cause, str]:
    """Threads that nearly keep step make a race look like rounding, so the widest gap decides."""
    return max(map(cause_of_outputs, filter(varying_paths, groups)), key=lambda judged: judged[0] is Cause.UNKNOWN)


def _with_all_sites(runner: Runner) -> list[list[Outcome]]:
    """Turns can hide a race beside a sum, and so can a busy machine. So a cause takes runs of both kinds."""
    usual = runner.series([runner.held().minus(OneThread)], runner.affordable(8, 3))
    orders = _orders(runner)
    return [runner.baseline(), usual, runner.series(orders, len(orders))]


def _judged(culprits: list[Culprit], groups: list[list[Outcome]]) -> list[tuple[Cause, str]]:
    """`groups` are runs with all sites at work. A wide gap in those that no site accounts for may be any site's."""
    judged = [_RACE if culprit.is_race else cause_of_outputs(culprit.outcomes) for culprit in culprits]
    if any(cause in (Cause.RACE, Cause.UNKNOWN) for cause, _ in judged):
        return judged
    return [_widest([culprit.outcomes, *groups]) for culprit in culprits]


def _of_culprits(runner: Runner, culprits: list[Culprit], judged: list[tuple[Cause, str]]) -> Iterator[Evidence]:
    for culprit, (cause, reason) in zip(culprits, judged, strict=True):
        place = culprit.place.shown(runner.user)
        finding = f"the output varies with the order of {_in_words(culprit, place)}"
        conclusion = f"With all other threads run serially, {finding}. {reason}"
        if place.line is None:
            conclusion += " To see a line of your own code, compile with `-g`."
        where = None
        if place.line or place.function:
            where = Location.at(place, runner.target.name, runner.provenance, finding)
        counts = Count.of(culprit.serial), Count.of(culprit.outcomes)
        yield Evidence(conclusion, *counts, cause=cause, subject=_SUBJECT, remedy=_remedy(runner, cause), where=where)


def _in_words(culprit: Culprit, place: Place) -> str:
    if place.line:
        return f"the threads {'in the parallel region' if culprit.is_region else 'started'} at {place}"
    within = place.function or culprit.binary
    return f"the threads {'of a parallel region' if culprit.is_region else 'started'} in `{within}`"


def _remedy(runner: Runner, cause: Cause) -> str | None:
    if cause is Cause.UNKNOWN:
        return _THREADS_UNCLEAR
    if cause is Cause.RACE:
        return _ONE_WRITER
    return _FIXED_ORDER if cause is Cause.ROUNDING_ORDER and not runner.situation().libraries else None


def _orders(runner: Runner) -> list[Conditions]:
    usual = runner.held().minus(OneThread)
    return [usual.plus(ThreadTurns(order)) for order in ORDERS[: runner.affordable(len(ORDERS), 3)]]


def _in_other_orders(runner: Runner) -> tuple[list[Outcome], bool]:
    """Give runs whose threads take turns in several orders, and whether those differ where the baseline never does."""
    held, orders = runner.held(), _orders(runner)
    runs = len(orders)

    def differ(outcomes: list[Outcome], baseline: list[Outcome]) -> bool:
        return bool(set(varying_paths(outcomes)) - set(varying_paths(baseline)))

    outcomes = runner.series(orders, runs)
    if all(outcome.error for outcome in outcomes):
        raise CannotRun(f"The program fails when its threads take turns: {outcomes[0].error}")
    if not differ(outcomes, runner.baseline()):
        return outcomes, False
    again = runner.series(orders, runs)
    return outcomes + again, differ(again, runner.baseline() + runner.series([held], runs))
