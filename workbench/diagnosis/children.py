"""The child processes of one diagnosis. None outlives it, and no file does."""

from __future__ import annotations

import importlib
import math
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from workbench.diagnosis.budget import Budget
from workbench.diagnosis.evidence import Knowledge, OutOfTime
from workbench.diagnosis.runner import ExperimentRunner
from workbench.frameworks import PACKAGES, loaded_frameworks
from workbench.harness.harness import Harness
from workbench.switch.context import deterministic, is_on
from workbench.targets import Function, serialization
from workbench.targets.child import ChildProcess, ChildSetup
from workbench.targets.target import CannotRun
from workbench.usercode import parents_names

_LEAST_PATIENCE_SECONDS = 5.0
_POLL_SECONDS = 0.2
_START_UP_SHARE = 0.8  # of the budget; importing PyTorch and its optimisers can take fifteen seconds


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
        self.why_not: CannotRun | None = None
        self.waits_to_the_end = False
        """For children that are still starting, once nothing else is left to do."""
        self._start_up_deadline = budget.time_at(_START_UP_SHARE)
        self._running: dict[ChildSpec, ChildProcess] = {}
        self._set_up: set[ChildProcess] = set()
        reachable = function.reachable()
        self.has_raw_kernels = reachable.has_raw_kernels
        self._frameworks = loaded_frameworks(reachable.modules)
        self._packages = {name for name in PACKAGES if {*loaded_frameworks([name])} & {*self._frameworks}}
        self._libraries = [name for name in sorted(reachable.modules) if not function.user.owns_module(name)]
        self._file_names = {file: function.user.shown_path(file) for file in reachable.files}
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="workbench-")))
            serialization.dump(function, self.folder / "function")
        except CannotRun as error:
            self.why_not = error
        except OSError as error:
            self.why_not = CannotRun(f"No file can be written ({error.strerror}).")

    def start(self, spec: ChildSpec) -> ChildProcess:
        """The child of this kind, which imports its libraries while the function makes its first call here."""
        if spec in self._running:
            return self._running[spec]
        if self.why_not:
            raise self.why_not
        environment = {name: value for each in loaded_frameworks() for name, value in each.child_environment.items()}
        environment["PYTHONHASHSEED"] = str(spec.hash_seed)
        try:
            child = self._running[spec] = ChildProcess(self.folder, spec.wrapper, environment, self._budget.check)
        except OSError as error:
            raise CannotRun(f"No child process could be started ({error.strerror}).") from error
        self.callback(child.close)
        child.import_ahead(self._imports())
        return child

    def get(self, spec: ChildSpec) -> ChildProcess:
        """After that first call: the same child, told to load the function. Its tasks get an ExperimentRunner."""
        if (child := self.start(spec)) not in self._set_up:
            self._set_up.add(child)
            child.import_ahead(self._imports())
            steps = [*self._shared_settings(), *filter(None, [spec.first_step])]
            child.send(ChildSetup(self.folder / "function", spec.as_imported, steps, _runner_in_a_child))
        return child

    @contextmanager
    def following_our_imports(self) -> Iterator[None]:
        """A first call may import much: PyTorch's optimisers take longer to import than PyTorch does."""
        done, known = threading.Event(), set(sys.modules)

        def follow() -> None:
            while not done.wait(_POLL_SECONDS):
                names = sorted({".".join(name.split(".")[:2]) for name in list(sys.modules)} - known)
                known.update(names)
                for child in self._running.values() if (parts := self._of_our_frameworks(names)) else ():
                    child.import_ahead(parts)

        thread = threading.Thread(target=follow, name="workbench-imports", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def ready(self, spec: ChildSpec) -> ChildProcess:
        """Raises StillStarting where waiting any longer would leave no time for the other experiments."""
        child = self.get(spec)
        child.wait_until_ready(math.inf if self.waits_to_the_end else self._start_up_deadline)
        return child

    def results(self, child: ChildProcess, slowdown: float = 1.0) -> Iterator[Any]:
        seen = self.knowledge.observation
        patience = (_LEAST_PATIENCE_SECONDS + 3 * seen.first_seconds + 20 * seen.seconds) * slowdown
        try:
            yield from child.results(patience, self._start_up_deadline)
        except OutOfTime:
            child.close()
            raise

    def dismiss(self, spec: ChildSpec) -> None:
        if spec in self._running:
            self._running.pop(spec).close()

    def give_up(self, reason: CannotRun) -> None:
        """End them all, and start no more."""
        self.why_not = reason
        for spec in list(self._running):
            self.dismiss(spec)

    def _imports(self) -> list[str]:
        """With the parts that a framework imports only when they are first used. The outermost import ends last."""
        return [*self._libraries, *self._of_our_frameworks(reversed(list(sys.modules)))]

    def _of_our_frameworks(self, modules: Iterable[str]) -> list[str]:
        return [name for name in modules if name.partition(".")[0] in self._packages]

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
