"""Runs a function under controls."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import global_sources, loaded_frameworks
from workbench.core.values.snapshot import Snapshot
from workbench.execution.controls.control import Conditions, InProcess, Phase, Run
from workbench.execution.controls.patches import CallThreads, Patches
from workbench.execution.controls.restore import Restore
from workbench.execution.outcome import Outcome
from workbench.execution.targets.function import Function


class Harness:
    """`cold` is the state before the first call."""

    def __init__(self, function: Function, cold: Snapshot, *, is_disposable: bool) -> None:
        self.function, self.cold, self.is_disposable = function.prepare(), cold, is_disposable
        self.current_run: Run | None = None

    @classmethod
    @contextmanager
    def around(cls, function: Function, *, is_disposable: bool = False) -> Iterator[Harness]:
        """Afterwards, all that the function can reach and the global generators are as they were."""
        with function.restored_afterwards() as cold, ExitStack() as generators:
            for framework in loaded_frameworks():
                generators.enter_context(framework.unsaved_sources_replaced())
            for source in global_sources().values():
                generators.callback(source.load, source.save())
            yield cls(function, cold, is_disposable=is_disposable)

    def run(self, conditions: Conditions, *, gpu: bool = False, call_seconds: float = 0.0) -> Outcome:
        """An exception in the function is an outcome like any other."""
        threads = CallThreads()
        run = self.current_run = self._new_run(conditions, threads, gpu, call_seconds)
        reports = {type(control): type(control).new_report() for control in conditions.controls}
        try:
            with run.until_read:
                if conditions.controls:
                    threads.follow(run.until_read)
                with run.during_call:
                    for control in _in_process(conditions):
                        control.apply(run, reports[type(control)])
                    started, elsewhere = time.perf_counter(), other_threads_seconds()
                    output, error = self._call(run)
                    seconds = time.perf_counter() - started
                    elsewhere = other_threads_seconds() - elsewhere
                wait_for_gpu()
                outcome = Outcome.of(output, run.merges_leaves) if error is None else Outcome.of_error(error)
            for step in run.afterwards:
                step()
        finally:
            self.current_run = None
        outcome.reports, outcome.other_threads_seconds = reports, elsewhere
        outcome.seconds = self.function.latest_seconds or seconds
        return outcome

    def stage(self, conditions: Conditions) -> None:
        """Put the state and the copies of the arrays in place as a run would, and leave them there."""
        run = self._new_run(conditions, CallThreads(), False, 0.0)
        for control in _in_process(conditions):
            if control.phase <= Phase.ARRAYS:
                control.apply(run, type(control).new_report())

    def _new_run(self, conditions: Conditions, threads: CallThreads, gpu: bool, call_seconds: float) -> Run:
        imports = restore.state.reachable.imports if (restore := conditions.get(Restore)) else {}
        patches = Patches(imports, threads), Patches(imports, threads)
        return Run(self.function, self.cold, conditions, gpu, call_seconds, self.is_disposable, *patches)

    def _call(self, run: Run) -> tuple[Any, Exception | None]:
        try:
            with run.following_lines():
                return self.function(), None
        except Exception as error:
            return None, error


def other_threads_seconds() -> float:
    """Give the CPU time that this process has used outside the calling thread."""
    return time.process_time() - time.thread_time()


def _in_process(conditions: Conditions) -> list[InProcess[Any]]:
    """Any other control has acted as the process started."""
    return [control for control in conditions.controls if isinstance(control, InProcess)]
