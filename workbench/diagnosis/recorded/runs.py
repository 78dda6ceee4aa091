"""Makes recorded runs of a program under controls, and compares them."""

from __future__ import annotations

import math
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import polars as pl

from workbench.core.cuda.cxx_names import short_name
from workbench.core.errors import WorkbenchError
from workbench.core.phrases import listed
from workbench.core.privacy import anonymous, scrub
from workbench.core.provenance import Provenance
from workbench.diagnosis.audit.rows import Row, tally
from workbench.diagnosis.audit.watching import watched
from workbench.execution.controls.control import Conditions, Control, Setting
from workbench.execution.controls.exact_atomics import CHANGED_NO_KERNEL
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.gpu_work import GpuWork, TuningFolder
from workbench.execution.controls.libraries import PINNED_AUTOTUNING, PINNED_CUDNN
from workbench.execution.controls.listing_order import Line, ListingOrder
from workbench.execution.controls.patterns import NAN
from workbench.execution.controls.recording import GivenSeeds, Recorded, ThreadTiming
from workbench.execution.injection.agent import PREFIX, Mode
from workbench.execution.injection.logs import Entry, errors_in, read_logs
from workbench.execution.injection.seeds import Event
from workbench.execution.monitor import OutOfTime
from workbench.execution.program_runner import RUNS_PAST_THE_BUDGET, ProgramRunner
from workbench.execution.programs.first_lines import FirstLines, StillRunning
from workbench.execution.programs.history import wait_for_another_second
from workbench.execution.programs.outcome import ProgramOutcome
from workbench.execution.programs.program_output import STREAM_LABELS
from workbench.execution.programs.seed_sources import LoggedSeeds, generators_in
from workbench.execution.recorder.probing import HAS_PYTORCH, Unit, chosen_last
from workbench.execution.targets.target import CannotRun
from workbench.formats.logs.results import Results
from workbench.formats.runs.layout import Kind, Level, Window
from workbench.formats.runs.reading import OF_OPERATIONS, RecordedRun, read_run
from workbench.formats.runs.writing import claim
from workbench.measure.runs.result import RunComparison
from workbench.measure.runs.scanning import TABLE
from workbench.measure.runs.verb import compare_recordings

SECONDS_OF_STEPS = 20.0
LONG_SECONDS = 120.0
"""A job without an optimizer's steps that ends sooner is run whole, since its results may all come at its end."""
PRINTED_LINE = "printed line"
SLOW_SECONDS, SLOW_SECONDS_WITH_A_FRAMEWORK = 5.0, 1.0
FILLED_MEMORY = Fill(NAN)
"""Stands in for NaN from PyTorch's `empty`, in a program without PyTorch."""
MARGINS = Setting(((f"{PREFIX}MARGIN", "4096"),))
"""With any fill, NaN follows each allocation on the GPU, so that a read beyond its ends shows."""
_FRAMEWORKS = {"torch", "jax"}
_LOGGED = ("choice", "clock", "compiled", "compiled_call", "hazard", "listing", "random_name", "xla")
_RECORDERS_KERNEL = "fingerprint"


class Treatment(NamedTuple):
    """The controls of a run. Settings add up, where `Conditions` would keep only the last."""

    controls: tuple[Control[Any], ...] = ()
    fill: float | None = None
    """What PyTorch's `empty` gives."""

    def plus(self, other: Treatment) -> Treatment:
        return Treatment((*self.controls, *other.controls), self.fill if other.fill is None else other.fill)

    def without(self, control: Control[Any]) -> Treatment:
        return self._replace(controls=tuple(each for each in self.controls if each != control))

    def conditions(self, *own: Control[Any]) -> Conditions:
        others = [each for each in self.controls if not isinstance(each, Setting)]
        return Conditions().plus(*own, *others, Setting.combined(self.controls))


NO_TREATMENT = Treatment()


