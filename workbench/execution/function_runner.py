"""Runs a function: in this process under the harness, and in children."""

from __future__ import annotations

import functools
import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from workbench.core.devices import gpu_available, wait_for_gpu
from workbench.core.frameworks import PACKAGES, loaded_frameworks
from workbench.core.values import snapshot
from workbench.core.values.snapshot import Snapshot
from workbench.execution.children.child import ChildProcess
from workbench.execution.children.children import MAIN_CHILD, Children, ChildSpec
from workbench.execution.controls.code import pasted
from workbench.execution.controls.control import Conditions, Control, InProcess, Setting, Situation, Treatment
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import Seed
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.controls.watch import Watcher
from workbench.execution.harness import Harness
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.session import Injection
from workbench.execution.monitor import Monitor, OutOfTime
from workbench.execution.observation import Observation, RunLimits
from workbench.execution.outcome import Outcome
from workbench.execution.runner import Performer, Runner, RunnerMemory, Task
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import Call, CannotRun, timed

_USED_UNSEEN = {"random", "numpy", "torch", "jax"}  # by a library that the function calls
_MOST_STARTED_AT_ONCE = 6


class OutOfMemory(CannotRun):
    pass


class FunctionRunner(Runner):
    """`run` acts in this process, and puts the function's data back when it is closed. Children run the tasks.

    `prepare` gives the function for each `call`. A child's own runner has `announce`, which is told each treatment.
    """

    target: Function
    form = InProcess
    held_still = (Fill(), Seed(), ThreadOrder(), StreamOrder())
    usual_runs = 100
    is_each_run_a_process = False
    least_patience_seconds = 5.0

    def __init__(
        self,
        function: Function,
        monitor: Monitor,
        *,
        prepare: Callable[[], Callable[[], Any]] | None = None,
        announce: Callable[[Treatment | None], None] | None = None,
    ) -> None:
        super().__init__(function, function.user, monitor)
        self._prepare, self._announce = prepare or function.prepare, announce
        self.is_disposable = announce is not None
        """Whether this is a child process, in which a control may do what could crash it."""
        self.why_here: str | None = None
        """Why tasks are carried out in this process."""
        self._harness: Harness | None = None
        self._restoring = self.enter_context(ExitStack())
        self._children: Children | None = None
        self._waiting: dict[ChildSpec, list[ChildProcess]] = defaultdict(list)
        self._has_run = self._has_run_apart = False

    @property
    def harness(self) -> Harness:
        if self._harness is None:
            self._harness = self._restoring.enter_context(Harness.around(self.target, is_disposable=self.is_disposable))
        return self._harness

    @property
    def cold(self) -> Snapshot:
        """The state before the first call."""
        return self.harness.cold

    @property
    def children(self) -> Children:
        """They get the function as it is when this is first asked for."""
        if self._children is None:
            self._children = self.enter_context(Children(self.target, lambda: self.monitor.check(), _runner_in_a_child))
        return self._children

    @property
    def injection(self) -> Injection:
        return self.children.injection

    @property
    def has_raw_kernels(self) -> bool:
        return self.as_written.gpu and self.cold.reachable.has_raw_kernels

    @property
    def current_run(self) -> object:
        return self._harness and self._harness.current_run

    @property
    def notes(self) -> list[str]:
        return [f"It was run in this process. {self.why_here}"] if self.why_here else []

    def put_back(self) -> None:
        """Leave the function's data as it was found, and forget the runs that held copies of it."""
        self._restoring.close()
        self._harness, self._held, self._baselines = None, None, {}

    def call(self) -> Call:
        return timed(self._prepare())

    def from_the_start(self) -> Conditions:
        """Restore the cold state, and give the call copies of its array arguments."""
        return Conditions().plus(Restore(self.cold), GuardBands())

    def observe(self, limits: RunLimits) -> Observation:
        """One set of copies of the arguments serves every run, so each call meets what the last one left.

        An exception in a later call is a result like another, and the last.
        """
        seen = self.as_written
        if not seen.runs:
            self.harness.stage(self.from_the_start())
            with nullcontext() if self._children is None else self._children.following_our_imports():
                first = self.run(Conditions())
            if first.raised is not None:
                raise first.raised
            seen.add(first)
        return seen if seen.error else self.repeat(Conditions(), limits, seen)

    def situation(self) -> Situation:
        packages = {name.partition(".")[0] for name in self.cold.reachable.modules} | _USED_UNSEEN
        libraries = frozenset(PACKAGES[name] for name in packages & PACKAGES.keys() & sys.modules.keys())
        return Situation(libraries, self.as_written.gpu, returns_none=self.target.has_returned_none)

    def stay_here(self, reason: str) -> None:
        """Carry out all further tasks in this process."""
        self.children.dismiss(MAIN_CHILD)
        self.why_here = reason

    def perform(self, task: Task, *arguments: Any, slowdown: float = 1.0) -> Iterator[Any]:
        if self.why_here is not None:
            return task(self, *arguments)
        return self.perform_in(self.ready(MAIN_CHILD), task, *arguments, slowdown=slowdown)

    def start_ahead(self, spec: ChildSpec) -> None:
        """Have a child come up meanwhile. It loads the function once a first call has told whether that needs a GPU."""
        if self.as_written.runs:
            self.load(spec)
        else:
            self.children.launch(spec)

    def load(self, spec: ChildSpec) -> ChildProcess:
        """Give the child of this kind, which may still be loading the function."""
        return self.children.loading(spec, gpu=self.may_need_a_gpu)

    def ready(self, spec: ChildSpec, deadline: float = math.inf) -> ChildProcess:
        """Wait until it has done so. Raises StillStarting at the deadline."""
        child = self.load(spec)
        child.wait_until_ready(deadline)
        return child

    def submit(self, child: ChildProcess, task: Task, *arguments: Any) -> None:
        """Send a task, whose items `results` then gives."""
        memory = replace(self.memory, as_written=replace(self.as_written, outputs=None))
        child.submit(_with_memory, memory, self.monitor.seconds_left, task, arguments)

    def results(self, child: ChildProcess, slowdown: float = 1.0) -> Iterator[Any]:
        """Raises ChildFailed if the child crashes or hangs."""
        try:
            yield from child.results(self.patience(slowdown), self.children.start_up_deadline)
        except OutOfTime:
            child.close()
            raise

    def perform_in(self, child: ChildProcess, task: Task, *arguments: Any, slowdown: float = 1.0) -> Iterator[Any]:
        self.submit(child, task, *arguments)
        return self.results(child, slowdown)

    def run_apart(self, *controls: Control[Any]) -> Observation:
        """The library that watches kernels must be in a process from its start, so that is a child.

        A function that no child can run, as for want of what was set up here, is run here.
        """
        seen = None if self.why_here else self._run_in_a_child(controls)
        if seen is None:
            is_first = not self.as_written.runs
            (seen,) = _run_once(self, controls, is_first)
        if not controls:
            self.as_written.extend(seen)
        return seen

    def _run_in_a_child(self, controls: Sequence[Control[Any]]) -> Observation | None:
        """Digests are of all of a process's memory, so each run for them needs a fresh one."""
        takes_digests = any(isinstance(each, Watcher) and each.mode is Mode.DIGESTS for each in controls)
        spec, child = ChildSpec(mode=Mode.DIGESTS if takes_digests else Mode.REPLAY), None
        slowdown = max((each.slowdown for each in controls), default=1.0)
        try:
            child = self.load(spec)
            child.wait_until_ready()
            (seen,) = self.perform_in(child, _run_once, controls, False, slowdown=slowdown)
        except OutOfTime:
            raise
        except CannotRun as error:
            self.children.dismiss(spec)
            if self._has_run_apart or (child is not None and child.is_ready):
                return Observation(error=str(error))
            self._go_on_here(str(error))
            return None
        if takes_digests:
            self.children.dismiss(spec)
        if seen.error and not self._has_run_apart:
            self.children.dismiss(spec)
            self._go_on_here(f"{self.target.name} failed in a child process, with {seen.error}")
            return None
        self._has_run_apart = True
        return seen

    def _go_on_here(self, reason: str) -> None:
        self.stay_here(reason)
        if self.may_need_a_gpu:
            self.injection.why_no_kernels = "Kernels are watched in a child process."

    @contextmanager
    def fresh_process(self, controls: Sequence[Control[Any]]) -> Iterator[Performer]:
        """Several start at once, since importing takes longest. Only the one whose turn it is loads the function."""
        self.monitor.check()
        setting = Setting.combined(controls)
        kind = ChildSpec(hash_seed=None, as_imported=True, setting=Setting(setting.variables))
        if not self._waiting[kind]:
            count = min(2 if setting.variables else _MOST_STARTED_AT_ONCE, os.cpu_count() or 1)
            self._waiting[kind] = [self.children.start(kind) for _ in range(count)]
        child = self._waiting[kind].pop(0)
        try:
            self.children.load_in(child, kind._replace(setting=setting), gpu=self.may_need_a_gpu)
            child.wait_until_ready()
            yield functools.partial(self.perform_in, child, slowdown=Setting.slowdown)
        finally:
            child.close()

    @property
    def may_need_a_gpu(self) -> bool:
        return self.as_written.gpu if self.as_written.runs else self.children.has_gpu_library and gpu_available()

    def _run(self, conditions: Conditions) -> Outcome:
        if self._announce is not None:
            self._announce(conditions.treatment)
        seen = self.as_written
        outcome = self.harness.run(conditions, gpu=seen.gpu, call_seconds=seen.seconds)
        if not self._has_run:
            self._has_run, seen.gpu = True, seen.gpu or self._uses_gpu(outcome)
        elif outcome.raised is not None:
            outcome.raised.__traceback__ = None  # its frames would hold their arrays for as long as we hold the outcome
        out_of_memory = tuple(framework.out_of_memory for framework in loaded_frameworks())
        if conditions.controls and isinstance(outcome.raised, out_of_memory):
            raise OutOfMemory(f"Memory ran out ({outcome.error}).")
        return outcome

    def _uses_gpu(self, first: Outcome) -> bool:
        if first.raised is not None:
            return False
        has_a_library = any(framework.uses_gpu() for framework in loaded_frameworks(self.cold.reachable.modules))
        return (first.on_gpu or self.cold.on_gpu or has_a_library) and wait_for_gpu() and gpu_available()

    def _past_the_first_run(self, held: Conditions, first: Outcome) -> Conditions:
        """What the first call sets up is part of the baseline, if the function works from there."""
        self.cold.restore(snapshot.arguments)
        if not self.cold.changes(snapshot.hidden):
            return held
        warm = held.plus(Restore(self.target.snapshot()))
        return held if self.run(warm).error else warm


def _runner_in_a_child(
    setting: Setting | None, function: Function, announce: Callable[[Any], None]
) -> AbstractContextManager[FunctionRunner]:
    runner = FunctionRunner(function if setting is None else pasted(function, setting), Monitor(), announce=announce)
    _ = runner.harness  # saving the state is part of starting up, and no run
    return runner


def _with_memory(
    runner: FunctionRunner, memory: RunnerMemory, seconds: float, task: Task, arguments: Sequence[Any]
) -> Iterator[Any]:
    memory.as_written.gpu |= runner.as_written.gpu
    runner.memory, runner.monitor = memory, Monitor(default_budget=seconds)
    return task(runner, *arguments)


def _run_once(runner: FunctionRunner, controls: Sequence[Control[Any]], may_raise: bool) -> Iterator[Observation]:
    outcome, seen = runner.run(runner.from_the_start().plus(*controls)), Observation()
    if may_raise and outcome.raised is not None:
        raise outcome.raised
    seen.add(outcome)
    seen.gpu = runner.as_written.gpu
    yield seen
