"""Tries changes on a function, in child processes. `function_in_a_child` is their side."""

from __future__ import annotations

import functools
import math
import os
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import monotonic

from workbench.core.devices import gpu_available
from workbench.core.errors import WorkbenchError
from workbench.core.privacy import scrub
from workbench.core.provenance import Provenance
from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.evidence import OutOfTime
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.causes.verb import diagnose
from workbench.diagnosis.fixes import function_in_a_child as in_a_child
from workbench.diagnosis.fixes.python_code import code_to_paste, function_code
from workbench.diagnosis.fixes.remedy import Change, Situation
from workbench.diagnosis.fixes.trials import Pasteable, RunLimits, TrialRunner, TrialRuns, runs_against_luck
from workbench.execution.children.child import ChildProcess
from workbench.execution.children.sending import SentFunction
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun

_PROCESSES = 2  # a library may choose its kernels anew in each
_IF_PROCESS_DEPENDENT = 8  # which a set of two strings survives less than one time in a hundred
_MOST_STARTED_AT_ONCE = 6
_TIMED_BLOCK = RunLimits(least=1, most=50, seconds=0.02, differing=50)
_TIMED_ROUNDS, _LEAST_TIMED_ROUNDS, _TIMED_SECONDS = 7, 2, 1.0


class FunctionTrials(TrialRunner):
    baseline_limits = RunLimits(least=6, most=2000, seconds=3.0, differing=12)
    usual_runs = 100

    def __init__(self, function: Function, budget: Budget) -> None:
        super().__init__(budget, Provenance.here())
        self._function, self._sent = function, self.enter_context(SentFunction(function))
        if self._sent.why_not:
            self.close()
            raise WorkbenchError(
                f"Fixes are tried in fresh processes. {self._sent.why_not} Have the function make that part itself, "
                "or put the call in a script and pass wb.Command([...])."
            )
        self._processes = _PROCESSES
        self._waiting: dict[tuple[tuple[str, str], ...], list[ChildProcess]] = defaultdict(list)

    def diagnose(self) -> Diagnosis:
        return diagnose(self._function, budget=self.diagnosis_seconds, progress=False, stop=self.budget.stop)

    def run_as_written(self, limits: RunLimits, *, is_process_dependent: bool) -> TrialRuns:
        runs = TrialRuns()
        try:
            self._as_written = self.enter_context(self._child(Change()))
            by_process = [self._repeat(self._as_written, Change(), _share(limits, _PROCESSES), runs)]
            self._learn_the_situation(runs)
            while len(by_process) < (_IF_PROCESS_DEPENDENT if is_process_dependent else _PROCESSES):
                with self._child(Change()) as child:
                    by_process.append(self._repeat(child, Change(), _share(limits, _PROCESSES), runs))
                if len({digests[0] for digests in by_process}) > 1:
                    break
        except OutOfTime:
            raise
        except CannotRun as error:
            raise WorkbenchError(f"{self._function.name} cannot be run in a fresh process. {error}") from error
        is_steady_within = all(len(set(digests)) == 1 for digests in by_process)
        if runs.varies and (is_process_dependent or is_steady_within):
            self._processes = max(_IF_PROCESS_DEPENDENT, runs_against_luck([digests[0] for digests in by_process]))
        runs.processes = len(by_process)
        return runs

    def run(self, changes: Mapping[str, Change], limits: RunLimits) -> TrialRuns:
        change, runs = Change.combined(changes.values()), TrialRuns()
        try:
            while runs.processes < self._processes and not runs.varies:
                with self._child(change) as child:
                    runs.processes += 1
                    self._repeat(child, change, _share(limits, self._processes), runs)
                    if runs.slowdown is None:
                        runs.slowdown = self._slowdown(child, change, runs)
        except OutOfTime:
            raise
        except CannotRun as error:
            runs.error = str(error)
        return runs

    def pasteable(self, changes: Mapping[str, Change]) -> Pasteable:
        code = code_to_paste(Change.combined(changes.values()), self._function)
        return Pasteable(code, scrub(code))

    def _learn_the_situation(self, runs: TrialRuns) -> None:
        self._as_written.submit(in_a_child.describe)
        (seen,) = self._as_written.results(math.inf, math.inf)
        self.situation = Situation(seen.libraries, seen.gpu, os.environ, self._function, seen.returns_none)
        self.provenance, runs.notes = seen.provenance, seen.notes

    def _repeat(self, child: ChildProcess, change: Change, limits: RunLimits, runs: TrialRuns) -> list[str]:
        """Adds to `runs`, and returns this process's digests."""
        series = _series(child, change, limits, with_outputs=len(runs.outputs) < 2)
        runs.digests += series.runs.digests
        for digest, leaves in series.runs.outputs.items():
            runs.keep(digest, leaves)
        return series.runs.digests

    def _slowdown(self, child: ChildProcess, change: Change, runs: TrialRuns) -> float:
        """Both processes are warm by now. They take turns, so that a drift of the machine's speed meets both."""
        ratios, started = [], monotonic()
        for number in range(_TIMED_ROUNDS):
            if number >= _LEAST_TIMED_ROUNDS and monotonic() - started > _TIMED_SECONDS:
                break
            plain = _series(self._as_written, Change(restores_state=change.restores_state), _TIMED_BLOCK).times
            series = _series(child, change, _TIMED_BLOCK)
            ratios.append(min(series.times) / min(plain))  # other work on the machine only ever adds time
            runs.digests += series.runs.digests
        return statistics.median(ratios)

    @contextmanager
    def _child(self, change: Change) -> Iterator[ChildProcess]:
        """Several start at once, since importing takes longest. Only the one whose turn it is loads the function."""
        self.budget.check()
        waiting = self._waiting[tuple(change.environment.items())]
        if not waiting:
            wanted = self._processes if change.environment else _MOST_STARTED_AT_ONCE
            count = min(wanted, _MOST_STARTED_AT_ONCE, os.cpu_count() or 1)
            waiting += [self._sent.start(change.environment, self.budget.check) for _ in range(count)]
        child = waiting.pop(0)
        code = function_code(change, self._function, in_a_child.FIXED, in_a_child.AS_WRITTEN)
        gpu = self._sent.may_use_gpu and gpu_available()
        try:
            self._sent.set_up(child, functools.partial(in_a_child.runner_for, code), gpu=gpu, as_imported=True)
            yield child
        finally:
            child.close()


def _series(child: ChildProcess, change: Change, limits: RunLimits, *, with_outputs: bool = False) -> in_a_child.Timed:
    child.submit(in_a_child.repeat, change.controls, change.restores_state, limits, with_outputs)
    (series,) = child.results(math.inf, math.inf)
    return series


def _share(limits: RunLimits, processes: int) -> RunLimits:
    """Each process makes at least two runs, so that a difference within it can show."""
    least, most = (max(math.ceil(runs / processes), 2) for runs in (limits.least, limits.most))
    return limits._replace(least=least, most=most, seconds=limits.seconds / processes)