@dataclass
class Run:
    recording: RecordedRun
    outcome: ProgramOutcome
    generators: list[Entry]
    """What its processes logged of seeds and draws."""
    thread_lines: dict[Line, str]
    """What each starts: a "thread" or a "worker process"."""
    logged: dict[str, list[Entry]]
    """What they logged of GPU work, the clock, listings and random names, by its kind."""
    treatment: Treatment = NO_TREATMENT

    @property
    def is_recorded(self) -> bool:
        """Only PyTorch's operations are. Another program is judged by its outputs."""
        return bool(self.recording.processes)

    @property
    def seeds(self) -> LoggedSeeds:
        return LoggedSeeds(self.generators, self.logged["clock"], self.outcome.seconds)

    @property
    def uses_xla(self) -> bool:
        """Many a library imports JAX, and never uses it."""
        return bool(self.logged["xla"])

    @property
    def step_seconds(self) -> float | None:
        return max((each.step_seconds for each in self.recording.processes if each.step_seconds), default=None)


class Replays(NamedTuple):
    rows: Sequence[Row] = ()
    culprits: Sequence[Row] = ()
    """The kernels that vary by themselves."""
    digest: str | None = None
    """Of that run's output."""
    doubt: str | None = None
    """Why a kernel may vary, and yet be no culprit."""

    @property
    def in_words(self) -> str:
        if names := listed(list(dict.fromkeys(short_name(row.place.kernel or "") for row in self.culprits)), 3):
            return f"Different results from equal inputs: {names}."
        return self.doubt or "No kernel varies by itself."


@dataclass
class Pair:
    a: Run
    b: Run
    gap: RunComparison
    provocation: Treatment = NO_TREATMENT
    """What the second run had, and the first had not. A suspect's treatment must withstand it."""

    @property
    def is_recorded(self) -> bool:
        return self.a.is_recorded

    @cached_property
    def _parts(self) -> list[dict[str, str]]:
        """Each run's streams and files. A seed that was replaced may still be printed, and then decides nothing."""
        runs = self.a, self.b
        seeds = {re.escape(each["name"]) for run in runs for each in run.generators if each["event"] == Event.REPLACED}
        if not seeds:
            return [run.outcome.parts for run in runs]
        printed = re.compile(rf"(?<![\w.])(?:{'|'.join(seeds)})(?!\.?\w)")
        return [{name: printed.sub("0", text) for name, text in run.outcome.parts.items()} for run in runs]

    @property
    def differing_outputs(self) -> list[str]:
        """The streams and files that differ."""
        if self.a.outcome.digest == self.b.outcome.digest:
            return []
        if self.a.outcome.parts == self.b.outcome.parts:
            return ["the output"]
        a, b = self._parts
        return [name for name in a | b if a.get(name) != b.get(name)]

    @property
    def first_printed_step(self) -> str | None:
        """Such as "epoch 3", if the first line that differs gives its step, and in both streams the same."""
        steps: set[str | None] = set()
        for label in STREAM_LABELS.values():
            a, b = (Results([parts.get(label, "")]) for parts in self._parts)
            lines = filter(None, a.first_difference(b) or ())
            steps.update(line.step if line.has_own_step else None for line in lines)
        step = steps.pop() if len(steps) == 1 else None
        return step and anonymous(step).removeprefix("… ")

    @property
    def differs(self) -> bool:
        return self.gap.first is not None or bool(self.differing_outputs)

    @property
    def varies(self) -> bool:
        """Whether a difference has reached a result."""
        return bool(self.differing_results.height or self.differing_outputs)

    @property
    def changed_no_kernel(self) -> bool:
        """Whether exact atomics were asked for, and found nothing to change."""
        return self.b.outcome.inconclusive == CHANGED_NO_KERNEL

    @property
    def differs_only_in_the_order_of_lines(self) -> bool:
        a, b = ({name: sorted(text.splitlines()) for name, text in parts.items()} for parts in self._parts)
        return self.gap.first is None and a == b and self._parts[0] != self._parts[1]

    @property
    def differs_only_in_when_it_prints(self) -> bool:
        """Whether both printed the same lines, in any order and any number of times, and wrote the same files."""
        a, b = ({name: set(text.splitlines()) for name, text in parts.items()} for parts in self._parts)
        return self.gap.first is None and a == b and set(self.differing_outputs) <= set(STREAM_LABELS.values())

    @property
    def in_words(self) -> str:
        if self.gap.first is not None or not (outputs := listed(self.differing_outputs)):
            return self.gap.verdict
        start = "No recorded value differs, but the" if self.is_recorded else "The"
        return f"{start} runs differ in {outputs}."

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
        is_here = rows["name"].eq_missing(first.variable) & ~rows["equal"]  # it has none where one run ends sooner
        return 0, first.step or 0, (is_here if is_here.any() else ~rows["equal"]).arg_max() or 0


