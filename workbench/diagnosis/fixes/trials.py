"""Tries remedies on a target in fresh processes, and times them against the unmodified target."""

from __future__ import annotations

import math
import os
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from workbench.core.errors import WorkbenchError
from workbench.core.provenance import Provenance
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.causes.verb import diagnose_with
from workbench.diagnosis.remedies import Case
from workbench.execution.controls.control import Conditions, Control, Lines, Setting, Situation
from workbench.execution.controls.restore import ColdStart
from workbench.execution.monitor import OutOfTime
from workbench.execution.observation import Count, Observation, RunLimits
from workbench.execution.programs.command import Command
from workbench.execution.runner import Performer, Runner
from workbench.execution.targets.function import as_function
from workbench.execution.targets.target import CannotRun

LUCK = 0.01
"""Stricter than a diagnosis, since several remedies each get a chance."""

_MOST_DIAGNOSIS_SECONDS, _RUNS_OF_A_DIAGNOSIS = 60.0, 50
_PROCESSES = 2  # a library may choose its kernels anew in each
_IF_PROCESS_DEPENDENT = 8  # which a set of two strings survives less than one time in a hundred
_TIMED_BLOCK = RunLimits(least=1, most=50, seconds=0.02)
_TIMED_ROUNDS, _LEAST_TIMED_ROUNDS, _TIMED_SECONDS = 7, 2, 1.0
_ONLY_THE_AGENT = Setting(lines=(Lines("random"),))


@dataclass
class Trial:
    """The runs with some remedies, or with none."""

    seen: Observation
    processes: int = 0
    slowdown: float | None = None
    error: str | None = None

    @property
    def varies(self) -> bool:
        return self.error is None and self.seen.varies

    @property
    def repeats(self) -> bool:
        return not (self.seen.varies or self.error or self.seen.inconclusive)


