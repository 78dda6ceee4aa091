"""Makes recorded runs of a program under controls, and compares them."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.execution.controls.control import Conditions, Control, Setting
from workbench.execution.controls.recording import GivenSeeds, Recorded
from workbench.execution.injection.logs import Entry, read_logs
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.programs.outcome import ProgramOutcome
from workbench.execution.recorder.probing import chosen_steps
from workbench.execution.targets.target import CannotRun
from workbench.formats.runs.layout import Kind, Level, Window
from workbench.formats.runs.reading import OF_OPERATIONS, RecordedRun, read_run
from workbench.formats.runs.writing import claim
from workbench.measure.runs.result import RunComparison
from workbench.measure.runs.verb import compare_recordings

SECONDS_OF_STEPS = 20.0


class Treatment(NamedTuple):
    """The controls of a run. Settings add up, where `Conditions` would keep only the last."""

    controls: tuple[Control[Any], ...] = ()
    fill: float | None = None
    """What PyTorch's `empty` gives."""

    def plus(self, other: Treatment) -> Treatment:
        return Treatment((*self.controls, *other.controls), self.fill if other.fill is None else other.fill)

    def conditions(self, *own: Control[Any]) -> Conditions:
        others = [each for each in self.controls if not isinstance(each, Setting)]
        return Conditions().plus(*own, *others, Setting.combined(self.controls))


@dataclass
class Run:
    recording: RecordedRun
    outcome: ProgramOutcome
    generators: list[Entry]
    """What its processes logged of seeds and draws."""

    @property
    def step_seconds(self) -> float | None:
        return max((each.step_seconds for each in self.recording.processes if each.step_seconds), default=None)


@dataclass
class Pair:
    a: Run
    b: Run
    gap: RunComparison

    @property
    def differing_outputs(self) -> list[str]:
        """The streams and files that differ."""
        a, b = self.a.outcome, self.b.outcome
        return (
            [name for name in a.parts | b.parts if a.parts.get(name) != b.parts.get(name)]
            if a.digest != b.digest
            else []
        )

    @property
    def differs(self) -> bool:
        return self.gap.first is not None or self.a.outcome.digest != self.b.outcome.digest

    @property
    def differing_results(self) -> pl.DataFrame:
        """The model's own values that differ, and not those of single operations."""
        return self.gap.table.filter(~pl.col("equal"), ~pl.col("kind").is_in([*OF_OPERATIONS, Kind.GENERATOR]))

    @property
    def progress(self) -> tuple[Any, ...]:
        """Is greater the later the runs diverge."""
        if (first := self.gap.first) is None:
            return (1,) if self.differs else (2,)
        rows = self.gap.table.filter(
            pl.col("kind") != Kind.GENERATOR, pl.col("rank").eq_missing(first.rank), step=first.step or 0
        )
        is_here = (rows["name"] == first.variable) & ~rows["equal"]
        return 0, first.step or 0, (is_here if is_here.any() else ~rows["equal"]).arg_max() or 0


class RecordedRuns:
    """All end after the same step: the one that is given, or else the one at which the first run's time was up."""

    def __init__(self, runner: ProgramRunner, steps: int | None) -> None:
        self.runner, self._steps, self.count = runner, steps, 0
        self._folder = Path(runner.enter_context(tempfile.TemporaryDirectory(prefix="workbench-")))
        self.cut_after: int | None = None

    def run(self, treatment: Treatment, level: Level = Level.OPERATION) -> Run:
        """Raises CannotRun if the program fails."""
        folder, is_first = self._folder / f"run {self.count}", not self.count
        claim(folder, level, Window(), None, -1, 1)
        recorded = Recorded(folder, level, self._steps, SECONDS_OF_STEPS if is_first else None, treatment.fill)
        outcome = self.runner.run(treatment.conditions(recorded, GivenSeeds()))
        self.count += 1
        self.runner.monitor.advance()
        if outcome.error or not isinstance(outcome, ProgramOutcome):
            raise CannotRun(outcome.failure or outcome.error)
        recording = read_run(folder)
        recording.processes = [each for each in recording.processes if each.sites]
        if is_first:
            self._steps = self._steps or chosen_steps(folder)
            is_cut = any(each.steps == self._steps for each in recording.processes)
            self.cut_after = self._steps if is_cut else None
        logs = read_logs(self.runner.injection.folder)
        return Run(recording, outcome, [entry for log in logs for entry in log.entries["generator"]])

    def pair(self, treatment: Treatment) -> Pair:
        return compared(self.run(treatment), self.run(treatment))


def compared(a: Run, b: Run) -> Pair:
    """A generator's state is evidence here, and no difference, since libraries draw numbers that nothing uses."""
    runs: Sequence[RecordedRun] = a.recording, b.recording
    try:
        return Pair(a, b, compare_recordings(runs, ["one run", "another"], "measured", counts_generators=False))
    except WorkbenchError as error:
        raise CannotRun(str(error)) from error
