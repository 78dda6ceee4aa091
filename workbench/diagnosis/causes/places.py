"""Finds the line, operation and kernel of each cause, from the runs that showed it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from workbench.core.provenance import Provenance
from workbench.diagnosis.audit.rows import Row, Symptom
from workbench.diagnosis.by_values import cause_of_replay
from workbench.diagnosis.causes.evidence import Evidence
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.locate.places import at_divergence, can_replay, replay_here, with_culprit
from workbench.diagnosis.locate.writes import at_the_write
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.delays import Delays
from workbench.execution.controls.shared_fill import SharedFill
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.runner import Runner
from workbench.execution.tracers.divergence import Divergence
from workbench.execution.tracers.lines import LineTracer
from workbench.execution.tracers.search import earliest_divergence
from workbench.measure.location import Location

_OF_KERNELS = (Cause.ROUNDING_ORDER, Cause.OUTPUT_ORDER, Cause.RACE, Cause.UNKNOWN)
_MOST_KEPT_BYTES = 4 << 20
_UNTREATED_RUNS = 3


def remember_conditions(runner: Runner, row: Evidence) -> None:
    """Keep those between which a cause showed, in the process that has their arrays."""
    if row.cause and row.variants:
        runner.memo.setdefault(find_places, {}).setdefault(row.cause, row.variants)


def find_places(runner: FunctionRunner, logs: Path, provenance: Provenance) -> Iterator[tuple[Cause, Location]]:
    """A later place for a cause is the better one. Lines come first, since there may be no time for a replay."""
    function, seconds, wanting_kernels = runner.target, min(runner.monitor.seconds_left / 8, 2), {}
    for cause, variants in runner.memo.get(find_places, {}).items():
        where = Location(provenance=provenance, title=function.name)
        found = earliest_divergence(LineTracer, runner, variants, seconds=seconds)
        is_the_noise_itself = cause in _OF_KERNELS or variants[0] == variants[-1]
        if found and (is_the_noise_itself or not _diverges_untreated(runner, variants[0], found, seconds)):
            if cause in (Cause.INPUT_MUTATION, Cause.HIDDEN_STATE):
                found = at_the_write(found, runner, variants[0], seconds)
            is_large = found.leaves is not None and found.leaves[0].nbytes > _MOST_KEPT_BYTES
            where = at_divergence(replace(found, leaves=None) if is_large else found, function.name, provenance, [])
            yield cause, where
        if cause in _OF_KERNELS or variants[0].get(SharedFill) or variants[0].get(Delays):
            wanting_kernels[cause] = where
    if wanting_kernels and (runner.as_written.gpu or can_replay(runner.cold)):
        culprits = replay_here(runner, runner.held(), logs)
        for cause, where in wanting_kernels.items():
            fitting = sorted(culprits, key=lambda row: _cause_of(row) is not cause)
            if (refined := with_culprit(where, fitting, function.user)) is not where:
                yield cause, refined


def _diverges_untreated(runner: Runner, untreated: Conditions, found: Divergence, seconds: float) -> bool:
    """Whether another cause makes runs differ by that step, so that its line says nothing about this one."""
    noise = earliest_divergence(LineTracer, runner, [untreated] * _UNTREATED_RUNS, seconds=seconds)
    return noise is not None and noise.index <= found.index


def _cause_of(row: Row) -> Cause:
    if row.symptom is Symptom.READS_SHARED:
        return Cause.UNINITIALIZED_MEMORY
    return cause_of_replay(row.values, has_type=row.has_type)[0]
