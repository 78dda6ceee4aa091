"""Tries changes on a program. Each run is a fresh process, and its whole time counts."""

from __future__ import annotations

import functools
import statistics
import textwrap
from collections.abc import Callable, Mapping
from time import monotonic
from typing import NamedTuple

from workbench.core.devices import driver_version
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks import PACKAGES
from workbench.core.leaf import Leaf
from workbench.core.privacy import scrub
from workbench.core.provenance import Provenance
from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.causes.verb import diagnose
from workbench.diagnosis.fixes.command_line import command_line, variables_for
from workbench.diagnosis.fixes.python_code import script_code
from workbench.diagnosis.fixes.remedy import Change, Situation
from workbench.diagnosis.fixes.trials import Pasteable, RunLimits, TrialRunner, TrialRuns
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import errors_in, read_logs
from workbench.execution.injection.session import Injection, running_code
from workbench.execution.loop import run_loop
from workbench.execution.outcome import Outcome
from workbench.execution.outside import DEVICE_FILL
from workbench.execution.programs.command import Command
from workbench.execution.programs.history import terminating_as_interrupt

_RUNS_OF_A_DIAGNOSIS = 50
_RUNS_OF_THE_DEFAULT_BUDGET = 150
_TIMED_IN_TURN_SECONDS = 1.0  # the time of a longer run drifts less than running it twice would cost
_HUNG_SECONDS, _HUNG_SLOWDOWN = 60, 100
_GPU_LIBRARIES = {"cupy", "torch", "jax", "numba"}


class _FirstRun(NamedTuple):
    seconds: float
    libraries: frozenset[str]
    notes: list[str]


class ProgramTrials(TrialRunner):
    baseline_limits = RunLimits(least=5, most=100, seconds=5.0, differing=4)
    usual_runs = 20

    def __init__(self, command: Command, budget: Budget) -> None:
        super().__init__(budget, command.provenance(Provenance.here()))
        self._command = command
        self.enter_context(terminating_as_interrupt())

    def diagnose(self) -> Diagnosis | None:
        if _RUNS_OF_A_DIAGNOSIS * self._first_run.seconds > self.diagnosis_seconds:
            return None
        return diagnose(self._command, budget=self.diagnosis_seconds, progress=False, stop=self.budget.stop)

    def run_as_written(self, limits: RunLimits, *, is_process_dependent: bool) -> TrialRuns:
        libraries = self._first_run.libraries
        gpu = driver_version() is not None and (not libraries or bool(libraries & _GPU_LIBRARIES))
        self.situation = Situation(libraries, gpu, self._command._environment)
        runs, times = self._repeat(self._command, limits)
        self._usual_seconds = statistics.median(times)
        return runs

    def run(self, changes: Mapping[str, Change], limits: RunLimits) -> TrialRuns:
        variables, given = dict(Change.combined(changes.values()).environment), self._command._environment
        shared = []
        if variables.keys() & DEVICE_FILL.names:
            variables |= self._injection.variables(Mode.PAUSED)
            shared.append(self._injection.folder)
        inside = variables_for(_inside_the_script(changes), given)
        timeout = _HUNG_SECONDS + _HUNG_SLOWDOWN * self._usual_seconds
        fixed = self._command._changed(variables | inside, shared=shared, timeout=timeout, must_succeed=True)
        # Loading the agent is not the remedy's cost.
        plain = self._command._changed(running_code({}, given) if inside else {}, must_succeed=False)
        plain_times: list[float] = []

        def time_as_written() -> None:
            if self._usual_seconds < _TIMED_IN_TURN_SECONDS:
                plain_times.append(_timed(plain.bound((), None))[1])

        try:
            runs, times = self._repeat(fixed, limits, before_each=time_as_written)
        except WorkbenchError as error:
            return TrialRuns(error=_last_words(error))
        # The first run may have compiled kernels, which later ones find in a cache.
        runs.slowdown = statistics.median(times[1:]) / statistics.median(plain_times[1:] or [self._usual_seconds])
        return runs

    def pasteable(self, changes: Mapping[str, Change]) -> Pasteable:
        change = Change.combined(changes.values())
        line = functools.partial(command_line, self._command, _inside_the_script(changes), change)
        shareable = scrub(line(with_own_variables=False))
        return Pasteable(line(with_own_variables=True), shareable, script_code(change.lines))

    @functools.cached_property
    def _first_run(self) -> _FirstRun:
        """It also warms the caches, so it counts for no slowdown."""
        started = monotonic()
        with Injection(with_kernels=False) as injection:
            variables = injection.variables(Mode.PAUSED)
            variables |= running_code(dict.fromkeys(PACKAGES.values(), ""), self._command._environment)
            command = self._command._changed(variables, shared=[injection.folder], must_succeed=False)
            with command.repeated():
                command._run_past_failures()
            logs = read_logs(injection.folder)
        self.budget.make_room_for(_RUNS_OF_THE_DEFAULT_BUDGET * (seconds := monotonic() - started))
        imported = frozenset(entry["name"] for log in logs for entry in log.entries["import"])
        return _FirstRun(
            seconds, imported, [f"No remedy can be applied inside the script: {e}." for e in errors_in(logs)]
        )

    @functools.cached_property
    def _injection(self) -> Injection:
        return self.enter_context(Injection())

    def _repeat(
        self, command: Command, limits: RunLimits, before_each: Callable[[], None] = lambda: None
    ) -> tuple[TrialRuns, list[float]]:
        """With each run's time."""
        command, runs, times, started = command.bound((), None), TrialRuns(), list[float](), monotonic()

        def once(_: int) -> None:
            self.budget.check()
            before_each()
            outcome, seconds = _timed(command)
            times.append(seconds)
            runs.digests.append(outcome.digest)
            runs.keep(outcome.digest, _with_bytes_as_text(outcome, command._reader.as_bytes))

        run_loop(once, limits.most, lambda: limits.is_reached(runs.digests, monotonic() - started))
        runs.processes, runs.inconclusive = len(times), command.inconclusive
        runs.notes = command.notes + self._first_run.notes
        return runs, times


def _timed(command: Command) -> tuple[Outcome, float]:
    return Outcome.of(command(), may_merge=False), command.latest_seconds or 0.0


def _with_bytes_as_text(outcome: Outcome, as_bytes: set[str]) -> list[Leaf]:
    """Like text, a file's bytes are equal or not, and have no distance."""
    return [
        Leaf.of_text(path, str(outcome.digests[path]), is_string=False) if path in as_bytes else leaf
        for path, leaf in outcome.leaves.items()
    ]


def _inside_the_script(changes: Mapping[str, Change]) -> list[str]:
    return [name for name, change in changes.items() if change.lines]


def _last_words(error: WorkbenchError) -> str:
    """Python ends a traceback with the exception."""
    return textwrap.shorten(scrub(str(error).strip().rpartition("\n")[2]), 200, placeholder=" …")
