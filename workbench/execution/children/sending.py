"""A copy of a function for child processes, with the settings that make it the same program there."""

from __future__ import annotations

import importlib
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from workbench.core.frameworks import PACKAGES, loaded_frameworks
from workbench.core.usercode import parents_names
from workbench.execution.children import serialization
from workbench.execution.children.child import ChildProcess, ChildSetup
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun
from workbench.ops.switch.context import Switch, open_options


class SentFunction(ExitStack):
    """Saves the function as it is now. No child outlives this, and no file does."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.why_not: CannotRun | None = None
        reachable = function.reachable()
        self.has_raw_kernels = reachable.has_raw_kernels
        self._frameworks = loaded_frameworks(reachable.modules)
        self.has_gpu_library = any(framework.has_gpu_support for framework in self._frameworks)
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

    def start_child(
        self, variables: Mapping[str, str], check: Callable[[], None], wrapper: Sequence[str] = ()
    ) -> ChildProcess:
        """A child that imports the function's libraries, and then waits for `set_up`."""
        if self.why_not:
            raise self.why_not
        usual = {name: value for each in loaded_frameworks() for name, value in each.child_environment.items()}
        try:
            child = ChildProcess(self.folder, wrapper, {**usual, **variables}, check)
        except OSError as error:
            raise CannotRun(f"No child process could be started ({error.strerror}).") from error
        self.callback(child.close)
        child.import_ahead(self._imports())
        return child

    def set_up(
        self,
        child: ChildProcess,
        make_runner: Callable[..., Any],
        *,
        gpu: bool,
        as_imported: bool = False,
        first_step: Callable[[], object] | None = None,
    ) -> None:
        child.import_ahead(self._imports())
        steps = [*self._shared_settings(gpu), *filter(None, [first_step])]
        child.send(ChildSetup(self.folder / "function", as_imported, steps, make_runner))

    def of_its_frameworks(self, modules: Iterable[str]) -> list[str]:
        return [name for name in modules if name.partition(".")[0] in self._packages]

    def _imports(self) -> list[str]:
        """With the parts that a framework imports only when they are first used. The outermost import ends last."""
        return [*self._libraries, *self.of_its_frameworks(reversed(list(sys.modules)))]

    def _shared_settings(self, gpu: bool) -> Iterator[Callable[[], object]]:
        yield partial(_name_files, self._file_names)
        if gpu:
            yield partial(_use_gpu, sys.modules["cupy"].cuda.runtime.getDevice())
        if (options := open_options()) is not None and (gpu or options.torch):
            yield Switch(replace(options, unfixable="ignore")).__enter__  # for good
        yield from (
            partial(each.apply_settings, settings) for each in self._frameworks if (settings := each.settings())
        )


def _name_files(names: dict[str, str]) -> None:
    parents_names.update(names)


def _use_gpu(number: int) -> None:
    device = importlib.import_module("cupy").cuda.Device(number)
    device.use()
    device.synchronize()  # makes the context
