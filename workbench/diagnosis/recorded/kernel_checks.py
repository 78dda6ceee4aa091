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
from workbench.diagnosis.recorded.trials import TrialLog
from workbench.execution.controls.control import Conditions
from workbench.execution.targets.target import CannotRun

_NO_SANITIZER = (
    "The program's kernels were not checked for a missing barrier or a read out of bounds. That takes "
    "compute-sanitizer, which comes with the CUDA toolkit."
)
_NO_MEMCHECK = (
    "NaN after each allocation on the GPU left the output alone, so memcheck was not run. It would also show an access "
    "out of bounds that changes nothing, lands further away, or is of pinned memory or a `__device__` array."
)


class KernelChecks:
    def __init__(self, runs: RecordedRuns, log: TrialLog) -> None:
        self._runs, self._runner, self._log, self._bears_margins = runs, runs.runner, log, True
        self._replayed: dict[Treatment, Replays] = {}
        self.reading = cache(self._sanitize)
        """Takes a tool."""

    def replay(self, treatment: Treatment, provocation: Provocation | None = None) -> Replays:
        """A provocation on the host can share the run. A fill cannot, since sums of NaN are equal in every replay."""
        if treatment not in self._replayed:
            self._log.announce("replays")
            shared = treatment.plus(provocation.on_the_host) if provocation else treatment
            replays = self._replayed[treatment] = self._runs.replay(shared)
            also = f" That was with {provocation.title}." if provocation else ""
            self._log.add("replays", 1, replays.in_words + also)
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
    def tools(self) -> list[str]:
        """Those of the sanitizer that get a run before the program is cleared."""
        return self._fitting_tools[:1] if self.needs_margins else self._fitting_tools

    @property
    def needs_margins(self) -> bool:
        """Whether NaN after each allocation stands in for memcheck, since racecheck takes a run of its own."""
        return self._bears_margins and "racecheck" in self._fitting_tools

    def give_up_the_margins(self, error: CannotRun) -> None:
        self._bears_margins = False
        self._log.add("margins filled", 1, scrub(f"The program fails, with {error}"))

    def varying_kernel(self, pair: Pair) -> list[Suspect]:
        """Give the first whose replays alone prove its fault."""
        culprits = self.untreated.culprits if self.untreated else ()
        return [each for each in KernelSuspects(self._runner, pair, lambda: culprits).replayed() if each.is_proven][:1]

    def blamed_by(self, tool: str, pair: Pair) -> list[Suspect]:
        if (reading := self.reading(tool)).cause is None:
            return []
        return [KernelSuspects(self._runner, pair, list).sanitized(reading, self.own_kernels)]

    def blamed_by_any_tool(self, pair: Pair) -> list[Suspect]:
        """For a program whose replays have failed, as they do where a kernel faults."""
        return next(filter(None, (self.blamed_by(tool, pair) for tool in self._fitting_tools)), [])

    def missing_barrier(self, pair: Pair) -> list[Suspect]:
        """Replays may not show one, as each finds the last one's shared memory, or may mistake it for another fault."""
        is_affordable = self._runs.are_slow and not pair.is_recorded
        return self.blamed_by("racecheck", pair) if is_affordable and "racecheck" in self.tools else []

    def _sanitize(self, tool: str) -> sanitizer.Reading:
        self._log.announce(f"compute-sanitizer {tool}")
        patience = self._runner.patience(1.0)
        reading = sanitizer.check_program(tool, self._runner, Conditions(), self.own_kernels, patience)
        self._runs.count += 1
        self._runner.monitor.advance()
        self._log.add(reading.title, 1, scrub(reading.conclusion))
        if reading.trouble is not None:
            self._log.notes.append(scrub(f"The check by {reading.title} was not made. {reading.conclusion}"))
        return reading

    def note_those_left_out(self) -> None:
        if self.own_kernels and not self._has_sanitizer:
            self._log.notes.append(_NO_SANITIZER)
        elif self.needs_margins:
            self._log.notes.append(_NO_MEMCHECK)

    @property
    def _fitting_tools(self) -> list[str]:
        return sanitizer.tools_for(self.own_kernels) if self._has_sanitizer else []

    @cached_property
    def _has_sanitizer(self) -> bool:
        return sanitizer.find_program() is not None
