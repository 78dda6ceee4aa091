"""Runs copies of the user's kernels in which warps sleep at an access to memory.

It reaches every kernel whose source is known: a `Kernel`, and CuPy's RawKernel and RawModule.
"""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.core.cuda import cuda_source, ptx
from workbench.core.cuda.cuda_source import CudaSource
from workbench.core.cuda.exact_atomics.ptx_kernel import PtxKernel
from workbench.core.cuda.instrumented import InstrumentedModule, Settings, Warps
from workbench.core.errors import WorkbenchError
from workbench.execution.controls.control import InProcess, Run
from workbench.execution.controls.patches import unpatched
from workbench.execution.controls.patterns import ZERO, Pattern

_NANOSECONDS = 250_000
_LEAST_PATIENCE_SECONDS = 0.1


class Site(NamedTuple):
    source: CudaSource
    number: int
    """The index of the access in its module."""
    access: ptx.Access


@dataclass
class Reach:
    sites: list[Site] = field(default_factory=list)
    """Those that ran, among those at which a delay was asked for."""
    failures: list[str] = field(default_factory=list)
    """Why some kernels ran unmodified."""
    has_lost_exactness: bool = False
    """Whether a kernel ran with its own atomics in place of exact ones, since a copy cannot have both changes."""


@dataclass(frozen=True)
class Delays(InProcess[Reach]):
    """Only for a child process: a race that it provokes may crash. Without `warps`, nothing is delayed."""

    new_report = Reach

    fill: Pattern = ZERO
    """For shared memory, at the start of each block. What an earlier block left could pass for the right values."""
    warps: Warps | None = None
    site: Site | None = None
    """None means all of them."""
    is_after: bool = False
    seed: int = 0

    def apply(self, run: Run, report: Reach) -> None:
        def instrumented(source: CudaSource, original: Any) -> Any:
            if (key := (source, original.ptr)) not in _modules:
                with unpatched():
                    _modules[key] = self._new_module(source, original, run)
            if isinstance(found := _modules[key], InstrumentedModule):
                return found.module
            report.failures.append(found)
            return original

        def of_cupy(load: Callable[..., Any], code: str | None, *details: Any) -> Any:
            _, options, _, _, _, _, name_expressions, _ = details
            if sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] in ("cupy", "cupyx"):
                return load(code, *details)
            if code is None:
                report.failures.append("A module was loaded from a compiled file.")
                return load(code, *details)
            source = CudaSource.of_cupy(code, options, name_expressions)
            return instrumented(source, load(code, *details))

        def inexactly(launch_exactly: Callable[..., None], kernel: PtxKernel, *launch: Any) -> None:
            if any(each.module is kernel.module for each in _instrumented()):
                report.has_lost_exactness = True
                kernel.module.get_function(kernel.symbol)(*launch)
            else:
                launch_exactly(kernel, *launch)

        def finish() -> None:
            for module in _instrumented():
                report.sites += [Site(module.source, at, module.accesses[at]) for at in module.reached()]
                module.prepare(Settings())  # the function may have kept one of its kernels

        run.during_call.replace(sys.modules["cupy._core.raw"], "_get_raw_module", of_cupy)
        run.during_call.replace(cuda_source, "module", lambda load, source: instrumented(source, load(source)))
        run.during_call.replace(PtxKernel, "launch_exactly", inexactly)
        run.during_call.callback(_forget_loaded_kernels)
        _forget_loaded_kernels()
        for module in _instrumented():
            module.prepare(self._settings(module.source, run))
        run.afterwards.append(finish)

    def _new_module(self, source: CudaSource, original: Any, run: Run) -> InstrumentedModule | str:
        try:
            module = InstrumentedModule(source, original)
        except WorkbenchError as error:
            return f"A source could not be compiled with delays: {str(error).splitlines()[0]}"
        module.prepare(self._settings(source, run))
        return module

    def _settings(self, source: CudaSource, run: Run) -> Settings:
        if self.warps is None or (self.site is not None and self.site.source != source):
            return Settings(site=ptx.NO_SITE, fill=self.fill.word)
        site = ptx.EVERY_SITE if self.site is None else 2 * self.site.number + (2 if self.is_after else 1)
        patience = int(1e9 * (_LEAST_PATIENCE_SECONDS + 2 * run.call_seconds))
        return Settings(site, self.warps, self.seed, _NANOSECONDS, patience, self.fill.word)


_modules: dict[tuple[CudaSource, int], InstrumentedModule | str] = {}
"""By the source and the original module; a text says why there is none."""


def _instrumented() -> list[InstrumentedModule]:
    return [each for each in _modules.values() if isinstance(each, InstrumentedModule)]


def _forget_loaded_kernels() -> None:
    """A RawKernel then asks for its module again. Its call, which is compiled code, cannot be patched."""
    for kernel in _raw_kernels():
        kernel.__setstate__(kernel.__getstate__())


@functools.cache
def _raw_kernels() -> list[Any]:
    kind = sys.modules["cupy"].RawKernel
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]
