"""Makes the runs that the rules in `reasoning/variation.py` ask for: on other inputs, or traced."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from workbench.core.leaf import Leaf
from workbench.diagnosis.causes.other_inputs import OtherInputs
from workbench.diagnosis.causes.reasoning.samples import Samples
from workbench.diagnosis.causes.reasoning.variation import FloatInputs, InputChange, InputTrial
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome
from workbench.execution.tracers.lines import LineTracer
from workbench.execution.tracers.search import earliest_divergence

_RUNS = 48  # rounding shows in two, but a race beneath it may be rare
_MOST_RUNS = 600


class LiveTrials:
    """`given` came from running `variants` in turn. Each trial is made once, when it is first asked for."""

    def __init__(
        self, runner: ExperimentRunner, variants: list[Conditions], given: list[Outcome], *, may_trace: bool = True
    ) -> None:
        self._runner, self._variants, self._given, self._may_trace = runner, variants, given, may_trace
        self._made: dict[InputChange, InputTrial | None] = {}
        seconds, elsewhere = np.sum([(each.seconds, each.other_threads_seconds) for each in given], axis=0)
        has_threads = any(each.report(ThreadOrder).any for each in given) or elsewhere > seconds / 10
        self.is_concurrent = bool(runner.knowledge.observation.gpu or has_threads)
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
            return None  # it may be steady by luck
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
        first = earliest_divergence(LineTracer, self._runner.run, (self._variants * 4)[: len(self._variants) + 3])
        return (f"`{first.variable}` at {first.step.place}", list(first.leaves)) if first and first.leaves else None

    @cached_property
    def _other_inputs(self) -> OtherInputs:
        return OtherInputs(self._runner)

    def _make(self, change: InputChange) -> InputTrial | None:
        runner, changed = self._runner, self._other_inputs.changed(change)
        if changed is None or runner.is_fatal(changed):
            return None
        runs, differing = Count.of(self._given)
        against_luck = math.ceil(7 * runs / differing)
        wanted = min(max(_RUNS // min(len(self._variants), 2), against_luck), _MOST_RUNS)
        variants = [variant.plus(changed[Restore], treatment=change.value) for variant in self._variants]
        if runner.run(variants[0]).error:
            return None
        return InputTrial(change, runner.series(variants, runner.affordable(wanted, max(len(variants), 4))))
