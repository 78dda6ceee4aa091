"""A child process's side of a function's trial: it runs the code of a change, and repeats and times the function."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic, perf_counter
from typing import Any, NamedTuple

from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import PACKAGES, loaded_frameworks
from workbench.core.phrases import listed
from workbench.core.provenance import Provenance
from workbench.diagnosis.fixes.python_code import globals_of
from workbench.diagnosis.fixes.trials import RunLimits, TrialRuns
from workbench.execution.controls.control import Conditions, Control
from workbench.execution.controls.restore import Restore
from workbench.execution.harness import Harness
from workbench.execution.loop import run_loop
from workbench.execution.observation import uses_gpu
from workbench.execution.outcome import Outcome
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun

FIXED, AS_WRITTEN = "_workbench_fixed", "_workbench_as_written"

_USED_UNSEEN = {"random", "numpy", "torch", "jax"}  # by a library that the function calls


class Timed(NamedTuple):
    runs: TrialRuns
    times: list[float]


class Description(NamedTuple):
    libraries: frozenset[str]
    gpu: bool
    returns_none: bool
    provenance: Provenance
    notes: list[str]


class FixedFunction(Function):
    """Goes through the wrapper, if the code defines one. Only that call and its work on the GPU are on the clock."""

    def __init__(self, function: Function, code: str) -> None:
        super().__init__(function.fn, function.args, function.kwargs)
        variables = globals_of(function) | {AS_WRITTEN: function.fn}
        exec(code, variables)
        self._wrapper = variables.get(FIXED)
        self.seconds, self.returned_none = 0.0, False
        self.latest: Outcome | None = None

    def _call_fn(self) -> Any:
        frameworks, call = loaded_frameworks(), self._wrapper or self.fn
        wait_for_gpu()
        started = perf_counter()
        output = call(*self.args, **self.kwargs)
        for framework in frameworks:
            framework.wait(output)
        wait_for_gpu()
        self.seconds, self.returned_none = perf_counter() - started, output is None
        return output


@contextmanager
def runner_for(code: str, function: Function, _: Callable[[Any], None]) -> Iterator[Harness]:
    with Harness.around(FixedFunction(function, code), is_disposable=True) as harness:
        yield harness


def repeat(
    harness: Harness, controls: tuple[Control[Any], ...], restores_state: bool, limits: RunLimits, with_outputs: bool
) -> Iterator[Timed]:
    function, series, started = _function_of(harness), Timed(TrialRuns(), []), monotonic()
    conditions = Conditions().plus(*controls, *[Restore(harness.cold)] * restores_state)
    harness.gpu = uses_gpu(harness, function.latest or Outcome({}, {}))

    def once(_: int) -> None:
        nonlocal started
        outcome = harness.run(conditions)
        if outcome.error:
            raise CannotRun(outcome.error)
        if function.latest is None:  # the first call may have compiled
            started = monotonic()
        function.latest = outcome
        series.runs.digests.append(outcome.digest)
        series.times.append(function.seconds)
        if with_outputs:
            series.runs.keep(outcome.digest, list(outcome.leaves.values()))

    run_loop(once, limits.most, lambda: limits.is_reached(series.runs.digests, monotonic() - started))
    yield series


def describe(harness: Harness) -> Iterator[Description]:
    function = _function_of(harness)
    assert function.latest is not None
    packages = {name.partition(".")[0] for name in harness.cold.reachable.modules} | _USED_UNSEEN
    libraries = frozenset(PACKAGES[name] for name in packages & PACKAGES.keys() & sys.modules.keys())
    gpu, left_out = uses_gpu(harness, function.latest), function.latest.not_compared
    notes = function.writes.notes + [f"Not compared: {listed(left_out)}."] * bool(left_out)
    yield Description(libraries, gpu, function.returned_none, Provenance.here(gpu=gpu), notes)


def _function_of(harness: Harness) -> FixedFunction:
    assert isinstance(harness.function, FixedFunction)
    return harness.function
