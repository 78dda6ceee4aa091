"""The child processes of one diagnosis. None outlives it, and no file does."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from workbench.diagnosis.causes.budget import Budget
from workbench.diagnosis.causes.evidence import Knowledge, OutOfTime
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.execution.children.child import ChildProcess
from workbench.execution.children.sending import SentFunction
from workbench.execution.harness import Harness
from workbench.execution.injection.agent import Mode
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun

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


MAIN_CHILD = ChildSpec()


class Children(SentFunction):
    """Make it before the first call, since it saves the function as it is then.

    A child goes through `launch`, `loading` and `ready`. Each takes the earlier steps that are missing.
    """

    def __init__(self, function: Function, knowledge: Knowledge, budget: Budget) -> None:
        super().__init__(function)
        self.knowledge, self._budget = knowledge, budget
        self.memo: dict[object, Any] = {}
        """What one experiment leaves for another."""
        self.waits_to_the_end = False
        """For children that are still starting, once nothing else is left to do."""
        self._start_up_deadline = budget.time_at(_START_UP_SHARE)
        self._running: dict[ChildSpec, ChildProcess] = {}
        self._set_up: set[ChildProcess] = set()
        self.injection = self.enter_context(self.injection_for_children())
        """Lies paused in the main child, until a finding's kernel is wanted."""

    def launch(self, spec: ChildSpec) -> ChildProcess:
        """The child of this kind, which imports its libraries while the function makes its first call here."""
        if spec not in self._running:
            variables = self.injection.variables(Mode.PAUSED) if spec == MAIN_CHILD else {}
            variables["PYTHONHASHSEED"] = str(spec.hash_seed)
            self._running[spec] = self.start(variables, self._budget.check, spec.wrapper)
        return self._running[spec]

    def loading(self, spec: ChildSpec) -> ChildProcess:
        """After that first call: the same child, told to load the function. Its tasks get an ExperimentRunner."""
        if (child := self.launch(spec)) not in self._set_up:
            self._set_up.add(child)
            gpu = self.knowledge.observation.gpu
            self.set_up(child, _runner_in_a_child, gpu=gpu, as_imported=spec.as_imported, first_step=spec.first_step)
        return child

    @contextmanager
    def following_our_imports(self) -> Iterator[None]:
        """A first call may import much: PyTorch's optimisers take longer to import than PyTorch does."""
        done, known = threading.Event(), set(sys.modules)

        def follow() -> None:
            while not done.wait(_POLL_SECONDS):
                names = sorted({".".join(name.split(".")[:2]) for name in list(sys.modules)} - known)
                known.update(names)
                for child in self._running.values() if (parts := self.of_its_frameworks(names)) else ():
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
        child = self.loading(spec)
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


@contextmanager
def _runner_in_a_child(function: Function, announce: Callable[[Any], None]) -> Iterator[ExperimentRunner]:
    with Harness.around(function, is_disposable=True) as harness:
        yield ExperimentRunner(harness, announce)
