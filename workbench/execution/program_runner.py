"""Runs a program, each time as a fresh process that starts from the user's files."""

from __future__ import annotations

import linecache
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, Self

from workbench.core.errors import WorkbenchError
from workbench.core.usercode import UserCode
from workbench.execution.controls import exact_atomics
from workbench.execution.controls.code import code_by_library
from workbench.execution.controls.control import AtStart, Conditions, Control, Launch, Situation
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.recording import Recorded
from workbench.execution.controls.seed import HashSeed, Seed
from workbench.execution.controls.shared_fill import SharedFill
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.controls.threads_at_start import OneThread
from workbench.execution.controls.watch import Watcher
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import ProcessLog, errors_in, read_logs
from workbench.execution.injection.session import Injection, plans_folder, running_code, with_exact_atomics
from workbench.execution.monitor import Monitor
from workbench.execution.observation import Observation, RunLimits
from workbench.execution.outcome import Outcome
from workbench.execution.programs.command import Command
from workbench.execution.programs.history import RunHistory, terminating_as_interrupt
from workbench.execution.programs.outcome import ProgramOutcome
from workbench.execution.programs.program_output import LabelledTiming, OutputReader
from workbench.execution.programs.seed_sources import LoggedSeeds, generators_in
from workbench.execution.programs.seeded_timings import following_any_seed
from workbench.execution.runner import Performer, Runner, Task
from workbench.execution.targets.target import Call
from workbench.formats.logs.timings import may_be_simulated

_GPU_LIBRARIES = {"cupy", "torch", "jax", "numba"}
_MOST_VARIANTS = 4
RUNS_PAST_THE_BUDGET = 150