class RecordedRuns:
    """All end after the same step: the one that is given, or else the one at which the first run's time was up."""

    def __init__(self, runner: ProgramRunner, steps: int | None) -> None:
        self.runner, self._steps, self.count = runner, steps, 0
        self._folder = Path(runner.enter_context(tempfile.TemporaryDirectory(prefix="workbench-")))
        self._calls: int | None = None
        self.cut_after: int | None = None
        """The steps, or the calls of a model, after which the recorder ends a run. Any other run goes further."""
        self.is_native = runner.target.is_a_binary
        self._least_seconds = math.inf

    @property
    def are_slow(self) -> bool:
        """Whether the dozens of runs of a diagnosis would take too long. Known after the first run."""
        has_a_framework = self.runner.situation().libraries & _FRAMEWORKS
        return self._least_seconds >= (SLOW_SECONDS_WITH_A_FRAMEWORK if has_a_framework else SLOW_SECONDS)

    @property
    def are_ended_early(self) -> bool:
        """Whether the whole job may take far longer than these runs."""
        return self._steps is not None or self._calls is not None

    @property
    def reach(self) -> tuple[int | None, str]:
        """How many of which unit were run. None if the job was run to its end."""
        if (first_lines := self.runner.target.first_lines) is not None and first_lines.count is not None:
            return first_lines.count, PRINTED_LINE
        return self.cut_after, (Unit.STEP if self._calls is None else Unit.MODEL_CALL).value

    def first_run(self, *, may_end_early: bool) -> Run:
        if may_end_early and self.runner.target.can_be_ended_early:
            # A script may yet import PyTorch, and the steps are then its optimizer's.
            patience = SECONDS_OF_STEPS if self._steps is not None and self.is_native else LONG_SECONDS
            self.runner.target.first_lines = FirstLines(patience, SECONDS_OF_STEPS, self._steps)
        run = self._run_for_the_first_time(may_end_early)
        if self.is_native == bool(self.runner.situation().libraries):  # as where a shell starts a binary
            self.is_native = not self.is_native
            run = self._run_for_the_first_time(may_end_early)
        if self.is_native:
            return run
        if calls := chosen_last(Unit.MODEL_CALL, run.recording.folder):
            self._calls = self._steps or math.ceil(calls * SECONDS_OF_STEPS / LONG_SECONDS)
            run = self.run(NO_TREATMENT)
            if chosen_last(Unit.MODEL_CALL, run.recording.folder):
                self.cut_after = self._calls
                return run
            self._calls = None
        self._steps = self._steps or chosen_last(Unit.STEP, run.recording.folder)
        is_cut = self._steps is not None and any(each.steps == self._steps for each in run.recording.processes)
        self.cut_after = self._steps if is_cut else None
        return run

    def _run_for_the_first_time(self, may_end_early: bool) -> Run:
        while True:
            recorded = self._recorded(NO_TREATMENT, Level.OPERATION)
            if may_end_early:
                recorded = replace(recorded, seconds=SECONDS_OF_STEPS, patience=LONG_SECONDS)
            if (first_lines := self.runner.target.first_lines) is not None:
                first_lines.unless = recorded.folder / HAS_PYTORCH
            try:
                return self._run(NO_TREATMENT, recorded)
            except StillRunning:
                self.count += 1
                self.runner.monitor.advance()

    def run(self, treatment: Treatment, level: Level = Level.OPERATION) -> Run:
        """Raises CannotRun if the program fails."""
        return self._run(treatment, self._recorded(treatment, level))

    def _run(self, treatment: Treatment, recorded: Recorded) -> Run:
        is_native = self.is_native
        listings = ListingOrder(None, is_native=is_native)
        watchers = GivenSeeds(is_native=is_native), ThreadTiming(), GpuWork(is_native), listings
        started = monotonic()
        outcome = self.runner.run(treatment.conditions(recorded, *watchers, *self._tuning_folder(treatment)))
        self.count += 1
        self.runner.monitor.advance()
        if not self.runner.as_written.runs:  # which would have moved the deadline
            self.runner.monitor.allow_overrun(RUNS_PAST_THE_BUDGET * (monotonic() - started))
        if outcome.error or not isinstance(outcome, ProgramOutcome):
            raise CannotRun(outcome.failure or outcome.error)
        self._least_seconds = min(self._least_seconds, outcome.seconds)
        recording = read_run(recorded.folder)
        recording.processes = [each for each in recording.processes if each.sites]
        logs = read_logs(self.runner.injection.folder)
        threads = {(each["file"], each["line"]): each["worker"] for log in logs for each in log.entries["thread"]}
        logged = {kind: [entry for log in logs for entry in log.entries[kind]] for kind in _LOGGED}
        return Run(recording, outcome, generators_in(logs), threads, logged, treatment)

    def replay(self, treatment: Treatment) -> Replays:
        """Make an audit's run."""
        own: list[Control[Any]] = self._tuning_folder(treatment)
        if self.cut_after is not None:
            own.append(self._recorded(treatment, Level.STEP))
        before = self.runner.runs_made
        try:
            digest, logs = watched(self.runner, Mode.REPLAY, *treatment.conditions(*own).controls)
        except OutOfTime:
            raise
        except (WorkbenchError, CannotRun) as error:
            return Replays(doubt=scrub(str(error)))
        finally:
            self.count += self.runner.runs_made - before
            self.runner.monitor.advance()
        found, ours = tally(logs, self.runner.user), None if self.cut_after is None else _RECORDERS_KERNEL
        culprits = [row for row in found.culprits if row.place.kernel not in (None, ours) and not row.stays_inside]
        doubts = [scrub(f"Not all was watched: {error}.") for error in errors_in(logs)]
        doubts += ["Most of the kernels could not be replayed."] if found.is_mostly_unchecked else []
        return Replays(found.rows, culprits, digest, next(iter(doubts), None))

    def _recorded(self, treatment: Treatment, level: Level) -> Recorded:
        folder = self._folder / f"run {self.count}"
        claim(folder, level, Window(), None, -1, 1)
        return Recorded(folder, level, self._steps, calls=self._calls, fill=treatment.fill)

    def _tuning_folder(self, treatment: Treatment) -> list[Control[Any]]:
        if PINNED_AUTOTUNING not in treatment.controls and PINNED_CUDNN not in treatment.controls:
            return []
        (folder := self._folder / "autotuning").mkdir(exist_ok=True)
        return [TuningFolder(folder)]

    def pair(self, treatment: Treatment, provocation: Treatment = NO_TREATMENT) -> Pair:
        pair = self.beside(self.run(treatment), provocation.plus(treatment))
        pair.provocation = provocation
        return pair

    def beside(self, first: Run, treatment: Treatment) -> Pair:
        """Make a second run."""
        wait_for_another_second(first.outcome.seconds)
        return compared(first, self.run(treatment))


def compared(a: Run, b: Run) -> Pair:
    """A generator's state is evidence here, and no difference, since libraries draw numbers that nothing uses."""
    runs: Sequence[RecordedRun] = a.recording, b.recording
    if not (a.is_recorded or b.is_recorded):
        return Pair(a, b, _nothing_to_compare())
    try:
        return Pair(a, b, compare_recordings(runs, ["one run", "another"], "measured", counts_generators=False))
    except WorkbenchError as error:
        raise CannotRun(str(error)) from error


def beside_itself(run: Run) -> Pair:
    """For what one run's logs tell. Its recording is not read."""
    return Pair(run, run, _nothing_to_compare())


def _nothing_to_compare() -> RunComparison:
    return RunComparison(
        provenance=Provenance.here(),
        labels=[],
        equal=True,
        first=None,
        beyond_rounding=None,
        table=pl.DataFrame(schema=TABLE),
        settings=pl.DataFrame(),
        verdict="The outputs are equal.",
    )
