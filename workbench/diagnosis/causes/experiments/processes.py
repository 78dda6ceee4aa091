"""Do fresh processes replay the same changes, or each settle on a result of its own?"""

from __future__ import annotations

import math
from collections.abc import Iterator
from time import monotonic

from workbench.core.values import snapshot
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.children import Children, ChildSpec
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, not_needed
from workbench.diagnosis.causes.reasoning.comparing import Steadiness, counts, differ_between, is_rounding_scale
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.execution.children.child import StillStarting
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import Seed
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.harness import starting_from
from workbench.execution.loop import run_loop
from workbench.execution.outcome import Outcome, output_names, varying_paths
from workbench.execution.targets.target import CannotRun

Series = list[Outcome]

FRESH_CHILDREN = tuple(ChildSpec(seed, as_imported=True) for seed in (1, 2, 3))

_RUNS = 8
_MOST_RUNS = 400
_SECONDS = 2.0


def start(children: Children) -> None:
    for spec in _fresh_children(children):
        children.loading(spec)


def replay(children: Children) -> Iterator[Evidence]:
    """Finds state that lies beyond our reach: in a library, a C extension, a cache or a kernel's own variables."""
    processes = _fresh_starts(children)
    runs = min(map(len, processes))
    by_run = [[series[run] for series in processes] for run in range(runs)]
    seen = counts(by_run[0], [outcome for group in by_run[1:] for outcome in group])
    paths = varying_paths([outcome for group in by_run for outcome in group])
    drifting = {path: how for path in paths if runs > 2 and (how := differ_between(by_run[1:], path))}
    at_first = [path for path in paths if path not in drifting and _only_first_differs(by_run, path)]
    if drifting:
        conclusion = "Results change from call to call, and every fresh process goes through the same ones."
        subject = f"state that {output_names(drifting)} depends on, outside Python's variables"
        yield Evidence(conclusion, *seen, Cause.HIDDEN_STATE, subject, outputs=tuple(drifting))
    if noisy := [path for path, how in drifting.items() if how is not Steadiness.EXACT]:
        conclusion = "At the same call, the processes still differ in the last digits."
        yield Evidence(conclusion, *seen, Cause.ROUNDING_ORDER, output_names(noisy))
    if at_first:  # a missing barrier reads what the last launch left in shared memory, which the first cannot
        conclusion = "In every fresh process the first call differs, and the later ones agree."
        yield Evidence(conclusion, *seen, Cause.FIRST_CALL, output_names(at_first), yields_to=Cause.RACE)
    if not drifting and not at_first:
        yield Evidence("Fresh processes show no first call that differs, and replay no sequence of changes.", *seen)


def hash_seeds(children: Children) -> Iterator[Evidence]:
    processes = [series[1:] for series in _fresh_starts(children)]
    if len(processes[0]) < 2 and children.knowledge.observation.varies:
        yield not_needed("Too few runs to tell a difference between processes from one between runs.")
        return
    everything = [outcome for series in processes for outcome in series]
    knowledge, seen = children.knowledge, counts(processes[0], everything[len(processes[0]) :])
    # Timing can settle one way for the life of a process, so what it explains already needs no second cause.
    timed, rounded = (
        knowledge.explained_by(Cause.RACE, Cause.OUTPUT_ORDER, Cause.UNKNOWN),
        knowledge.explained_by(Cause.ROUNDING_ORDER),
    )
    paths = [
        path
        for path in varying_paths(everything)
        if path not in timed
        and differ_between(processes, path)
        and not (path in rounded and is_rounding_scale(everything, path))
    ]
    if not paths:
        yield Evidence(
            f"{len(processes)} fresh processes with different hash seeds show no difference of their own.", *seen
        )
        return
    conclusion = "Each fresh process is steady in itself, but differs from the others."
    yield Evidence(conclusion, *seen, Cause.PROCESS_DEPENDENT, output_names(paths))

    children.loading(FRESH_CHILDREN[0]).wait_until_ready(math.inf)
    same_seed = _collect(children, [FRESH_CHILDREN[0]])[0][1:]
    if any(differ_between([processes[0], same_seed], path) for path in paths):
        conclusion = "They differ with equal hash seeds too: look for an address, a process id or a seed drawn once."
    else:
        conclusion = "With equal hash seeds they agree: look for a set of strings, or a `hash()` of one."
    seen = counts(processes[0], same_seed)
    yield Evidence(conclusion, *seen, Cause.PROCESS_DEPENDENT, title="fresh processes with equal hash seeds")


def from_cold(runner: ExperimentRunner, knowledge: Knowledge, runs: int) -> Iterator[Outcome]:
    """In a child. Seeds and state are held only if they are known causes; else a draw made once would be hidden."""
    runner.begin_experiment(knowledge, _SECONDS, float("inf"))
    causes, end = knowledge.causes, float("inf")
    restored = snapshot.everything if causes & {Cause.HIDDEN_STATE, Cause.FIRST_CALL} else snapshot.arguments
    seeds = [Seed()] if Cause.UNSEEDED_RNG in causes else []
    held = starting_from(runner.cold).changed(Restore, chosen=restored)
    held = held.plus(Fill(), ThreadOrder(), StreamOrder(), *seeds, *knowledge.holds)
    series: Series = []

    def once(run: int) -> None:
        nonlocal end
        outcome = runner.run(held)
        if outcome.error and not run:
            raise CannotRun(f"In a fresh process the function fails, with {outcome.error}")
        series.append(outcome.sampled())
        end = end if run else monotonic() + _SECONDS  # the first call may have compiled

    run_loop(once, runs, lambda: len(series) > 2 and monotonic() > end)
    yield from series


def _fresh_children(children: Children) -> list[ChildSpec]:
    """A small set has few orders, so more hash seeds are better; but each costs a CUDA context."""
    more = [] if children.knowledge.observation.gpu else [ChildSpec(4, as_imported=True)]
    return [*FRESH_CHILDREN, *more]


def _fresh_starts(children: Children) -> list[Series]:
    if _fresh_starts not in children.memo:
        try:
            children.memo[_fresh_starts] = _collect(children, _fresh_children(children))
        except StillStarting:
            raise
        except CannotRun as error:
            children.memo[_fresh_starts] = error
    if isinstance(found := children.memo[_fresh_starts], CannotRun):
        raise found
    return found


def _collect(children: Children, specs: list[ChildSpec]) -> list[Series]:
    knowledge = children.knowledge
    runs = _RUNS if knowledge.causes else min(max(_RUNS, knowledge.observation.last_new_result + 2), _MOST_RUNS)
    started = [children.ready(spec) for spec in specs]
    try:
        for child in started:
            child.submit(from_cold, knowledge, runs)
        return [list(children.results(child)) for child in started]
    finally:
        for spec in specs:
            children.dismiss(spec)


def _only_first_differs(by_run: list[Series], path: str) -> bool:
    later = [outcome for group in by_run[1:] for outcome in group]
    if differ_between([by_run[0], later], path):
        return True
    # The first calls may differ among themselves too. They must then all stand far from steady later calls.
    is_steady = path not in varying_paths(later)
    return is_steady and all(
        differ_between([[first], later], path) and not is_rounding_scale([first, *later], path) for first in by_run[0]
    )
