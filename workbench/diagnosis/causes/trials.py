"""Makes the runs that the rules in `reasoning/variation.py` ask for: on other inputs, or traced."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from workbench.core.leaf import Leaf
from workbench.diagnosis.by_values import cause_of_outputs
from workbench.diagnosis.causes.evidence import Evidence
from workbench.diagnosis.causes.other_inputs import OtherInputs
from workbench.diagnosis.causes.reasoning.variation import FloatInputs, InputChange, InputTrial, explain
from workbench.diagnosis.causes.thread_use import uses_native_threads
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome
from workbench.execution.runner import Runner
from workbench.execution.samples import Samples
from workbench.execution.tracers.lines import LineTracer
from workbench.execution.tracers.search import earliest_divergence

_RUNS = 48  # rounding shows in two, but a race beneath it may be rare
_MOST_RUNS = 600
_LUCK = 0.001


def explain_variation(
    runner: Runner, variants: list[Conditions], outcomes: list[Outcome], paths: list[str], *, may_trace: bool = True
) -> Iterator[Evidence]:
    """Name the causes for which runs of these variants differ: on other inputs, or else by their values alone."""
    if isinstance(runner, FunctionRunner):
        yield from explain(outcomes, paths, LiveTrials(runner, variants, outcomes, may_trace=may_trace))
    else:
        cause, reason = cause_of_outputs(outcomes)
        yield Evidence(reason, Count.of(outcomes), cause=cause, subject="the output", outputs=tuple(paths))


class LiveTrials:
    """`given` came from running `variants` in turn. Each trial is made once, when it is first asked for."""

    def __init__(
        self, runner: FunctionRunner, variants: list[Conditions], given: list[Outcome], *, may_trace: bool = True
    ) -> None:
        self._runner, self._variants, self._given, self._may_trace = runner, variants, given, may_trace
        self._made: dict[InputChange, InputTrial | None] = {}
        has_threads = any(each.report(ThreadOrder).any for each in given)
        self.is_concurrent = bool(runner.as_written.gpu or has_threads) or uses_native_threads(runner, variants, given)
        self.has_own_parallel_code = bool(
            any(each.report(ThreadOrder).tasks for each in given) or runner.cold.reachable.has_raw_kernels
        )
        self.has_one_schedule = len(variants) == 1

    @property
    def inputs(self) -> FloatInputs:
        return self._other_inputs.given

    def are_inputs(self, values: np.ndarray) -> np.ndarray:
        return self._other_inputs.include(values)

    def on(self, change: InputChange, path: str) -> InputTrial | None:
        if change not in self._made:
            self._made[change] = self._make(change)
        trial = self._made[change]
        if trial is None or all(path not in outcome.leaves for outcome in trial.outcomes):
            return None
        if not trial.varies(path) and not Count.at(self._given, [path]).would_show_in(len(trial.outcomes)):
            return None  # it may be stable by luck
        before, after = Samples.of(self._given, path), Samples.of(trial.outcomes, path)
        if before is not None and after is not None:
            is_spoilt = np.isnan(after.values).mean() > np.isnan(before.values).mean() + 0.25
            if is_spoilt or (not after.scale and change is not InputChange.ZERO):
                return None
        return trial

    @cached_property
    def first_difference(self) -> tuple[str, list[Leaf]] | None:
        if not self._may_trace or self._runner.affordable(12, 0) < 4:
            return None
        first = earliest_divergence(LineTracer, self._runner, (self._variants * 4)[: len(self._variants) + 3])
        return (f"`{first.variable}` at {first.step.place}", list(first.leaves)) if first and first.leaves else None

    @cached_property
    def _other_inputs(self) -> OtherInputs:
        return OtherInputs(self._runner)

    def _make(self, change: InputChange) -> InputTrial | None:
        runner, changed = self._runner, self._other_inputs.changed(change)
        if changed is None or runner.is_fatal(changed):
            return None
        against_luck = int(Count.of(self._given).runs_against_luck(_LUCK))
        wanted = min(max(_RUNS // min(len(self._variants), 2), against_luck), _MOST_RUNS)
        variants = [variant.plus(changed[Restore], treatment=change.value) for variant in self._variants]
        if runner.run(variants[0]).error:
            return None
        return InputTrial(change, runner.series(variants, runner.affordable(wanted, max(len(variants), 4))))
