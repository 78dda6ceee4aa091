"""Runs a program or a function for an audit: as written, or watched."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.devices import gpu_available
from workbench.core.errors import WorkbenchError
from workbench.core.privacy import described
from workbench.core.provenance import Provenance
from workbench.harness.controls.watch import Watcher
from workbench.harness.harness import Harness, starting_from
from workbench.harness.outcome import Outcome
from workbench.harness.sending import SentFunction
from workbench.injection.agent import Mode
from workbench.injection.logs import ProcessLog, read_logs
from workbench.injection.session import Injection, visible_kernels
from workbench.locating.rows import Tallied
from workbench.targets import Command, Function
from workbench.targets.child import ChildFailed, ChildProcess
from workbench.targets.program import terminating_as_interrupt
from workbench.targets.target import CannotRun, Target
from workbench.usercode import UserCode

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

    @functools.cached_property
    def injection(self) -> Injection:
        return self.enter_context(Injection())

    def as_written(self) -> str | None:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: self.injection)  # meanwhile, since importing CuPy and building take seconds
            output = self.command()
        return self._digest(output)

    def _run_watched(self, mode: Mode) -> str | None:
        variables = self.injection.program_variables(mode, self.command._environment)
        timeout = self.command._timeout and _SLOWDOWN * self.command._timeout
        return self._digest(self.command._changed(variables, timeout=timeout)())

    def _digest(self, output: Any) -> str | None:
        digest = Outcome.of(output).digest
        return digest if self.command._has_output else None


class FunctionSubject(Subject):
    """The library must be in a process from its start, so a function on the GPU runs in a child."""

    def __init__(self, function: Function, check: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.target, self.user, self._function, self._check = function, function.user, function, check
        self._sent: SentFunction | None = self.enter_context(SentFunction(function)) if gpu_available() else None
        self._child: ChildProcess | None = None
        self._harness: Harness | None = None
        wants_kernels = self._sent is None or self._sent.may_use_gpu
        self._injection = self.enter_context(self._sent.injection_for_children() if self._sent else Injection())
        if self._sent and self._sent.why_not and wants_kernels:
            self.injection.why_no_kernels = f"Kernels are watched in a child process. {self._sent.why_not}"
        if self.injection.why_no_kernels or not wants_kernels:
            self._harness = self.enter_context(Harness.around(function))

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
        assert self._sent is not None
        if self._child is None:
            variables = (
                self.injection.variables(mode or Mode.PAUSED, is_paused=True)
                | visible_kernels(os.environ)
                | {"PYTHONHASHSEED": "1"}
            )
            self._child = self._sent.start(variables, self._check)
            self._sent.set_up(self._child, _harness_in_a_child, gpu=True)
        self._child.submit(_call_in_a_child, self.injection.folder, mode)
        try:
            (digest,) = self._child.results(math.inf, math.inf)
        except CannotRun as error:
            if error.lacked_time:
                raise
            if isinstance(error, ChildFailed):
                self._dismiss()
            raise WorkbenchError(str(error)) from error
        return digest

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
        raise CannotRun(f"{harness.function.name} failed, with {described(error)}") from error
