"""Does the output follow the order in which the call's threads run?"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import replace

from workbench.core.phrases import listed
from workbench.diagnosis.bench import Bench
from workbench.diagnosis.comparing import counts, is_rounding_scale, reordered, separated
from workbench.diagnosis.controls.threads import Schedule
from workbench.diagnosis.evidence import Count, Evidence, not_needed
from workbench.diagnosis.outcome import Outcome, varying_paths
from workbench.diagnosis.subject import Conditions
from workbench.diagnosis.variation import explain

_FORWARD, _REVERSE = Schedule("forward", "patient"), Schedule("reverse", "patient")
_IN_TURN = (_FORWARD, _REVERSE, *(Schedule("shuffled", "patient", seed) for seed in range(4)))
_HASTY = (Schedule("forward", "hasty"), Schedule("reverse", "hasty"))
_INTERLEAVED = tuple(Schedule("interleaved", "hasty", seed) for seed in range(4))
_SCHEDULES = (*_IN_TURN[:2], *_HASTY, _INTERLEAVED[0], *_IN_TURN[2:], *_INTERLEAVED[1:])
_FREE_RUNS = 40
_IMPATIENCE = ("TimeoutError", "BrokenBarrierError")  # our own delays can cause these
_OWN_GENERATORS = (
    "Give each piece of work numbers of its own, as with `np.random.default_rng([seed, k])` or "
    "`wb.random.normal(seed, n, item=k)` for piece `k`. A lock around the generator does not help."
)


def run(bench: Bench) -> Iterator[Evidence]:
    bench.needs("threads")
    held, control, knowledge = bench.held, bench.control(), bench.knowledge
    is_open = knowledge.observation.varies and not knowledge.causes
    if not control[0].effects.has_threads and not (is_open and not knowledge.observation.gpu):
        yield not_needed("The function starts no thread and no pool task.")
        return
    # Left to the system, threads may take their timing from random sleeps, which a pinned seed would repeat.
    free = replace(
        held, label="free threads", threads=None, seed=held.seed if "unseeded-rng" in knowledge.causes else None
    )
    schedules = _SCHEDULES[: bench.affordable(len(_SCHEDULES), 2)] if control[0].effects.tasks else ()
    variants = [*(replace(held, label="other thread schedules", threads=each) for each in schedules), free]
    tried = [(variant, bench.run(variant)) for variant in variants if variant.label not in knowledge.fatal]
    tried = [pair for pair in tried if not (pair[1].error or "").startswith(_IMPATIENCE)]
    odd = [pair for pair in tried if separated(control, [pair[1]])]
    if not odd and knowledge.observation.varies:  # a race within one line shows only when threads truly overlap
        runs = bench.affordable(_FREE_RUNS * (10 if is_open else 1))
        tried += [(free, outcome) for outcome in bench.series([free], runs, enough=8)]
        odd = [pair for pair in tried if separated(control, [pair[1]])]
    outcomes = [outcome for _, outcome in tried]
    seen = counts(control, outcomes)
    known = knowledge.explained_by("hidden-state", "race", "unknown")
    paths = [path for path in varying_paths(control[:1] + [outcome for _, outcome in odd]) if path not in known]
    if not odd or not paths:
        yield Evidence("Other orders and fine interleavings of the threads bring no new variation.", *seen)
        return

    yield Evidence("The output follows the order in which the threads run.", *seen)
    if control[0].effects.tasks > 1:
        paths = yield from _shared_generators(bench, paths)
    if not paths:
        return
    telling = [held, *dict.fromkeys(variant for variant, _ in odd)]
    for row in explain(bench, telling, [*control[:2], *(outcome for _, outcome in odd)], paths):
        if row.cause == "race" and _caller_reads_early(dict(tried), control[0], row.outputs):
            conclusion = "The output is steady if the caller waits for its threads, and changes if it runs ahead."
            remedy = "Join every thread, or take every future's `result()`, before reading what it writes."
            row = replace(row, cause="missing-sync", conclusion=conclusion, remedy=remedy)
        yield row


def _shared_generators(bench: Bench, paths: list[str]) -> Generator[Evidence, None, list[str]]:
    """Explains the leaves that follow a generator at which the tasks take turns, and returns the others."""
    held = replace(bench.held, label="tasks whose draws are noted", draws_apart=())
    if held.label in bench.knowledge.fatal:
        return paths
    noted = [bench.run(replace(held, threads=schedule)) for schedule in (_FORWARD, _REVERSE)]
    forward, reverse = (outcome.effects.shared_generators for outcome in noted)
    names = tuple(name for name, tasks in forward.items() if reverse.get(name, tasks) != tasks)
    apart = replace(held, label="a generator for each task", draws_apart=names)
    following = [path for path in bench.contrast([apart]).paths if path in paths] if names else []
    if not following:
        return paths
    variants = [replace(apart, threads=schedule) for schedule in _IN_TURN]
    runs = bench.affordable(2 * len(variants), 4) // 2
    sharing = bench.series([replace(bench.held, threads=schedule) for schedule in _IN_TURN], runs)
    outcomes = bench.series(variants, runs)
    subject = listed([f"`{name}`" for name in names])
    yield Evidence(
        f"Here the threads share the generator {subject}, so timing decides which of them gets which numbers.",
        Count.of(sharing),
        Count.of(outcomes),
        "race",
        subject,
        "give each task its own generator",
        outputs=tuple(following),
        remedy=_OWN_GENERATORS,
    )
    if left := [path for path in varying_paths(outcomes) if path in following]:
        yield from explain(bench, variants, outcomes, left)
    return [path for path in paths if path not in following]


def _caller_reads_early(tried: dict[Conditions, Outcome], control: Outcome, paths: tuple[str, ...]) -> bool:
    """Whether it is the caller's place in the order that matters, and not that of the threads among themselves."""
    results = {variant.threads: outcome for variant, outcome in tried.items()}

    def agree(a: Outcome, b: Outcome) -> bool:
        differing = [path for path in varying_paths([a, b]) if path in paths]
        moved = reordered([a, b], differing)
        return all(path in moved or is_rounding_scale([a, b], path) for path in differing)

    in_turn = [results[schedule] for schedule in _IN_TURN if schedule in results]
    ahead = [results[schedule] for schedule in (_FORWARD, *_HASTY) if schedule in results]
    early = [outcome for outcome in ahead if not agree(control, outcome)]
    return any(outcome.effects.unfinished_tasks for outcome in early) or (
        bool(early) and all(agree(in_turn[0], outcome) for outcome in in_turn[1:])
    )
