"""Does the output follow the order in which the call's threads run?"""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterator
from dataclasses import replace

from workbench.core.phrases import listed
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, not_needed
from workbench.diagnosis.causes.reasoning.variation import explain
from workbench.diagnosis.causes.trials import LiveTrials
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import contrast
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.seed import Seed
from workbench.execution.controls.task_generators import TaskGenerators
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.separation import counts, is_rounding_scale, reordered, separated

_FORWARD, _REVERSE = ThreadOrder("forward", "patient"), ThreadOrder("reverse", "patient")
_IN_TURN = (_FORWARD, _REVERSE, *(ThreadOrder("shuffled", "patient", seed) for seed in range(4)))
_HASTY = (ThreadOrder("forward", "hasty"), ThreadOrder("reverse", "hasty"))
_INTERLEAVED = tuple(ThreadOrder("interleaved", "hasty", seed) for seed in range(4))
_SCHEDULES = (*_IN_TURN[:2], *_HASTY, _INTERLEAVED[0], *_IN_TURN[2:], *_INTERLEAVED[1:])
_FREE_RUNS = 40
_IMPATIENCE = (TimeoutError, threading.BrokenBarrierError)  # our own delays can cause these
_OWN_GENERATORS = (
    "Give each piece of work numbers of its own, as with `np.random.default_rng([seed, k])` or "
    "`wb.random.normal(seed, n, item=k)` for piece `k`. A lock around the generator does not help."
)


def run(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    runner.require(ThreadOrder)
    held, baseline = runner.held(), runner.baseline()
    is_open = runner.as_written.varies and not knowledge.causes
    if not baseline[0].report(ThreadOrder).any and not (is_open and not runner.as_written.gpu):
        yield not_needed("The function starts no thread and no pool task.")
        return
    # Left to the system, threads may take their timing from random sleeps, which a fixed seed would repeat.
    free = (held if Cause.UNSEEDED_RNG in knowledge.causes else held.minus(Seed)).minus(ThreadOrder, "free threads")
    schedules = _SCHEDULES[: runner.affordable(len(_SCHEDULES), 2)] if baseline[0].report(ThreadOrder).tasks else ()
    variants = [*(held.plus(each, treatment="other thread schedules") for each in schedules), free]
    tried = [(variant, runner.run(variant)) for variant in variants if not runner.is_fatal(variant)]
    tried = [pair for pair in tried if not isinstance(pair[1].raised, _IMPATIENCE)]
    odd = [pair for pair in tried if separated(baseline, [pair[1]])]
    if not odd and runner.as_written.varies:  # a race within one line shows only when threads truly overlap
        runs = runner.affordable(_FREE_RUNS * (10 if is_open else 1))
        tried += [(free, outcome) for outcome in runner.series([free], runs, enough=8)]
        odd = [pair for pair in tried if separated(baseline, [pair[1]])]
    outcomes = [outcome for _, outcome in tried]
    seen = counts(baseline, outcomes)
    known = knowledge.explained_by(Cause.HIDDEN_STATE, Cause.RACE, Cause.UNKNOWN)
    paths = [path for path in varying_paths(baseline[:1] + [outcome for _, outcome in odd]) if path not in known]
    if not odd or not paths:
        yield Evidence("Other orders and fine interleavings of the threads bring no new variation.", *seen)
        return

    yield Evidence("The output follows the order in which the threads run.", *seen)
    if baseline[0].report(ThreadOrder).tasks > 1:
        paths = yield from _shared_generators(runner, paths)
    if not paths:
        return
    telling = [held, *dict.fromkeys(variant for variant, _ in odd)]
    outcomes = [*baseline[:2], *(outcome for _, outcome in odd)]
    for row in explain(outcomes, paths, LiveTrials(runner, telling, outcomes)):
        if row.cause == Cause.RACE and _caller_reads_early(dict(tried), baseline[0], row.outputs):
            conclusion = "The output is stable if the caller waits for its threads, and changes if it runs ahead."
            remedy = "Join every thread, or take every future's `result()`, before reading what it writes."
            row = replace(row, cause=Cause.MISSING_SYNC, conclusion=conclusion, remedy=remedy)
        yield replace(row, variants=tuple(telling))


def _shared_generators(runner: FunctionRunner, paths: list[str]) -> Generator[Evidence, None, list[str]]:
    """Explains the leaves that follow a generator that the tasks share, and returns the others."""
    held = runner.held().plus(TaskGenerators(), treatment="tasks whose draws are noted")
    if runner.is_fatal(held):
        return paths
    noted = [runner.run(held.plus(schedule)) for schedule in (_FORWARD, _REVERSE)]
    forward, reverse = (outcome.report(TaskGenerators) for outcome in noted)
    names = tuple(name for name, tasks in forward.items() if reverse.get(name, tasks) != tasks)
    apart = held.plus(TaskGenerators(names), treatment="a generator for each task")
    following = [path for path in contrast(runner, [apart]).paths if path in paths] if names else []
    if not following:
        return paths
    variants = [apart.plus(schedule) for schedule in _IN_TURN]
    runs = runner.affordable(2 * len(variants), 4) // 2
    sharing = runner.series([runner.held().plus(schedule) for schedule in _IN_TURN], runs)
    outcomes = runner.series(variants, runs)
    subject = listed([f"`{name}`" for name in names])
    yield Evidence(
        f"Here the threads share the generator {subject}, so timing decides which of them gets which numbers.",
        Count.of(sharing),
        Count.of(outcomes),
        Cause.RACE,
        subject,
        "give each task its own generator",
        outputs=tuple(following),
        remedy=_OWN_GENERATORS,
    )
    if left := [path for path in varying_paths(outcomes) if path in following]:
        yield from explain(outcomes, left, LiveTrials(runner, variants, outcomes))
    return [path for path in paths if path not in following]


def _caller_reads_early(tried: dict[Conditions, Outcome], baseline: Outcome, paths: tuple[str, ...]) -> bool:
    """Whether it is the caller's place in the order that matters, and not that of the threads among themselves."""
    results = {variant.get(ThreadOrder): outcome for variant, outcome in tried.items()}

    def agree(a: Outcome, b: Outcome) -> bool:
        differing = [path for path in varying_paths([a, b]) if path in paths]
        moved = reordered([a, b], differing)
        return all(path in moved or is_rounding_scale([a, b], path) for path in differing)

    in_turn = [results[schedule] for schedule in _IN_TURN if schedule in results]
    ahead = [results[schedule] for schedule in (_FORWARD, *_HASTY) if schedule in results]
    early = [outcome for outcome in ahead if not agree(baseline, outcome)]
    return any(outcome.report(ThreadOrder).unfinished for outcome in early) or (
        bool(early) and all(agree(in_turn[0], outcome) for outcome in in_turn[1:])
    )
