"""`audit`: which kernels and operations give other bits from equal inputs."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from time import monotonic
from typing import Any

from workbench.core.errors import WorkbenchError, require_integer
from workbench.core.phrases import counted
from workbench.core.privacy import scrub
from workbench.core.progress import Progress
from workbench.diagnosis.audit.parting import Parting, first_parting
from workbench.diagnosis.audit.result import Audit, AuditVerdict, tables_of
from workbench.diagnosis.audit.rows import Tallied, tally
from workbench.diagnosis.audit.subjects import FunctionSubject, ProgramSubject, Subject
from workbench.execution.children.child import refuse_in_a_child
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import ProcessLog, errors_in
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import as_function, as_target
from workbench.execution.targets.target import Target

_LOG = logging.getLogger(__name__)
_MOST_RUNS = 1000
_DIGEST_RUNS = 3
_WITH_TWO_PATHS = re.compile(r"aten\.(_?linalg_\w+|ormqr|(cum)?prod|(nan)?median|min|max|aminmax|binary_cross_entropy)")
"""Under any dispatch mode, PyTorch computes some of these, or their gradients, in another way."""
_ELSEWHERE = " So look at the host's own code, or for unwritten memory or a missing wait, which `diagnose` tests for."


def audit(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    runs: int = 5,
    progress: bool = True,
) -> Audit:
    """List the kernels and PyTorch operations of a function or a `Command` that give other bits from equal inputs.

    A sample of the launches of each is replayed, within one run of the unchanged target. If that finds nothing and the
    output varies, two runs are compared launch by launch. A function's data is left as it was.

    Parameters
    ----------
    runs
        The most runs as written. They tell whether the output varies, and end as soon as it does.
    progress
        Show a progress bar once the work has taken a second.

    Examples
    --------
    >>> audit(cupy.sort, (cupy.arange(1000.0),)).verdict
    'reproducible'
    """
    refuse_in_a_child("audit")
    target, runs = as_target(fn, args, kwargs), require_integer("runs", runs, 1, _MOST_RUNS)
    with subject_for(target) as subject, Progress(target.name, runs + 1, enabled=progress) as bar:
        work = Auditing(subject, bar)
        work.run(runs)
    return work.result()


def subject_for(target: Target) -> Subject:
    return ProgramSubject(target) if isinstance(target, Command) else FunctionSubject(as_function(target, "audit"))


class Auditing:
    def __init__(self, subject: Subject, bar: Progress, go_on: Callable[[], bool] = lambda: True) -> None:
        self._subject, self._bar, self._go_on, self._started = subject, bar, go_on, monotonic()
        self.found = Tallied()
        self.parting: Parting | None = None
        self._as_written: list[str | None] = []
        self._watched: str | None = None
        self._without_replays: str | None = None
        self._has_two_paths = self._has_unwatched_work = False
        self._notes: list[str] = []
        self._has_compared_runs = False

    def run(self, runs: int) -> None:
        subject = self._subject
        self._run_as_written()
        self._watched, logs = subject.watched(Mode.REPLAY)
        self._bar.advance()
        self.found = tally(logs, subject.user)
        _LOG.debug(
            "Replayed %d kernels or operations, of which %d vary", len(self.found.rows), len(self.found.culprits)
        )
        self._notes += _notes_on(logs, self.found, subject)
        self._has_unwatched_work = bool(errors_in(logs))
        operations = {row.operation for row in self.found.rows if row.operation}
        self._has_two_paths = any(map(_WITH_TWO_PATHS.fullmatch, operations))
        while self.output_varies is False and len(self._as_written) < runs and self._go_on():
            self._run_as_written()
        if operations and self.output_varies is False and self._watched != self._as_written[0] and self._go_on():
            self._compare_watched_runs()
        has_kernels = any(row.kernel for row in self.found.rows)
        if has_kernels and not self._telling_culprits and self.output_varies is not False:
            self._compare_runs()

    @property
    def output_varies(self) -> bool | None:
        """None without an output. The watched run counts only beside a culprit, as watching may have changed it."""
        if self._subject.target.differences:
            return True
        digests = set(self._as_written)
        if self.found.culprits and not self._has_two_paths:
            digests.add(self._watched)
        return None if digests == {None} else len(digests) > 1

    @property
    def _watching_kept_the_output(self) -> bool:
        return self._watched in (self._as_written[0], self._without_replays or self._as_written[0])

    @property
    def _telling_culprits(self) -> bool:
        return any(not row.stays_inside for row in self.found.culprits)

    def _run_as_written(self) -> None:
        self._as_written.append(self._subject.as_written())
        self._bar.advance()

    def _compare_watched_runs(self) -> None:
        """Tells an operation that takes another path under a dispatch mode from a replay that did harm."""
        self._without_replays = self._subject.watched(Mode.OPERATIONS).digest
        if self._watching_kept_the_output:
            self._notes.append(
                "The output has other bits while it is watched, with or without replays, since PyTorch computes a few "
                "operations in another way under a dispatch mode. Watched runs were compared with each other."
            )

    def _compare_runs(self) -> None:
        subject, first = self._subject, None
        for _ in range(_DIGEST_RUNS):
            if not self._go_on():
                return
            logs = subject.watched(Mode.DIGESTS).logs
            if first is not None and (parting := first_parting(first, logs, subject.user)):
                self.parting = parting
                self.found.mark(parting.row)
                self._notes.append(parting.note)
                return
            first = first or logs
        self._has_compared_runs = True
        self._notes.append(
            f"In {_DIGEST_RUNS} runs, with fresh memory zeroed and a wait after each launch, every launch left the "
            "same memory." + _ELSEWHERE * bool(self.output_varies)
        )

    def _verdict(self) -> tuple[AuditVerdict, str | None]:
        """With the reason, if it is inconclusive."""
        rows = self.found.rows
        if self.found.culprits or self.output_varies:
            return "varies", None
        if self.parting is not None:
            return "inconclusive", "two runs differ in their GPU memory, and there is no output to compare"
        if not rows:
            return "inconclusive", "no kernel and no PyTorch operation was seen"
        if self._has_unwatched_work:
            return "inconclusive", "a part of the program could not be watched"
        if 2 * sum(row.launches for row in rows if not row.checked) > sum(row.launches for row in rows):
            return "inconclusive", "most of the work could not be replayed"
        if self.output_varies is None and not self._has_compared_runs:
            return "inconclusive", "there is no output to compare"
        if not self._watching_kept_the_output:
            return "inconclusive", "the output is steady as written, but changed while it was watched"
        reason = self._subject.target.inconclusive
        return "inconclusive" if reason else "reproducible", reason

    def result(self) -> Audit:
        target, (verdict, reason) = self._subject.target, self._verdict()
        return Audit(
            provenance=self._subject.provenance(self.found),
            title=target.name,
            verdict=verdict,
            inconclusive=reason,
            output_varies=self.output_varies,
            runs=len(self._as_written) + (self._watching_kept_the_output or bool(self.found.culprits)),
            seconds=monotonic() - self._started,
            notes=[scrub(note) for note in [*self._notes, *self._subject.notes, *target.notes]],
            **tables_of(self.found, self._subject.user),
        )


def _notes_on(logs: list[ProcessLog], found: Tallied, subject: Subject) -> list[str]:
    errors, why_not = errors_in(logs), subject.injection.why_no_kernels
    if errors and not found.rows:
        raise WorkbenchError(f"{subject.target.name} cannot be audited: {errors[0]}.")
    notes = [f"Not all was watched: {error}." for error in errors]
    if why_not:
        notes.append(why_not + " Only PyTorch's operations were replayed." * bool(found.rows))
    elif not found.rows and not errors:
        notes.append(f"{subject.target.name} launched no CUDA kernel, and ran no PyTorch operation.")
    if (processes := len({row.process for row in found.rows})) > 1:
        notes.append(f"Launches are numbered within each of {counted(processes, 'process')}.")
    return notes
