"""Tells whether a treatment changes the output, against a baseline that may itself vary."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterable
from dataclasses import dataclass

from workbench.core.phrases import listed
from workbench.execution.controls.control import Conditions
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.runner import Runner
from workbench.execution.separation import separated, standing_out
from workbench.execution.targets.target import CannotRun

_PAIRS_IF_STEADY, _PAIRS_IF_NOISY, _LEAST_PAIRS = 5, 12, 2
_PAIRS_FOR_TIMING, _LEAST_PAIRS_FOR_TIMING = 60, 5
_LEAST_HITS, _USUAL_HITS = 4, 7
_LUCK = 0.025


class TooFewRuns(CannotRun):
    lacked_time = True


@dataclass(frozen=True)
class Contrast:
    """Runs without and with treatments. `treatment` is the first that changed the output, if any did."""

    baseline: list[Outcome]
    treated: list[Outcome]
    treatment: Conditions | None = None
    paths: tuple[str, ...] = ()
    untreated: Conditions | None = None


def contrast(
    runner: Runner,
    treatments: Iterable[Conditions],
    untreated: Conditions | None = None,
    *,
    tries: int | None = None,
    before_each: Conditions | None = None,
) -> Contrast:
    """Try each treatment. One that stands out must do so again, shuffled among fresh untreated runs.

    A fill or a seed must work every time. Timing can miss, so give `tries` for it: it must then work more often
    than luck explains, and the untreated runs never.
    """

    def run(conditions: Conditions) -> Outcome:
        if before_each is not None:
            runner.run(before_each)
        return runner.run(conditions)

    untreated = untreated or runner.held()
    baseline, tried = runner.baseline(untreated), list[Outcome]()
    for treatment in itertools.filterfalse(runner.is_fatal, treatments):
        proof = (_EveryTime if tries is None else _MoreThanByLuck)(baseline)
        if before_each is None:
            first = runner.series([treatment], tries or 1)
        else:
            first = [run(treatment) for _ in range(tries or 1)]
        tried += first
        if proof.is_worth_trying(first):
            pairs = proof.pairs(runner)
            for is_treated in random.Random(len(tried)).sample([False, True] * pairs, 2 * pairs):
                if proof.is_settled_by(run(treatment if is_treated else untreated), is_treated):
                    break
            if paths := proof.paths():
                return Contrast(proof.untreated, proof.treated, treatment, tuple(paths), untreated)
    return Contrast(baseline, tried)


def responsible(runner: Runner, found: Contrast, suspects: dict[str, Conditions]) -> list[str]:
    """Name the suspects whose treatment alone changes the output."""
    if len(suspects) < 2:
        return list(suspects)
    affordable = itertools.islice(suspects.items(), runner.affordable(40, 8) // 2)
    return [name for name, treatment in affordable if separated(found.baseline, runner.series([treatment], 2))]


def blame(runner: Runner, found: Contrast, suspects: dict[str, Conditions]) -> str:
    """Put the responsible suspects in words; all of them, joined by "or", if none is so alone."""
    names = responsible(runner, found, suspects)
    return listed(names) if names else listed(list(suspects), joint="or")


class _EveryTime:
    def __init__(self, baseline: list[Outcome]) -> None:
        self._baseline, self.untreated, self.treated = baseline, list(baseline), list[Outcome]()

    def is_worth_trying(self, first: list[Outcome]) -> bool:
        self.treated += first
        return bool(self.paths())

    def pairs(self, runner: Runner) -> int:
        wanted = _PAIRS_IF_NOISY if varying_paths(self._baseline) else _PAIRS_IF_STEADY
        return runner.affordable(2 * wanted, 2 * _LEAST_PAIRS) // 2

    def is_settled_by(self, outcome: Outcome, is_treated: bool) -> bool:
        (self.treated if is_treated else self.untreated).append(outcome)
        return is_treated and outcome.digest == self._baseline[0].digest

    def paths(self) -> list[str]:
        return separated(self.untreated, self.treated)


class _MoreThanByLuck:
    def __init__(self, baseline: list[Outcome]) -> None:
        self._baseline, self.untreated, self.treated = baseline, list(baseline), list[Outcome]()
        self._hits: list[list[str]] = []
        self._is_refuted = self._lacks_time = False
        self._enough = _USUAL_HITS

    def is_worth_trying(self, first: list[Outcome]) -> bool:
        for outcome in first:
            self.is_settled_by(outcome, True)
        return bool(self._hits)

    def pairs(self, runner: Runner) -> int:
        pairs = runner.affordable(2 * _PAIRS_FOR_TIMING, 2 * _LEAST_PAIRS_FOR_TIMING) // 2
        self._lacks_time = pairs < _PAIRS_FOR_TIMING
        self._enough = _USUAL_HITS if pairs > _USUAL_HITS else _LEAST_HITS
        return pairs

    def is_settled_by(self, outcome: Outcome, is_treated: bool) -> bool:
        (self.treated if is_treated else self.untreated).append(outcome)
        if (paths := standing_out(self._baseline, outcome)) and is_treated:
            self._hits.append(paths)
        elif paths:
            self._is_refuted = True
        fresh = len(self.untreated) - len(self._baseline)
        return self._is_refuted or (min(len(self._hits), fresh) >= self._enough and self._is_convincing)

    def paths(self) -> list[str]:
        if self._is_refuted:
            return []
        if self._is_convincing:
            return list(dict.fromkeys(itertools.chain(*self._hits)))
        if self._lacks_time:
            raise TooFewRuns(f"{len(self._hits)} of {len(self.treated)} runs stood out, which is too few to tell.")
        return []

    @property
    def _is_convincing(self) -> bool:
        """By Fisher's exact test."""
        hits, treated = len(self._hits), len(self.treated)
        return hits >= _LEAST_HITS and math.comb(treated, hits) < _LUCK * math.comb(treated + len(self.untreated), hits)
