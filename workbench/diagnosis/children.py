"""The child processes of one diagnosis. None outlives it, and no file does."""

from __future__ import annotations

import importlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from workbench.diagnosis.budget import Budget
from workbench.diagnosis.evidence import Knowledge, OutOfTime
from workbench.diagnosis.runner import ExperimentRunner
from workbench.frameworks import loaded_frameworks
from workbench.harness.harness import Harness
from workbench.switch.context import deterministic, is_on
from workbench.targets import Function, serialization
from workbench.targets.child import ChildProcess, ChildSetup
from workbench.targets.target import CannotRun
from workbench.usercode import parents_names

_LEAST_PATIENCE_SECONDS = 5.0
_START_UP_SHARE = 0.55  # importing a framework can take ten seconds


class ChildSpec(NamedTuple):
    hash_seed: int = 1
    as_imported: bool = False
    """The user's modules start cold; see `serialization.load`."""
    wrapper: tuple[str, ...] = ()
    """A tool to run Python under."""
    first_step: Callable[[], object] | None = None


class Children(ExitStack):
    """Make it before the first call, since it saves the function as it is then."""

    def __init__(self, function: Function, knowledge: Knowledge, budget: Budget) -> None:
        super().__init__()
        self.knowledge, self._budget = knowledge, budget
        self.memo: dict[object, Any] = {}
        """What one experiment leaves for another."""
        self.why_not: str | None = None
        self._running: dict[ChildSpec, ChildProcess] = {}
        reachable = function.reachable()
        self.has_raw_kernels = reachable.has_raw_kernels
        self._frameworks = loaded_frameworks(reachable.modules)
        self._file_names = {file: function.user.shown_path(file) for file in reachable.files}
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="workbench-")))
            serialization.dump(function, self.folder / "function")
        except CannotRun as error:
            self.why_not = str(error)
        except OSError as error:
            self.why_not = f"No file can be written ({error.strerror})."

    def get(self, spec: ChildSpec) -> ChildProcess:
        """The child of this kind, started now if need be. Its tasks get an ExperimentRunner."""
        if spec in self._running:
            return self._running[spec]
        if self.why_not:
            raise CannotRun(self.why_not)
        environment = {name: value for each in loaded_frameworks() for name, value in each.child_environment.items()}
        try:
            child = ChildProcess(
                spec.wrapper, environment | {"PYTHONHASHSEED": str(spec.hash_seed)}, self._budget.check
            )
        except OSError as error:
            raise CannotRun(f"No child process could be started ({error.strerror}).") from error
        self.callback(child.close)
        steps = [*self._shared_settings(), *filter(None, [spec.first_step])]
        child.send(ChildSetup(self.folder / "function", spec.as_imported, steps, _runner_in_a_child))
        return self._running.setdefault(spec, child)

    def results(self, child: ChildProcess, slowdown: float = 1.0) -> Iterator[Any]:
        seen = self.knowledge.observation
        patience = (_LEAST_PATIENCE_SECONDS + 3 * seen.first_seconds + 20 * seen.seconds) * slowdown
        try:
            yield from child.results(patience, self._budget.seconds * _START_UP_SHARE)
        except OutOfTime:
            child.close()
            raise

    def dismiss(self, spec: ChildSpec) -> None:
        if spec in self._running:
            self._running.pop(spec).close()

    def give_up(self, reason: str) -> None:
        """End them all, and start no more."""
        self.why_not = reason
        for spec in list(self._running):
            self.dismiss(spec)

    def _shared_settings(self) -> Iterator[Callable[[], object]]:
        yield partial(_name_files, self._file_names)
        if self.knowledge.observation.gpu:
            yield partial(_use_gpu, sys.modules["cupy"].cuda.runtime.getDevice(), is_on())
        yield from (
            partial(each.apply_settings, settings) for each in self._frameworks if (settings := each.settings())
        )


@contextmanager
def _runner_in_a_child(function: Function, announce: Callable[[Any], None]) -> Iterator[ExperimentRunner]:
    with Harness.around(function, is_disposable=True) as harness:
        yield ExperimentRunner(harness, announce)


def _name_files(names: dict[str, str]) -> None:
    parents_names.update(names)


def _use_gpu(number: int, is_switch_on: bool) -> None:
    device = importlib.import_module("cupy").cuda.Device(number)
    device.use()
    device.synchronize()  # makes the context
    if is_switch_on:
        deterministic(unfixable="ignore").__enter__()  # for good