class ProgramRunner(Runner):
    target: Command
    form = AtStart
    usual_runs = 20
    is_each_run_a_process = True
    least_patience_seconds = 30.0

    def __init__(self, command: Command, monitor: Monitor) -> None:
        super().__init__(command, UserCode(), monitor)
        self.held_still = [Fill(), Seed(), StreamOrder(), SharedFill(), OneThread()]
        if HashSeed.is_left_to_chance(command.environment):
            self.held_still.append(HashSeed.of(1))
        self.as_written.outputs = {}
        self._variants: dict[Conditions, Command] = {}
        self._recorded_readers: dict[tuple[Conditions, int | None], OutputReader] = {}
        self._injection: Injection | None = None
        self._building: threading.Thread | None = None
        self._situation: Situation | None = None
        self._leftovers: ExitStack | None = None
        self._tried_timings: set[LabelledTiming] = set()

    def __enter__(self) -> Self:
        linecache.checkcache()  # the source may have been edited since the last verb
        self.enter_context(terminating_as_interrupt())
        self.callback(self.target.workspace.release)
        self.callback(self._drop_leftovers)
        return self

    @property
    def injection(self) -> Injection:
        while self._building is not None and self._building.is_alive():
            self._building.join(0.1)  # a wait without a limit would not end at Ctrl-C
        if self._injection is None:
            self._injection = self.enter_context(Injection())
        return self._injection

    def call(self) -> Call:
        return Call(self.target(), self.target.latest_seconds or 0.0, is_settled=False)

    def observe(self, limits: RunLimits) -> Observation:
        """A failure is a result like another. While there is no other, it goes on until the program is given up."""
        if self._building is None:  # importing CuPy and building take seconds, so that goes on meanwhile
            self._building = threading.Thread(target=lambda: Injection().close(), name="workbench-build", daemon=True)
            self._building.start()
        seen = self.repeat(Conditions(), limits, self.as_written)
        while self.target.history.has_only_failed:
            seen.add(self.run(Conditions()))
        return seen

    def observe_results(self, limits: RunLimits) -> Observation:
        seen = self.observe(limits)
        if seen.varies or not (timings := self.untried(self.target.reader.changed_timings)):
            return seen
        is_native = not self.situation().libraries
        results = following_any_seed(timings, self.target, self._run_logging_seeds, is_native=is_native)
        return self.observe(limits) if self.count_as_results(results) else seen

    def finds_more_results(self) -> bool:
        """Seeded runs would change the files of a program that runs in place."""
        timings = [each for each in self.target.reader.changed_timings if may_be_simulated(each.timing)]
        if not timings or self.target.workspace.in_place:
            return False

        def run(controls: Sequence[Control[Any]]) -> tuple[Outcome, LoggedSeeds]:
            self.monitor.describe("seeded, to tell timings from results")
            made = self._run_logging_seeds(controls)
            self.monitor.advance()
            return made

        with self, self.monitor.counting(self.target.name, None):
            results = following_any_seed(timings, self.target, run, is_native=self.target.is_a_binary)
        return self.count_as_results(results)

    def _run_logging_seeds(self, controls: Sequence[Control[Any]]) -> tuple[Outcome, LoggedSeeds]:
        outcome, logs = self.run(Conditions().plus(*controls)), read_logs(self.injection.folder)
        clock = [entry for log in logs for entry in log.entries["clock"]]
        runs_python = any(log.entries["python"] for log in logs)
        return outcome, LoggedSeeds(generators_in(logs), clock, outcome.seconds, runs_python)

    def untried(self, timings: Sequence[LabelledTiming]) -> list[LabelledTiming]:
        """Give each timing only once, so that no verb repeats another's seeded runs."""
        untried = [each for each in timings if each not in self._tried_timings]
        self._tried_timings.update(timings)
        return untried

    def count_as_results(self, timings: Sequence[LabelledTiming]) -> bool:
        """If there are any, no earlier run can be compared."""
        if not timings:
            return False
        self.target.reader, self.target.history = self.target.reader.counting(timings), RunHistory()
        self.memory.as_written = Observation(gpu=self.as_written.gpu, outputs={})
        for kept in (self._variants, self._recorded_readers, self._baselines):
            kept.clear()
        return True

    def situation(self) -> Situation:
        if self._situation is None and (error := self.run(Conditions().plus(Watcher(self.injection.folder))).error):
            why_not = f"The program fails while it is watched, with {error}"
            self._situation = Situation(frozenset(), self.injection.has_driver, why_unwatched=why_not)
        assert self._situation is not None
        return self._situation

    def perform(self, task: Task, *arguments: Any, slowdown: float = 1.0) -> Iterator[Any]:
        return task(self, *arguments)

    def run_apart(self, *controls: Control[Any]) -> Observation:
        if not controls:
            return self.observe(RunLimits.exactly(self.as_written.runs + 1))
        return self.repeat(Conditions().plus(*controls), RunLimits.exactly(1))

    def fresh_process(self, controls: Sequence[Control[Any]]) -> AbstractContextManager[Performer]:
        return nullcontext(self.perform)

    def _launch_for(self, conditions: Conditions) -> Launch:
        launch = Launch(self.target.environment, self.as_written.gpu)
        for control in conditions.controls:
            assert isinstance(control, AtStart)
            launch.reports[type(control)] = type(control).new_report()
            control.at_start(launch, launch.reports[type(control)])
        if exact_atomics.is_among(conditions.controls):
            launch.mode = launch.mode or Mode.PAUSED
        return launch

    def run(self, conditions: Conditions) -> Outcome:
        if not conditions.controls:
            self.target.history.wait_for_turn()  # off the clock
        return super().run(conditions)

    def _run(self, conditions: Conditions) -> Outcome:
        if not conditions.controls:
            self._drop_leftovers()
            as_written = ProgramOutcome.of_a_run(self.target, self.monitor.during_a_run)
            self.monitor.allow_overrun(RUNS_PAST_THE_BUDGET * as_written.seconds)
            return as_written
        launch = self._launch_for(conditions)
        command = self._variant(conditions, launch)
        if not launch.finds_leftovers:
            self._drop_leftovers()
        elif self._leftovers is None:
            self._leftovers = ExitStack()
            self._leftovers.enter_context(self.target.workspace.carrying_files())
        if launch.is_injected:
            self.injection.clear()
        try:
            outcome: Outcome = ProgramOutcome.of_a_run(command, self.monitor.during_a_run)
        except WorkbenchError as error:
            outcome = Outcome.of_error(error)
            if (failure := command.history.first_failure) is not None:
                outcome.failure = failure.last_line
        if self._situation is None and launch.is_injected and launch.mode is not Mode.ACTIVITY and not outcome.error:
            self._situation = self._situation_from(read_logs(self.injection.folder))
            self.as_written.gpu = self._situation.gpu
        outcome.reports = self._launch_for(conditions).reports  # now that it is known to use a GPU or not
        if exact_atomics.is_among(conditions.controls):
            launches = exact_atomics.Launches.logged_in(read_logs(self.injection.folder))
            if self.injection.why_no_kernels:
                launches.refusals.append(f"{exact_atomics.NOT_IN_BINARIES} {self.injection.why_no_kernels}")
            outcome.reports[exact_atomics.ExactAtomics] = launches
            if not (launches.exact or outcome.error or self.situation().libraries):  # a script's switch keeps no log
                outcome.inconclusive = exact_atomics.CHANGED_NO_KERNEL
        return outcome

    def _variant(self, conditions: Conditions, launch: Launch) -> Command:
        """Runs under the same conditions share a reader, which notes what differs among them."""
        if conditions not in self._variants:
            variables, shared = dict(launch.variables), list(launch.shared)
            if launch.is_injected:
                assert launch.mode is not None
                variables |= self.injection.program_variables(launch.mode, launch.given)
                shared.append(self.injection.folder)
                if exact_atomics.is_among(conditions.controls) and not self.injection.why_no_kernels:
                    variables |= with_exact_atomics()
                    shared.append(plans_folder())
            if launch.lines:
                variables |= running_code(code_by_library(launch.lines), launch.given)
            patience = self.patience(max(control.slowdown for control in conditions.controls))
            timeout = launch.timeout or (patience if self.as_written.runs else None)
            command = self.target.variant(variables, wrapper=launch.wrapper, shared=shared, timeout=timeout)
            if recorded := conditions.get(Recorded):  # each such run has a folder, and so conditions, of its own
                alike = conditions.minus(Recorded), recorded.calls
                command.reader = self._recorded_readers.setdefault(alike, command.reader)
            self._variants[conditions] = command
        self._variants[conditions] = self._variants.pop(conditions)
        if len(self._variants) > _MOST_VARIANTS:
            del self._variants[next(iter(self._variants))]
        return self._variants[conditions]

    def _situation_from(self, logs: list[ProcessLog]) -> Situation:
        libraries = {entry["name"] for log in logs for entry in log.entries["import"]}
        if any(log.entries["python"] for log in logs):
            libraries.add("random")  # which the agent imports for every script
        why_not = next((f"The program cannot be watched: {error}." for error in errors_in(logs)), None)
        gpu = any(log.entries["started"] for log in logs)
        if self.injection.has_driver and self.injection.why_no_kernels:
            why_not, gpu = self.injection.why_no_kernels, not libraries or bool(libraries & _GPU_LIBRARIES)
        lines = dict.fromkeys((entry["file"], entry["line"]) for log in logs for entry in log.entries["listing"])
        return Situation(frozenset(libraries), gpu, why_unwatched=why_not, listing_lines=tuple(lines))

    def _drop_leftovers(self) -> None:
        if self._leftovers is not None:
            self._leftovers.close()
            self._leftovers = None