class Trials:
    """Every method may raise OutOfTime."""

    case: Case
    """Known after `run_as_written`."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.provenance = runner, runner.target.provenance(Provenance.here())
        self._processes = 1 if runner.is_each_run_a_process else _PROCESSES

    def diagnose(self) -> Diagnosis:
        """The runner keeps the runs, for the trials too. A slow program gets those that it needs at least."""
        runner, whole = self.runner, self.runner.monitor
        seconds = min(_MOST_DIAGNOSIS_SECONDS, whole.budget / 2)
        if runner.is_each_run_a_process and whole.has_default_budget:
            runner.observe(RunLimits.exactly(1))  # to time it
        is_slow = _RUNS_OF_A_DIAGNOSIS * runner.as_written.seconds > seconds
        return diagnose_with(runner, whole.for_a_part(None if is_slow and whole.has_default_budget else seconds))

    def run_as_written(self, limits: RunLimits, *, is_process_dependent: bool) -> Trial:
        """Comes before any `run`, whose times are compared with it."""
        runner = self.runner
        try:
            self._as_written = runner.enter_context(runner.fresh_process([]))
            if runner.is_each_run_a_process:
                trial = Trial(runner.observe_results(limits), runner.as_written.runs)
                runner.target.require_results()
            else:
                trial = self._in_fresh_processes(limits, is_process_dependent)
            ((situation, self.provenance, notes),) = self._as_written(_describe)
        except OutOfTime:
            raise
        except CannotRun as error:
            raise WorkbenchError(f"{runner.target.name} cannot be run in a fresh process. {error}") from error
        if isinstance(target := runner.target, Command):
            self.case = Case(situation, target.environment)
        else:
            self.case = Case(situation, os.environ, as_function(target, "try_fixes"))
        trial.seen.notes = list(dict.fromkeys([*trial.seen.notes, *notes]))
        self._usual_seconds = trial.seen.seconds
        return trial

    def run(self, controls: Sequence[Control[Any]], limits: RunLimits) -> Trial:
        trial = Trial(Observation(outputs={}))
        try:
            while trial.processes < self._processes and not trial.seen.varies:
                with self.runner.fresh_process(controls) as fixed:
                    trial.processes += 1
                    trial.seen.extend(_runs(fixed, controls, _share(limits, self._processes)))
                    trial.slowdown = trial.slowdown or self._slowdown(fixed, controls, trial.seen)
        except OutOfTime:
            raise
        except CannotRun as error:
            trial.error = str(error)
        if self.runner.is_each_run_a_process:
            trial.processes = trial.seen.runs
        return trial

    def _in_fresh_processes(self, limits: RunLimits, is_process_dependent: bool) -> Trial:
        """Also learn from them how many processes a fix must be tried in."""
        by_process = [_runs(self._as_written, [], _share(limits, _PROCESSES))]
        if not self.runner.as_written.runs:
            self.runner.as_written.extend(by_process[0])  # by whose times a hang is told
        wanted = _IF_PROCESS_DEPENDENT if is_process_dependent else _PROCESSES
        while len(by_process) < wanted and len({each.digests[0] for each in by_process}) == 1:
            with self.runner.fresh_process([]) as other:
                by_process.append(_runs(other, [], _share(limits, _PROCESSES)))
        trial = Trial(Observation(outputs={}), len(by_process))
        for each in by_process:
            trial.seen.extend(each)
        if trial.varies and (is_process_dependent or not any(each.varies for each in by_process)):
            firsts = Count.of_digests([each.digests[0] for each in by_process])
            self._processes = max(_IF_PROCESS_DEPENDENT, int(firsts.runs_against_luck(LUCK)) if firsts.differing else 0)
        return trial

    def _slowdown(self, fixed: Performer, controls: Sequence[Control[Any]], seen: Observation) -> float:
        """Quick runs take turns with the baseline's, so that a drift of the machine's speed meets both."""
        if self._usual_seconds > _TIMED_SECONDS:
            return statistics.median(seen.times[1:]) / self._usual_seconds  # the first may have compiled
        # Neither restoring the state nor loading the agent is a cost of the remedy.
        untreated: list[Control[Any]] = [each for each in controls if isinstance(each, ColdStart)]
        if Setting.combined(controls).lines:
            untreated.append(_ONLY_THE_AGENT)
        ratios: list[float] = []
        end = monotonic() + _TIMED_SECONDS
        while len(ratios) < _LEAST_TIMED_ROUNDS or (len(ratios) < _TIMED_ROUNDS and monotonic() < end):
            (plain,) = self._as_written(_repeat, untreated, _TIMED_BLOCK, False)
            treated = _runs(fixed, controls, _TIMED_BLOCK, keeps_outputs=False)
            # Other work on the machine only ever adds time.
            ratios.append(min(treated.times) / (self._usual_seconds if plain.error else min(plain.times)))
            seen.extend(treated)
        return statistics.median(ratios)


def _runs(
    process: Performer, controls: Sequence[Control[Any]], limits: RunLimits, *, keeps_outputs: bool = True
) -> Observation:
    (seen,) = process(_repeat, controls, limits, keeps_outputs)
    if seen.failure or seen.error:
        raise CannotRun(seen.failure or seen.error)
    return seen


def _repeat(
    runner: Runner, controls: Sequence[Control[Any]], limits: RunLimits, keeps_outputs: bool
) -> Iterator[Observation]:
    """A function's process has had the settings from its start."""
    setting = Setting.combined(controls)
    others = [each for each in controls if not isinstance(each, Setting)]
    conditions = Conditions().plus(*others, *([setting] if runner.can_apply(Setting) else []))
    seen = runner.repeat(conditions, limits, Observation(outputs={} if keeps_outputs else None))
    seen.gpu = runner.as_written.gpu
    yield seen


def _describe(runner: Runner) -> Iterator[tuple[Situation, Provenance, list[str]]]:
    situation = runner.situation()
    notes = [f"A remedy may not reach the program. {situation.why_unwatched}"] if situation.why_unwatched else []
    yield situation, runner.provenance, [*runner.target.notes, *notes]


def _share(limits: RunLimits, processes: int) -> RunLimits:
    """Each process makes at least two runs, so that a difference within it can show."""
    least, most = (max(math.ceil(runs / processes), 2) for runs in (limits.least, limits.most))
    return limits._replace(least=least, most=most, seconds=limits.seconds / processes)
