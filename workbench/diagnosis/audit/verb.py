"""`audit`: which kernels and operations are nondeterministic."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.core.errors import WorkbenchError, require_integer
from workbench.core.phrases import counted
from workbench.core.privacy import scrub
from workbench.diagnosis.audit.parting import Parting, first_parting
from workbench.diagnosis.audit.result import Audit, AuditVerdict, tables_of
from workbench.diagnosis.audit.rows import Tallied, tally
from workbench.diagnosis.audit.watching import provenance_of, watched
from workbench.execution.children.child import refuse_in_a_child
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import ProcessLog, errors_in
from workbench.execution.monitor import Monitor, OutOfTime, Progress
from workbench.execution.runner import Runner
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target

_LOG = logging.getLogger(__name__)
_MOST_RUNS = 1000
_DIGEST_RUNS = 3
_WITH_TWO_PATHS = re.compile(r"aten\.(_?linalg_\w+|ormqr|(cum)?prod|(nan)?median|min|max|aminmax|binary_cross_entropy)")
"""Under any dispatch mode, PyTorch computes some of these, or their gradients, in another way."""
_ELSEWHERE = " So look at the host code, or run `diagnose` for uninitialized memory and missing synchronization."


def audit(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    runs: int = 5,
    progress: Progress = True,
    stop: threading.Event | None = None,
) -> Audit:
    """List the kernels and PyTorch operations of a function or a `Command` that are nondeterministic.

    A sample of the launches of each is replayed, within one run of the unchanged target. If that finds nothing and the
    output varies, two runs are compared launch by launch. A function's data is left as it was.

    Parameters
    ----------
    runs
        The most unmodified runs. They tell whether the output varies, and end as soon as it does.
    progress
        Show a progress bar once the work has taken a second.
    stop
        Setting it ends the work after the current run. What is not found by then is inconclusive.

    Examples
    --------
    >>> audit(cupy.sort, (cupy.arange(1000.0),)).verdict
    'reproducible'
    """
    refuse_in_a_child("audit")
    target, runs = as_target(fn, args, kwargs), require_integer("runs", runs, 1, _MOST_RUNS)
    with runner_for(target, Monitor(progress=progress, stop=stop)) as runner:
        work = Auditing(runner)
        work.run(runs)
        return work.result()


class Auditing:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.found = Tallied()
        self.parting: Parting | None = None
        self._watched: str | None = None
        self._without_replays: str | None = None
        self._has_two_paths = self._has_unwatched_work = self._has_compared_runs = False
        self._why_unfinished: str | None = None
        self._notes: list[str] = []

    def run(self, runs: int) -> None:
        monitor = self._runner.monitor
        try:
            with monitor.counting(self._runner.target.name, runs + 1):
                self._run_as_written()
                self._replay()
                while self.output_varies is False and self._runner.as_written.runs < runs:
                    self._run_as_written()
                self._look_closer()
        except OutOfTime:
            self._why_unfinished = "it was stopped" if monitor.is_stopped else "the time budget was spent"

    @property
    def output_varies(self) -> bool | None:
        """None without an output. The watched run counts only beside a culprit, as watching may have changed it."""
        seen = self._runner.as_written
        if not seen.has_output:
            return None
        digests = set(seen.digests)
        if self.found.culprits and not self._has_two_paths and self._watched is not None:
            digests.add(self._watched)
        return len(digests) > 1

    @property
    def _watching_kept_the_output(self) -> bool:
        seen = self._runner.as_written
        return not seen.has_output or (
            self._watched is not None and self._watched in (seen.digests[0], self._without_replays)
        )

    def _run_as_written(self) -> None:
        seen = self._runner.run_apart()
        if not seen.runs:
            raise WorkbenchError(seen.error)
        self._runner.monitor.advance()

    def _replay(self) -> None:
        self._watched, logs = watched(self._runner, Mode.REPLAY)
        self._runner.monitor.advance()
        self.found = tally(logs, self._runner.user)
        _LOG.debug("Replayed %d kernels or operations: %d vary", len(self.found.rows), len(self.found.culprits))
        self._notes += _notes_on(logs, self.found, self._runner)
        self._has_unwatched_work = bool(errors_in(logs))
        self._has_two_paths = any(_WITH_TWO_PATHS.fullmatch(row.place.operation or "") for row in self.found.rows)

    def _look_closer(self) -> None:
        places = [row.place for row in self.found.rows]
        if self.output_varies is False:
            if any(place.operation for place in places) and not self._watching_kept_the_output:
                self._compare_watched_runs()
        elif any(place.kernel for place in places) and all(row.stays_inside for row in self.found.culprits):
            self._compare_runs()

    def _compare_watched_runs(self) -> None:
        """Tells an operation that takes another path under a dispatch mode from a replay that did harm."""
        self._without_replays = watched(self._runner, Mode.OPERATIONS).digest
        if self._watching_kept_the_output:
            self._notes.append(
                "The output is different while it is watched, with or without replays, since PyTorch computes a few "
                "operations in another way under a dispatch mode. Watched runs were compared with each other."
            )

    def _compare_runs(self) -> None:
        first = watched(self._runner, Mode.DIGESTS).logs
        for _ in range(_DIGEST_RUNS - 1):
            self.parting = first_parting(first, watched(self._runner, Mode.DIGESTS).logs, self._runner.user)
            if self.parting is not None:
                self.found.mark(self.parting.row)
                self._notes.append(self.parting.note)
                return
        self._has_compared_runs = True
        self._notes.append(
            f"In {_DIGEST_RUNS} runs, with fresh memory zeroed and a wait after each launch, every launch left the "
            f"same memory.{_ELSEWHERE if self.output_varies else ''}"
        )

    def _verdict(self) -> tuple[AuditVerdict, str | None]:
        """With the reason, if it is inconclusive."""
        rows = self.found.rows
        if self.found.culprits or self.output_varies:
            return "varies", None
        if self._why_unfinished:
            return "inconclusive", self._why_unfinished
        if self.parting is not None:
            return "inconclusive", "two runs differ in their GPU memory, and there is no output to compare"
        if not rows:
            return "inconclusive", "no kernel and no PyTorch operation was seen"
        if self._has_unwatched_work:
            return "inconclusive", "a part of the program could not be watched"
        if self.found.is_mostly_unchecked:
            return "inconclusive", "most of the work could not be replayed"
        if self.output_varies is None and not self._has_compared_runs:
            return "inconclusive", "there is no output to compare"
        if not self._watching_kept_the_output:
            return "inconclusive", "the output is stable in the unmodified runs, but changed while it was watched"
        reason = self._runner.target.inconclusive
        return "inconclusive" if reason else "reproducible", reason

    def result(self) -> Audit:
        runner, (verdict, reason) = self._runner, self._verdict()
        compared_runs = runner.as_written.runs
        if self._watched is not None and (self._watching_kept_the_output or self.found.culprits):
            compared_runs += 1
        return Audit(
            provenance=provenance_of(runner, self.found),
            title=runner.target.name,
            verdict=verdict,
            inconclusive=reason,
            output_varies=self.output_varies,
            runs=compared_runs,
            seconds=runner.monitor.spent,
            notes=[scrub(note) for note in [*self._notes, *runner.notes, *runner.target.notes]],
            **tables_of(self.found, runner.user),
        )


def _notes_on(logs: list[ProcessLog], found: Tallied, runner: Runner) -> list[str]:
    errors, why_not = errors_in(logs), runner.injection.why_no_kernels
    if errors and not found.rows:
        raise WorkbenchError(f"{runner.target.name} cannot be audited: {errors[0]}.")
    notes = [f"Not all was watched: {error}." for error in errors]
    if why_not:
        notes.append(f"{why_not} Only PyTorch's operations were replayed." if found.rows else why_not)
    elif not found.rows and not errors:
        notes.append(f"{runner.target.name} launched no CUDA kernel, and ran no PyTorch operation.")
    if (processes := len({row.process for row in found.rows})) > 1:
        notes.append(f"Launches are numbered within each of {counted(processes, 'process')}.")
    return notes
