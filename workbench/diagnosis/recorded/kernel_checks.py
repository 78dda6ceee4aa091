"""Makes the runs that look into a program's kernels: their replays, and those under compute-sanitizer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property

from workbench.core.privacy import scrub
from workbench.diagnosis.audit import sanitizer
from workbench.diagnosis.audit.rows import Row
from workbench.diagnosis.recorded.clues import Suspect
from workbench.diagnosis.recorded.kernel_suspects import KernelSuspects
from workbench.diagnosis.recorded.provocations import Provocation
from workbench.diagnosis.recorded.runs import NO_TREATMENT, Pair, RecordedRuns, Replays, Run, Treatment
from workbench.diagnosis.recorded.trials import Trial
from workbench.execution.controls.control import Conditions

_NO_SANITIZER = (
    "The program's kernels were not checked for a missing barrier or a read out of bounds. That takes "
    "compute-sanitizer, which comes with the CUDA toolkit."
)
_NO_MEMCHECK = (
    "NaN after each allocation left the output alone, so memcheck was not run. It would also show an access out of "
    "bounds that lands further away, or changes nothing."
)


class KernelChecks:
    def __init__(self, runs: RecordedRuns, trials: list[Trial], notes: list[str]) -> None:
        """It adds to `trials` and `notes`."""
        self._runs, self._runner, self._trials, self._notes = runs, runs.runner, trials, notes
        self._replayed: dict[Treatment, Replays] = {}
        self.reading = cache(self._sanitize)
        """Takes a tool."""

    def replay(self, treatment: Treatment, provocation: Provocation | None = None) -> Replays:
        """A provocation on the host can share the run. A fill cannot, since sums of NaN are equal in every replay."""
        if treatment not in self._replayed:
            title = f"replays and {provocation.title}" if provocation else "replays"
            self._runner.monitor.describe(title)
            shared = treatment.plus(provocation.on_the_host) if provocation else treatment
            self._replayed[treatment] = self._runs.replay(shared)
            self._trials.append(Trial(title, 1, self._replayed[treatment].in_words))
        return self._replayed[treatment]

    @property
    def untreated(self) -> Replays | None:
        return self._replayed.get(NO_TREATMENT)

    def replays_as(self, run: Run) -> bool:
        """Whether the untreated program's kernels were replayed, and it gave the output of that run."""
        replays = self.untreated
        return bool(replays and not replays.doubt and replays.digest == run.outcome.digest)

    @property
    def own_kernels(self) -> Sequence[Row]:
        return sanitizer.own_kernels(self.untreated.rows if self.untreated else ())

    @property
    def tool(self) -> str | None:
        """The sanitizer's tool that gets a run. Each takes one of its own, and racecheck sees what nothing else can."""
        return next(iter(sanitizer.tools_for(self.own_kernels)), None) if self._has_sanitizer else None

    @property
    def needs_margins(self) -> bool:
        """Whether NaN after each allocation must stand in for memcheck."""
        return self.tool == "racecheck"

    def blamed_by(self, tool: str, pair: Pair) -> list[Suspect]:
        if (reading := self.reading(tool)).cause is None:
            return []
        return [KernelSuspects(self._runner, pair, list).sanitized(reading, self.own_kernels)]

    def missing_barrier(self, pair: Pair) -> list[Suspect]:
        """Replays may not show one, as each finds the last one's shared memory, or may mistake it for another fault."""
        is_affordable = self._runs.are_slow and not pair.is_recorded
        return self.blamed_by("racecheck", pair) if is_affordable and self.tool == "racecheck" else []

    def _sanitize(self, tool: str) -> sanitizer.Reading:
        self._runner.monitor.describe(f"compute-sanitizer {tool}")
        patience = self._runner.patience(1.0)
        reading = sanitizer.check_program(tool, self._runner, Conditions(), self.own_kernels, patience)
        self._runs.count += 1
        self._runner.monitor.advance()
        self._trials.append(Trial(reading.title, 1, scrub(reading.conclusion).replace("`", "")))
        if reading.trouble is not None:
            self._notes.append(scrub(f"The check by {reading.title} was not made. {reading.conclusion}"))
        return reading

    def note_those_left_out(self) -> None:
        if self.own_kernels and not self._has_sanitizer:
            self._notes.append(_NO_SANITIZER)
        elif self.needs_margins:
            self._notes.append(_NO_MEMCHECK)

    @cached_property
    def _has_sanitizer(self) -> bool:
        return sanitizer.find_program() is not None
