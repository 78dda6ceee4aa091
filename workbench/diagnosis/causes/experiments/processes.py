"""Do fresh processes replay the same changes, or each settle on a result of its own?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.core.values import snapshot
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.causes.experiments.generators import NO_PYTHON
from workbench.diagnosis.known_causes import Cause
from workbench.execution.children.child import StillStarting
from workbench.execution.children.children import ChildSpec
from workbench.execution.contrast import contrast
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import HashSeed, Seed
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.observation import Observation, RunLimits
from workbench.execution.outcome import Outcome, output_names, varying_paths
from workbench.execution.runner import Runner
from workbench.execution.separation import Steadiness, counts, differ_between, is_rounding_scale
from workbench.execution.targets.target import CannotRun

Series = list[Outcome]

_FRESH_CHILDREN = tuple(ChildSpec(seed, as_imported=True) for seed in (1, 2, 3, 4))

_RUNS = 8
_MOST_RUNS = 400
_SECONDS = 2.0


def start(runner: FunctionRunner) -> None:
    for spec in _fresh_children(runner):
        runner.start_ahead(spec)


def replay(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    """Finds state that lies beyond our reach: in a library, a C extension, a cache or a kernel's own variables."""
    processes = _fresh_starts(runner, knowledge)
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


def hash_seeds(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    processes = [series[1:] for series in _fresh_starts(runner, knowledge)]
    if len(processes[0]) < 2 and runner.as_written.varies:
        yield not_needed("Too few runs to tell a difference between processes from one between runs.")
        return
    everything = [outcome for series in processes for outcome in series]
    seen = counts(processes[0], everything[len(processes[0]) :])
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
    conclusion = "Each fresh process is stable by itself, but differs from the others."
    yield Evidence(conclusion, *seen, Cause.PROCESS_DEPENDENT, output_names(paths))

    runner.ready(_FRESH_CHILDREN[0])
    same_seed = _collect(runner, knowledge, [_FRESH_CHILDREN[0]])[0][1:]
    if any(differ_between([processes[0], same_seed], path) for path in paths):
        conclusion = "They differ with equal hash seeds too: look for an address, a process id or a seed drawn once."
    else:
        conclusion = "With equal hash seeds they agree: look for a set of strings, or a `hash()` of one."
    seen = counts(processes[0], same_seed)
    yield Evidence(conclusion, *seen, Cause.PROCESS_DEPENDENT, title="fresh processes with equal hash seeds")


def of_a_program(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    """Each of its runs is a fresh process, so the hash seed is a treatment like another."""
    if not runner.situation().libraries:
        yield not_needed(NO_PYTHON)
        return
    if not any(isinstance(control, HashSeed) for control in runner.held_still):
        yield not_needed("PYTHONHASHSEED is set.")
        return
    runner.require(HashSeed)
    others = (HashSeed.of(2 + number) for number in range(runner.affordable(_RUNS, 3)))
    found = contrast(runner, (runner.held().plus(each, treatment="other hash seeds") for each in others))
    if found.treatment is None:
        yield evidence_of(found, "The output is the same for other hash seeds.")
    else:
        conclusion = "The output follows PYTHONHASHSEED: look for a set of strings, or a `hash()` of one."
        yield evidence_of(found, conclusion, cause=Cause.PROCESS_DEPENDENT, subject="the hash seed")


def _from_cold(runner: FunctionRunner, causes: set[Cause], runs: int) -> Iterator[Outcome]:
    """In a child. Seeds and state are held only if they are known causes; else a draw made once would be hidden."""
    restored = snapshot.everything if causes & {Cause.HIDDEN_STATE, Cause.FIRST_CALL} else snapshot.arguments
    seeds = [Seed()] if Cause.UNSEEDED_RNG in causes else []
    held = runner.from_the_start().changed(Restore, chosen=restored)
    held = held.plus(Fill(), ThreadOrder(), StreamOrder(), *seeds, *runner.memory.holds)
    seen, series = Observation(), []
    for outcome in runner.runs([held], RunLimits(3, runs, _SECONDS), seen):
        if outcome.error and seen.runs == 1:
            raise CannotRun(f"In a fresh process the function fails, with {outcome.error}")
        series.append(outcome.sampled())
    yield from series


def _fresh_children(runner: FunctionRunner) -> tuple[ChildSpec, ...]:
    """A small set has few orders, so more hash seeds are better; but each costs a CUDA context."""
    return _FRESH_CHILDREN[:3] if runner.may_need_a_gpu else _FRESH_CHILDREN


def _fresh_starts(runner: FunctionRunner, knowledge: Knowledge) -> list[Series]:
    if _fresh_starts not in runner.memo:
        try:
            runner.memo[_fresh_starts] = _collect(runner, knowledge, _fresh_children(runner))
        except StillStarting:
            raise
        except CannotRun as error:
            runner.memo[_fresh_starts] = error
    if isinstance(found := runner.memo[_fresh_starts], CannotRun):
        raise found
    return found


def _collect(runner: FunctionRunner, knowledge: Knowledge, specs: Sequence[ChildSpec]) -> list[Series]:
    runs = _RUNS if knowledge.causes else min(max(_RUNS, runner.as_written.last_new_result + 2), _MOST_RUNS)
    started = [runner.ready(spec, runner.children.start_up_deadline) for spec in specs]
    try:
        for child in started:
            runner.submit(child, _from_cold, knowledge.causes, runs)
        return [list(runner.results(child)) for child in started]
    finally:
        for spec in specs:
            runner.children.dismiss(spec)


def _only_first_differs(by_run: list[Series], path: str) -> bool:
    later = [outcome for group in by_run[1:] for outcome in group]
    if differ_between([by_run[0], later], path):
        return True
    # The first calls may differ among themselves too. They must then all stand far from stable later calls.
    is_steady = path not in varying_paths(later)
    return is_steady and all(
        differ_between([[first], later], path) and not is_rounding_scale([first, *later], path) for first in by_run[0]
    )
