"""Runs a program or a function for an audit: as written, or watched."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.devices import gpu_available
from workbench.core.errors import WorkbenchError
from workbench.core.privacy import described
from workbench.core.provenance import Provenance
from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.rows import Tallied
from workbench.execution.children.child import ChildFailed, ChildProcess
from workbench.execution.children.sending import SentFunction
from workbench.execution.controls.watch import Watcher
from workbench.execution.harness import Harness, starting_from
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import ProcessLog, read_logs
from workbench.execution.injection.session import Injection, visible_kernels
from workbench.execution.outcome import Outcome
from workbench.execution.programs.command import Command
from workbench.execution.programs.history import terminating_as_interrupt
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun, Target

_MOST_RESTARTS = 8
_SLOWDOWN = 20


class Watched(NamedTuple):
    digest: str | None
    logs: list[ProcessLog]
    """Their files last until the next run."""


class Subject(ExitStack, ABC):
    """A run gives the digest of its output, or None if it has none."""

    target: Target
    user: UserCode
    notes: tuple[str, ...] = ()

    @property
    @abstractmethod
    def injection(self) -> Injection: ...

    @abstractmethod
    def as_written(self) -> str | None: ...

    @abstractmethod
    def _run_watched(self, mode: Mode) -> str | None: ...

    def provenance(self, found: Tallied) -> Provenance:
        here = self.target.provenance(Provenance.here())
        return dataclasses.replace(here, device=" and ".join(found.devices)) if found.devices else here

    def watched(self, mode: Mode) -> Watched:
        """A replay that hangs or faults ends the process, which then starts again and leaves that kernel alone."""
        for restarts_left in range(_MOST_RESTARTS, -1, -1):
            self.injection.clear()
            failure = None
            try:
                digest = self._run_watched(mode)
            except WorkbenchError as error:
                digest, failure = None, error
            logs = read_logs(self.injection.folder)
            fatal = [(log, entry) for log in logs for entry in log.entries["fatal"]]
            if not (fatal and restarts_left):
                break
            for log, entry in fatal:
                symbol = log.kernel_of(entry["launch"])["symbol"]
                self.injection.skip(symbol, entry["reason"] + " after shared memory was filled" * entry["shared"])
        if failure is not None:
            raise WorkbenchError(f"{self.target.name} runs as written, but not while it is watched. {failure}")
        return Watched(digest, logs)


class ProgramSubject(Subject):
    def __init__(self, command: Command) -> None:
        super().__init__()
        self.target, self.user, self.command = command, UserCode(), command
        self.enter_context(terminating_as_interrupt())
        self._preparing = threading.Thread(target=lambda: Injection().close(), name="workbench-prepare", daemon=True)

    @functools.cached_property
    def injection(self) -> Injection:
        while self._preparing.is_alive():
            self._preparing.join(0.1)  # a wait without a limit would not end at Ctrl-C
        return self.enter_context(Injection())

    def as_written(self) -> str | None:
        if not self.command._history.runs:  # importing CuPy and building take seconds, so that goes on meanwhile
            self._preparing.start()
        return self._digest(self.command, self.command._run_past_failures())

    def _run_watched(self, mode: Mode) -> str | None:
        variables = self.injection.program_variables(mode, self.command._environment)
        timeout = self.command._timeout and _SLOWDOWN * self.command._timeout
        command = self.command._changed(variables, shared=[self.injection.folder], timeout=timeout)
        return self._digest(command, command())

    def _digest(self, command: Command, output: Any) -> str | None:
        return Outcome.of(output).digest if command._has_output else None


class FunctionSubject(Subject):
    """It runs in a child, since the library must be in a process from its start, and a crash must not end the caller.

    A function that no child can run is run here, where only its operations are seen.
    """

    def __init__(self, function: Function, check: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.target, self.user, self._function, self._check = function, function.user, function, check
        self._sent = self.enter_context(SentFunction(function))
        self._injection = self.enter_context(self._sent.injection_for_children())
        self._child: ChildProcess | None = None
        self._harness: Harness | None = None
        self._has_run_in_a_child = False
        if self._sent.why_not:
            self._use_this_process(str(self._sent.why_not))

    @property
    def injection(self) -> Injection:
        return self._injection

    def as_written(self) -> str | None:
        return self._run(None)

    def _run_watched(self, mode: Mode) -> str | None:
        """Digests are of all of a process's memory, so each run for them needs a fresh one."""
        if mode is Mode.DIGESTS:
            self._dismiss()
        try:
            return self._run(mode)
        finally:
            if mode is Mode.DIGESTS:
                self._dismiss()

    def _run(self, mode: Mode | None) -> str:
        if self._harness is not None:
            return _call(self._harness, self.injection.folder, mode)
        try:
            return self._run_in_a_child(mode)
        except CannotRun as error:
            if error.lacked_time:
                raise
            has_crashed = isinstance(error, ChildFailed) and self._child is not None and self._child.is_ready
            if isinstance(error, ChildFailed):
                self._dismiss()
            if has_crashed or self._has_run_in_a_child:
                raise WorkbenchError(str(error)) from error
            reason = str(error)
        self._use_this_process(reason)  # it may need what was set up here, such as a registered operation
        return self._run(mode)

    def _run_in_a_child(self, mode: Mode | None) -> str:
        if self._child is None:
            variables = (
                self.injection.variables(mode or Mode.PAUSED, is_paused=True)
                | visible_kernels(os.environ)
                | {"PYTHONHASHSEED": "1"}
            )
            self._child = self._sent.start(variables, self._check)
            self._sent.set_up(self._child, _harness_in_a_child, gpu=self._sent.may_use_gpu and gpu_available())
        self._child.submit(_call_in_a_child, self.injection.folder, mode)
        (digest,) = self._child.results(math.inf, math.inf)
        self._has_run_in_a_child = True
        return digest

    def _use_this_process(self, reason: str) -> None:
        self._dismiss()
        self._harness = self.enter_context(Harness.around(self._function))
        if self._sent.may_use_gpu and gpu_available():
            self.injection.why_no_kernels = f"Kernels are watched in a child process. {reason}"
        else:
            self.notes = (f"It was run in this process. {reason}",)

    def _dismiss(self) -> None:
        if self._child is not None:
            self._child.close()
        self._child = None


def _harness_in_a_child(function: Function, _: Any) -> AbstractContextManager[Harness]:
    return Harness.around(function, is_disposable=True)


def _call(harness: Harness, folder: Path, mode: Mode | None) -> str:
    """Each call starts from the state before the first."""
    outcome = harness.run(starting_from(harness.cold).plus(*([Watcher(folder, mode)] if mode else [])))
    if outcome.raised is not None:
        raise outcome.raised
    return outcome.digest


def _call_in_a_child(harness: Harness, folder: Path, mode: Mode | None) -> Iterator[str]:
    try:
        yield _call(harness, folder, mode)
    except Exception as error:
        raise CannotRun(f"{harness.function.name} failed in a child process, with {described(error)}") from error
