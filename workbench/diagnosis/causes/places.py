"""Finds the line, operation and kernel of each cause, from the runs that showed it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from workbench.core.provenance import Provenance
from workbench.diagnosis.audit.rows import Row, Symptom
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.evidence import Knowledge
from workbench.diagnosis.causes.reasoning.by_values import cause_of_replay
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.diagnosis.locate.places import at_divergence, can_replay, replay_here, with_culprit
from workbench.diagnosis.locate.result import Location
from workbench.execution.controls.delays import Delays
from workbench.execution.controls.shared_fill import SharedFill
from workbench.execution.tracers.lines import LineTracer
from workbench.execution.tracers.search import earliest_divergence

_OF_KERNELS = (Cause.ROUNDING_ORDER, Cause.OUTPUT_ORDER, Cause.RACE, Cause.UNKNOWN)
_MOST_KEPT_BYTES = 4 << 20


def find_places(
    runner: ExperimentRunner, knowledge: Knowledge, seconds: float, logs: Path, provenance: Provenance
) -> Iterator[tuple[Cause, Location]]:
    """A later place for a cause is the better one. Lines come first, since there may be no time for a replay."""
    runner.begin_experiment(knowledge, seconds, seconds)
    function, wanting_kernels = runner.function, {}
    for cause, variants in runner.conditions_by_cause.items():
        where = Location(provenance=provenance, title=function.name)
        if found := earliest_divergence(LineTracer, runner.run, variants, seconds=min(seconds / 8, 2)):
            is_large = found.leaves is not None and found.leaves[0].nbytes > _MOST_KEPT_BYTES
            where = at_divergence(replace(found, leaves=None) if is_large else found, function.name, provenance, [])
            yield cause, where
        if cause in _OF_KERNELS or variants[0].get(SharedFill) or variants[0].get(Delays):
            wanting_kernels[cause] = where
    if wanting_kernels and (knowledge.observation.gpu or can_replay(runner.cold)):
        culprits = replay_here(runner.run, runner.held, logs, function.user)
        for cause, where in wanting_kernels.items():
            fitting = sorted(culprits, key=lambda row: _cause_of(row) is not cause)
            if (refined := with_culprit(where, fitting, function.user)) is not where:
                yield cause, refined


def _cause_of(row: Row) -> Cause:
    if row.symptom is Symptom.READS_SHARED:
        return Cause.UNINITIALIZED_MEMORY
    return cause_of_replay(row.values, has_type=row.has_type)[0]
