"""Runs a program under controls for the experiments, within a time budget."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.diagnosis.audit.rows import Tallied, tally
from workbench.diagnosis.audit.subjects import ProgramSubject
from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.evidence import Knowledge
from workbench.diagnosis.causes.programs.leftovers import Results, results_of
from workbench.diagnosis.causes.reasoning.by_values import with_facets
from workbench.diagnosis.causes.reasoning.comparing import standing_out
from workbench.diagnosis.causes.runner import Contrast
from workbench.execution import outside
from workbench.execution.controls.control import Conditions
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import ProcessLog, errors_in, read_logs
from workbench.execution.outcome import Outcome
from workbench.execution.outside import OutsideControl
from workbench.execution.programs.command import Command
from workbench.execution.targets.target import CannotRun

Changes = Mapping[OutsideControl, str | None]
"""The controls that get another value than their held one, or with None are let go."""

_CONVINCING = 4  # odd runs, against none in more baseline runs than that
_MOST_PAIRS = 16


class ProgramRunner(ExitStack):
    def __init__(self, command: Command, knowledge: Knowledge, budget: Budget) -> None:
        super().__init__()
        self.command, self.knowledge, self.budget = command, knowledge, budget
        self.watcher = self.enter_context(ProgramSubject(command))
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="workbench-")))
        self.unusable: dict[OutsideControl, str] = {}
        """The controls under which the program fails, with its error."""
        self.share_seconds = 0.0
        self.latest_results: Results = frozenset()
        self.stable_results: Results | None = None
        """What every successful run with everything held still gave."""

    def affordable(self, least: int, most: int) -> int:
        return min(max(int(self.share_seconds / max(self.knowledge.observation.seconds, 1e-3)), least), most)

    def run(self, changes: Changes, variables: Mapping[str, str] | None = None) -> Outcome:
        """A failure is an outcome like any other."""
        self.budget.check(self.knowledge.observation.seconds)
        injection = self.watcher.injection
        injection.clear()
        command = self.under(changes)._changed(variables or {})
        command = command._changed(
            injection.program_variables(Mode.PAUSED, command._environment), shared=[injection.folder]
        )
        try:
            outcome = outcome_of(command)
        except WorkbenchError as error:
            return Outcome.of_error(error)
        self.latest_results = results_of(command._reader)
        return outcome

    def run_baseline(self) -> Outcome:
        if not (outcome := self.run({})).error:
            known = self.latest_results if self.stable_results is None else self.stable_results
            self.stable_results = known & self.latest_results
        return outcome

    def under(self, changes: Changes) -> Command:
        values = {control: None if control in self.unusable else control.held for control in self.controls}
        values |= changes
        variables = {name: text for control, value in values.items() for name, text in control.variables(value).items()}
        return self.command._changed(variables, timeout=30 + 20 * self.knowledge.observation.first_seconds)

    @functools.cached_property
    def controls(self) -> list[OutsideControl]:
        chosen = [outside.SEED, outside.ONE_THREAD, outside.HOST_FILL]
        chosen += [outside.SERIAL_LAUNCHES, outside.DEVICE_FILL, outside.SHARED_FILL]
        if self.command._environment.get("PYTHONHASHSEED", "random") == "random":
            chosen.append(outside.HASH_SEED)
        return chosen

    @functools.cached_property
    def baseline(self) -> list[Outcome]:
        """Runs with everything held still."""
        if (first := self.run_baseline()).error:
            self._find_unusable_controls()
            if (first := self.run_baseline()).error:
                raise CannotRun(f"The program fails with everything held still: {first.error}")
        self.logs = read_logs(self.watcher.injection.folder)
        runs, differing = self.knowledge.observation.count
        wanted = max(6, 4 * runs // differing) if differing else 6
        return [first, *(self.run_baseline() for _ in range(self.affordable(2, min(wanted, 40))))]

    @property
    def is_python(self) -> bool:
        return any(log.entries["python"] for log in self._baseline_logs)

    def require_gpu_controls(self) -> bool:
        """Whether the program uses CUDA, as far as this machine has it."""
        if errors := errors_in(self._baseline_logs):
            raise CannotRun(f"The program cannot be watched: {errors[0]}.")
        if self.watcher.injection.why_no_kernels and self.watcher.injection.has_driver:
            raise CannotRun(self.watcher.injection.why_no_kernels)
        return any(log.entries["started"] for log in self._baseline_logs)

    def needs(self, control: OutsideControl) -> None:
        if self.baseline and control in self.unusable:
            raise CannotRun(f"The program fails under this control: {self.unusable[control]}")

    def contrast(self, control: OutsideControl, values: Sequence[str | None]) -> tuple[Contrast, str | None]:
        """Try each value once. One that stands out must do so again and again, between baseline runs that never do."""
        self.needs(control)
        baseline, treated = list(self.baseline), []
        for value in values:
            treated.append(self.run({control: value}))
            if not (paths := standing_out(self.baseline, treated[-1])):
                continue
            hits = 1
            for _ in range(self.affordable(_CONVINCING + 1, _MOST_PAIRS)):
                baseline.append(self.run_baseline())
                if standing_out(self.baseline, baseline[-1]):
                    self.baseline = baseline  # it varies more than was known
                    return Contrast(baseline, treated), None
                treated.append(self.run({control: value}))
                if (hits := hits + bool(standing_out(self.baseline, treated[-1]))) == _CONVINCING:
                    return Contrast(baseline, treated, Conditions(), tuple(paths)), value
            raise CannotRun(
                f"{hits} of {len(treated)} runs stood out, which is too few to tell. Give a larger `budget=`."
            )
        return Contrast(baseline, treated), None

    @functools.cached_property
    def replayed(self) -> Tallied:
        self.budget.check(self.knowledge.observation.seconds)
        self.watcher.command = self.under({outside.SHARED_FILL: None, outside.SERIAL_LAUNCHES: None})
        try:
            return tally(self.watcher.watched(Mode.REPLAY).logs, self.watcher.user)
        except WorkbenchError as error:
            raise CannotRun(str(error)) from error

    @property
    def _baseline_logs(self) -> list[ProcessLog]:
        return self.logs if self.baseline else []

    def _find_unusable_controls(self) -> None:
        found = {}
        for control in self.controls:
            self.unusable = {other: "" for other in self.controls if other != control}
            if error := self.run({}).error:
                found[control] = error
        self.unusable = found


def outcome_of(command: Command) -> Outcome:
    command()
    outcome = Outcome.of(with_facets(command._reader.latest_values, command._reader.latest_texts))
    outcome.seconds = command.latest_seconds or 0.0
    return outcome
