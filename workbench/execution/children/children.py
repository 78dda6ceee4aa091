"""The child processes that run one function. None outlives its runner, and no file does."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from workbench.execution.children.child import ChildProcess
from workbench.execution.children.sending import SentFunction
from workbench.execution.controls.control import Setting
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.session import Injection, visible_kernels
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun

_POLL_SECONDS = 0.2


class ChildSpec(NamedTuple):
    hash_seed: int | None = 1
    as_imported: bool = False
    """The user's modules start cold; see `serialization.load`."""
    mode: Mode | None = None
    """What the injected library, if it gets that, must be ready for. It lies paused until a run is watched."""
    setting: Setting | None = None
    wrapper: tuple[str, ...] = ()
    """A tool to run Python under."""
    first_step: Callable[[], object] | None = None


MAIN_CHILD = ChildSpec(mode=Mode.PAUSED)


class Children(SentFunction):
    """Make it before the first call, since it saves the function as it is then.

    A child is launched, and imports libraries; it is then told to load the function; and then it takes tasks.
    `check` raises to give up a wait. `make_runner` is called in each child, with its setting.
    """

    def __init__(self, function: Function, check: Callable[[], None], make_runner: Callable[..., Any]) -> None:
        super().__init__(function)
        self._check, self._make_runner = check, make_runner
        self.start_up_deadline = 0.0
        """On the monotonic clock. Until then, a first call that takes long is no hang."""
        self._running: dict[ChildSpec, ChildProcess] = {}
        self._loading: set[ChildProcess] = set()

    @functools.cached_property
    def injection(self) -> Injection:
        """Its logs lie in the folder that a child removes if this process is killed."""
        if self.why_not:
            return self.enter_context(Injection(with_kernels=False))
        return self.enter_context(Injection(with_kernels=self.has_gpu_library, within=self.folder))

    def start(self, spec: ChildSpec) -> ChildProcess:
        """Start a further child of this kind."""
        variables = dict(spec.setting.variables) if spec.setting else {}
        if spec.hash_seed is not None:
            variables["PYTHONHASHSEED"] = str(spec.hash_seed)
        if spec.mode is not None:
            variables |= self.injection.variables(spec.mode, is_paused=True)
        if spec.mode not in (None, Mode.PAUSED):
            variables |= visible_kernels(os.environ)
        return self.start_child(variables, self._check, spec.wrapper)

    def load_in(self, child: ChildProcess, spec: ChildSpec, *, gpu: bool) -> None:
        make_runner = functools.partial(self._make_runner, spec.setting)
        self.set_up(child, make_runner, gpu=gpu, as_imported=spec.as_imported, first_step=spec.first_step)

    def launch(self, spec: ChildSpec) -> ChildProcess:
        """Give the one child of this kind, which is started anew if it has ended."""
        if spec not in self._running or self._running[spec].is_closed:
            self._running[spec] = self.start(spec)
        return self._running[spec]

    def loading(self, spec: ChildSpec, *, gpu: bool) -> ChildProcess:
        """Give the same child, once it has been told to load the function."""
        if (child := self.launch(spec)) not in self._loading:
            self._loading.add(child)
            self.load_in(child, spec, gpu=gpu)
        return child

    @contextmanager
    def following_our_imports(self) -> Iterator[None]:
        """A first call may import much: PyTorch's optimisers take longer to import than PyTorch does."""
        done, known = threading.Event(), set(sys.modules)

        def follow() -> None:
            while not done.wait(_POLL_SECONDS):
                names = sorted({".".join(name.split(".")[:2]) for name in list(sys.modules)} - known)
                known.update(names)
                if parts := self.of_its_frameworks(names):
                    for child in self._running.values():
                        child.import_ahead(parts)

        thread = threading.Thread(target=follow, name="workbench-imports", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def dismiss(self, spec: ChildSpec) -> None:
        if spec in self._running:
            self._running.pop(spec).close()

    def dismiss_all(self) -> None:
        for spec in list(self._running):
            self.dismiss(spec)

    def give_up(self, reason: CannotRun) -> None:
        """End them all, and start no more."""
        self.why_not = reason
        self.dismiss_all()
