"""Chooses the remedies that fit the findings, and tries them alone and then combined."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Sequence

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.reasoning.conclusion import Ending
from workbench.diagnosis.causes.result import Diagnosis
from workbench.diagnosis.fixes.remedies import REMEDIES, copy_arguments, restore_state
from workbench.diagnosis.fixes.remedy import Change, Remedy
from workbench.diagnosis.fixes.trials import RunLimits, TrialRunner, TrialRuns, runs_against_luck

Combination = frozenset[Remedy]

_LOG = logging.getLogger(__name__)
_SECONDS_FOR_MORE_RUNS = 2.0
_SECOND_LOOK = 4  # times as long, at what a diagnosis saw vary


class FixSearch:
    def __init__(self, runner: TrialRunner, runs: int | None, before_trial: Callable[[], None]) -> None:
        self.runner, self._runs, self._before_trial = runner, runs, before_trial
        self.diagnosis: Diagnosis | None = None
        self.as_written: TrialRuns | None = None
        self.trials: dict[Combination, TrialRuns] = {}
        self.fitting: dict[Remedy, Change] = {}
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
        self.diagnosis = found = diagnosis or self.runner.diagnose()
        if found is not None and found is not diagnosis and found.stopped == Ending.INTERRUPTED.value:
            raise KeyboardInterrupt  # which it took as meant for itself
        self.as_written = self.runner.run_as_written(
            self._baseline_limits(), is_process_dependent=Cause.PROCESS_DEPENDENT in self.causes
        )
        if not self.as_written.varies:
            return
        self._choose_remedies(restore)
        if self._base and not self._try((), self._baseline_limits()).varies:
            return
        remedies = [remedy for remedy in self.fitting if remedy not in self._base]
        last_resorts = {restore_state.REMEDY, *(remedy for remedy in remedies if remedy.may_hide(self.causes))}
        self._alone_then_combined([remedy for remedy in remedies if remedy not in last_resorts])
        if not any(runs.repeats for runs in self.trials.values()):
            self._alone_then_combined(remedies)

    def changes(self, remedies: Combination) -> dict[str, Change]:
        return {remedy.name: change for remedy, change in self.fitting.items() if remedy in remedies}

    def _baseline_limits(self) -> RunLimits:
        limits = self.runner.baseline_limits
        least = max(limits.least, self._runs or 0)
        more = _SECOND_LOOK if self.diagnosis and self.diagnosis.verdict == "varies" else 1
        return limits._replace(least=least, most=max(least, limits.most), seconds=more * limits.seconds)

    def _choose_remedies(self, restore: bool) -> None:
        """State that is carried over would make every trial vary, so where it is known of, all of them restore it."""
        changes = {remedy: remedy.change(self.runner.situation) for remedy in REMEDIES}
        causes, can_copy = self.causes, changes[copy_arguments.REMEDY] is not None
        restore = restore or Cause.HIDDEN_STATE in causes or (Cause.INPUT_MUTATION in causes and not can_copy)
        if restore and changes[restore_state.REMEDY]:
            self._base = frozenset({restore_state.REMEDY})
            del changes[copy_arguments.REMEDY]
        wanted = self._base | {remedy for remedy in changes if remedy.fits(causes)}
        self.fitting = {remedy: change for remedy, change in changes.items() if change and remedy in wanted}

    def _alone_then_combined(self, remedies: Sequence[Remedy]) -> None:
        """Those against rounding order are alternatives, so each is tried beside all the others before all are."""
        too_weak = [remedy for remedy in remedies if self._try([remedy]).varies]
        if len(too_weak) < 2:
            return
        others = {remedy for remedy in too_weak if Cause.ROUNDING_ORDER not in remedy.cures}
        candidates = [others | {remedy} for remedy in too_weak if remedy not in others]
        if any(runs.repeats for runs in self.trials.values()):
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

    def _try(self, remedies: Iterable[Remedy], limits: RunLimits | None = None) -> TrialRuns:
        """Each combination is tried once."""
        if (chosen := self._base | frozenset(remedies)) not in self.trials:
            self._before_trial()
            _LOG.debug("Trying %s", " + ".join(self.changes(chosen)))
            self.trials[chosen] = self.runner.run(self.changes(chosen), limits or self._limits_for(chosen))
        return self.trials[chosen]

    def _limits_for(self, chosen: Combination) -> RunLimits:
        """A part of it may have left a rarer variation than that as written, and the runs must rule that out too."""
        assert self.as_written is not None
        parts = [runs for part, runs in self.trials.items() if part < chosen and runs.varies and len(runs.digests) > 2]
        least = max(self._runs or 0, *(runs_against_luck(runs.digests) for runs in [self.as_written, *parts]))
        return RunLimits(least, max(least, self._runs or self.runner.usual_runs), _SECONDS_FOR_MORE_RUNS)
