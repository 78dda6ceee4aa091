"""Chooses the remedies that fit the findings, and tries them alone and then combined."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.fixes.trials import LUCK, Trial, Trials
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.remedies import COPY_ARGUMENTS, EXACT_ATOMICS, REMEDIES, RESTORE_STATE, Remedy
from workbench.execution.controls.control import Control
from workbench.execution.monitor import Ending
from workbench.execution.observation import RunLimits
from workbench.execution.targets.kernel_call import KernelCall

Combination = frozenset[Remedy]

_LOG = logging.getLogger(__name__)
_LEAST_RUNS_AS_WRITTEN, _SECONDS_AS_WRITTEN = 5, 3.0
_SECONDS_FOR_MORE_RUNS = 2.0
_SECOND_LOOK = 4  # times as long, at what a diagnosis saw vary


class FixSearch:
    def __init__(self, trials: Trials, runs: int | None, before_trial: Callable[[], None]) -> None:
        self.trials, self._runs, self._before_trial = trials, runs, before_trial
        self.diagnosis: Diagnosis | None = None
        self.as_written: Trial | None = None
        self.tried: dict[Combination, Trial] = {}
        self.fitting: dict[Remedy, Control[Any]] = {}
        self._base: Combination = frozenset()
        """What every trial includes."""

    @property
    def causes(self) -> set[Cause]:
        """With UNKNOWN wherever the diagnosis may have missed one."""
        found = self.diagnosis
        named = {Cause(cause) for cause in found.causes} if found else set()
        is_whole = found is not None and not found.stopped and bool(named)
        return named if is_whole else named | {Cause.UNKNOWN}

    def run(self, diagnosis: Diagnosis | None, *, restore: bool) -> None:
        self.diagnosis = found = diagnosis or self.trials.diagnose()
        if found is not diagnosis and found.stopped == Ending.INTERRUPTED.value:
            raise KeyboardInterrupt  # which it took as meant for itself
        self.as_written = self.trials.run_as_written(
            self._baseline_limits(), is_process_dependent=Cause.PROCESS_DEPENDENT in self.causes
        )
        if not self.as_written.varies:
            return
        self._choose_remedies(restore)
        if self._base and not self._try((), self._baseline_limits()).varies:
            return
        remedies = [remedy for remedy in self.fitting if remedy not in self._base]
        last_resorts = {RESTORE_STATE, *(remedy for remedy in remedies if remedy.may_hide(self.causes))}
        last_resorts |= {remedy for remedy in remedies if remedy.is_a_last_resort}
        self._alone_then_combined([remedy for remedy in remedies if remedy not in last_resorts])
        if not any(trial.repeats for trial in self.tried.values()):
            self._alone_then_combined(remedies)

    def controls(self, remedies: Combination) -> dict[str, Control[Any]]:
        return {remedy.name: control for remedy, control in self.fitting.items() if remedy in remedies}

    def _baseline_limits(self) -> RunLimits:
        has_varied = self.diagnosis is not None and self.diagnosis.verdict == "varies"
        seconds = _SECONDS_AS_WRITTEN * (_SECOND_LOOK if has_varied else 1)
        return self.trials.runner.usual_limits(max(_LEAST_RUNS_AS_WRITTEN, self._runs or 0), seconds)

    def _choose_remedies(self, restore: bool) -> None:
        """State that is carried over would make every trial vary, so where it is known of, all of them restore it."""
        controls = {remedy: remedy.control(self.trials.case) for remedy in REMEDIES}
        if isinstance(self.trials.case.function, KernelCall):
            controls = dict.fromkeys(REMEDIES) | {EXACT_ATOMICS: controls[EXACT_ATOMICS]}
        causes, can_copy = self.causes, controls[COPY_ARGUMENTS] is not None
        restore = restore or Cause.HIDDEN_STATE in causes or (Cause.INPUT_MUTATION in causes and not can_copy)
        if restore and controls[RESTORE_STATE]:
            self._base = frozenset({RESTORE_STATE})
            del controls[COPY_ARGUMENTS]
        wanted = self._base | {remedy for remedy in controls if remedy.fits(causes)}
        self.fitting = {remedy: control for remedy, control in controls.items() if control and remedy in wanted}

    def _alone_then_combined(self, remedies: Sequence[Remedy]) -> None:
        """Those against rounding order are alternatives, so each is tried beside all the others before all are."""
        too_weak = [remedy for remedy in remedies if self._try([remedy]).varies]
        if len(too_weak) < 2:
            return
        others = {remedy for remedy in too_weak if Cause.ROUNDING_ORDER not in remedy.cures}
        candidates = [others | {remedy} for remedy in too_weak if remedy not in others]
        if any(trial.repeats for trial in self.tried.values()):
            candidates = []  # one alone is enough, so only a cheaper set is still of interest
        working = [each for each in candidates if self._try(each).repeats]
        if working or self._try(too_weak).repeats:
            self._leave_out_the_needless(min(working or [set(too_weak)], key=self._cost))

    def _leave_out_the_needless(self, chosen: set[Remedy]) -> None:
        in_order = [remedy for remedy in self.fitting if remedy in chosen]
        for remedy in sorted(in_order, key=lambda remedy: -self._cost([remedy])):
            if len(chosen) > 2 and self._try(chosen - {remedy}).repeats:
                chosen = chosen - {remedy}

    def _cost(self, remedies: Iterable[Remedy]) -> float:
        return self._try(remedies).slowdown or math.inf

    def _try(self, remedies: Iterable[Remedy], limits: RunLimits | None = None) -> Trial:
        """Each combination is tried once."""
        if (chosen := self._base | frozenset(remedies)) not in self.tried:
            self._before_trial()
            _LOG.debug("Trying %s", " + ".join(self.controls(chosen)))
            self.tried[chosen] = self.trials.run(
                list(self.controls(chosen).values()), limits or self._limits_for(chosen)
            )
        return self.tried[chosen]

    def _limits_for(self, chosen: Combination) -> RunLimits:
        """A part of it may have left a rarer variation than the baseline's, and the runs must rule that out too."""
        assert self.as_written is not None
        parts = [trial for part, trial in self.tried.items() if part < chosen and trial.varies and trial.seen.runs > 2]
        against_luck = max(int(trial.seen.count.runs_against_luck(LUCK)) for trial in [self.as_written, *parts])
        least = max(self._runs or 0, against_luck)
        most = max(least, self._runs or self.trials.runner.usual_runs)
        return RunLimits(least, most, _SECONDS_FOR_MORE_RUNS, differing=1)
