"""Logs what Triton's and Inductor's autotuners choose, and can tip a close race between two configurations.

A script imports this before its first line, so it uses only the standard library.
"""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Callable, Collection
from contextlib import nullcontext
from types import ModuleType
from typing import Any

from workbench.core.after_import import once_imported
from workbench.core.watching import watch
from workbench.execution.injection.script_lines import is_of_the_script, scripts_line

HANDICAP = 1.05
"""Timings differ by this much between runs on one machine."""


def choice_number(tuning: str, config: str) -> int:
    """A short name for a choice, since those of a large model would not fit into a variable."""
    return zlib.crc32(f"{tuning} {config}".encode())


class AutotunerWatcher:
    def __init__(self, log: Callable[..., None], handicapped: Collection[int]) -> None:
        self._log, self._handicapped = log, handicapped
        watchers = {
            "triton.runtime.autotuner": self._watch_triton,
            "torch._inductor.runtime.triton_heuristics": self._watch_inductor,
        }
        once_imported(watchers)

    def _watch_triton(self, module: ModuleType) -> None:
        watch(module.Autotuner, "run", self._run_triton)
        watch(module.Autotuner, "_bench", self._time_triton)

    def _watch_inductor(self, module: ModuleType) -> None:
        watch(module.CachingAutotuner, "autotune_to_one_config", self._tune_inductor)
        watch(module.CachingAutotuner, "coordinate_descent_tuning", self._tune_inductor)
        watch(module.CachingAutotuner, "bench", self._time_inductor)

    def _run_triton(self, run: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        tuning, known = _of_triton(tuner), len(tuner.cache)
        returned = run(tuner, *args, **kwargs)
        if len(tuner.cache) > known:
            code = tuner.base_fn.__code__  # its first line is that of the first decorator
            own = [code.co_filename, code.co_firstlineno] if is_of_the_script(code.co_filename) else scripts_line()
            file, line = own or (None, None)
            kernel, config = code.co_name, str(tuner.best_config)
            self._log("choice", tuner="Triton", kernel=kernel, tuning=tuning, config=config, file=file, line=line)
        return returned

    def _time_triton(self, bench: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _unrecorded():
            timings = bench(tuner, *args, **kwargs)
        factor = self._factor(_of_triton(tuner), kwargs["config"])
        return [each * factor for each in timings] if isinstance(timings, list | tuple) else timings * factor

    def _tune_inductor(self, tune: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _unrecorded():
            launcher = tune(tuner, *args, **kwargs)
        if tuner.heuristic_type.name != "POINTWISE":  # whose results do not depend on its blocks
            kernel, config = tuner.fn.__name__, str((launcher or tuner.launchers[0]).config)
            self._log("choice", tuner="Inductor", kernel=kernel, tuning=_of_inductor(tuner), config=config)
        return launcher

    def _time_inductor(self, bench: Callable[..., Any], tuner: Any, launcher: Any, /, *args: Any, **kwargs: Any) -> Any:
        return bench(tuner, launcher, *args, **kwargs) * self._factor(_of_inductor(tuner), launcher.config)

    def _factor(self, tuning: str, config: Any) -> float:
        return HANDICAP if choice_number(tuning, str(config)) in self._handicapped else 1.0


def _of_triton(tuner: Any) -> str:
    """A kernel is tuned again for each new key."""
    return f"{tuner.base_fn.__name__} {len(tuner.cache)}"


def _of_inductor(tuner: Any) -> str:
    return f"{tuner.fn.__name__} {os.path.basename(tuner.filename or '')}"


def _unrecorded() -> Any:
    """How often a benchmark repeats its operations depends on the clock."""
    torch = sys.modules.get("torch")
    return torch._C._DisableTorchDispatch() if torch else nullcontext()
