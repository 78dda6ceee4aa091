"""With everything else held still, what variation is left?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.evidence import Evidence, OutOfTime, not_run
from workbench.diagnosis.causes.reasoning.variation import explain
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.diagnosis.causes.trials import LiveTrials
from workbench.execution.observation import Count
from workbench.execution.outcome import varying_paths

_RUNS = 100
_TRACED_RUNS = 4
_MOST_RUNS = 2000
_ENOUGH_DIFFERING = 24


def run(runner: ExperimentRunner) -> Iterator[Evidence]:
    knowledge, held = runner.knowledge, runner.held
    runs, differing = knowledge.observation.count
    is_open = differing and not knowledge.causes
    wanted = min(max(_RUNS, 12 * runs // differing), _MOST_RUNS) if is_open else _RUNS
    outcomes = runner.series([held], runner.affordable(wanted, 3), enough=_ENOUGH_DIFFERING)
    replayed = knowledge.explained_by(Cause.HIDDEN_STATE)
    paths = [path for path in varying_paths(outcomes) if path not in replayed]
    if paths:
        variants = (held,) * min(max(_TRACED_RUNS * len(outcomes) // Count.of(outcomes).differing, _TRACED_RUNS), 40)
        yield from (
            replace(row, variants=variants) for row in explain(outcomes, paths, LiveTrials(runner, [held], outcomes))
        )
    elif is_open and not knowledge.observation.count.would_show_in(len(outcomes)) and len(outcomes) < wanted:
        reason = (
            f"{len(outcomes)} equal runs are too few to tell, since only {differing} of {runs:,} differed as written."
        )
        yield not_run(OutOfTime(reason))
    else:
        but = ", but for the state that cannot be put back" if replayed else ""
        conclusion = f"Nothing varies with seeds, memory, state, threads and streams held still{but}."
        yield Evidence(conclusion, knowledge.observation.count, Count.of(outcomes))
