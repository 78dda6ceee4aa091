"""Runs the function under controls for the experiments, within a time budget."""

from __future__ import annotations

import itertools
import random
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from workbench.core.frameworks import loaded_frameworks
from workbench.core.phrases import listed
from workbench.core.values import snapshot
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, OutOfTime
from workbench.diagnosis.causes.reasoning.comparing import counts, separated
from workbench.execution.controls.control import Conditions, Control, Treatment
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import Seed
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.harness import Harness, starting_from
from workbench.execution.loop import run_loop
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.targets.target import CannotRun

_HELD_STILL = (Fill(), Seed(), ThreadOrder(), StreamOrder())
_BASELINE_RUNS = 12
_MOST_KEPT_BYTES = 2 << 30


@dataclass(frozen=True)
class Contrast:
    """Runs without and with treatments. `treatment` is the first that changed the output, if any did."""

    baseline: list[Outcome]
    treated: list[Outcome]
    treatment: Conditions | None = None
    paths: tuple[str, ...] = ()
    untreated: Conditions | None = None

    def evidence(self, conclusion: str, **details: Any) -> Evidence:
        if self.treatment is None and varying_paths(self.baseline):
            conclusion += " It varies without that too, which would hide a smaller change."
        variants = (self.untreated, self.treatment) if self.untreated and self.treatment else ()
        return Evidence(conclusion, *counts(self.baseline, self.treated), variants=variants, **details)


class ExperimentRunner:
    """`announce` is told the treatment of each run before it starts. It may raise OutOfTime."""

    def __init__(self, harness: Harness, announce: Callable[[Treatment | None], None]) -> None:
        self.harness, self.function, self.cold = harness, harness.function, harness.cold
        self.knowledge = Knowledge()
        self.conditions_by_cause: dict[Cause, tuple[Conditions, ...]] = {}
        """Those between which each cause showed, for `places.py`."""
        self._unusable: dict[type, str] = {}
        """The controls under which the function fails, with its error."""
        self._announce = announce
        self._base: Conditions | None = None
        self._baselines: dict[Conditions, list[Outcome]] = {}
        self._soft_end = self._hard_end = 0.0
        self._times: deque[float] = deque(maxlen=7)
        self._output_bytes = 1

    def begin_experiment(self, knowledge: Knowledge, seconds: float, most_seconds: float) -> None:
        """Start an experiment that should take `seconds`, and must end within `most_seconds`."""
        self.knowledge = knowledge
        self.harness.gpu, self.harness.call_seconds = knowledge.observation.gpu, knowledge.observation.seconds
        self._soft_end, self._hard_end = monotonic() + seconds, monotonic() + most_seconds
        self._baselines = dict(list(self._baselines.items())[:1])  # the first is `held`, which most experiments use

    @property
    def held(self) -> Conditions:
        """The usual baseline: the state after one call, with every known influence held still."""
        if self._base is None:
            self._base = self._find_working_controls()
        return self._base.plus(*self.knowledge.holds)

    @property
    def current_run(self) -> object:
        return self.harness.current_run

    @property
    def _run_seconds(self) -> float:
        return statistics.median_low(self._times) if len(self._times) > 1 else self.knowledge.observation.seconds

    def needs(self, kind: type[Control[Any]]) -> None:
        if self.held.get(kind) is None:
            raise CannotRun(f"The function fails under this control, with {self._unusable[kind]}")

    def is_fatal(self, conditions: Conditions) -> bool:
        return conditions.treatment in self.knowledge.fatal

    def affordable(self, wanted: int, least: int = 1) -> int:
        """Runs within the experiment's share. If a compilation has eaten that, quick runs still get a sound number."""
        now, each = monotonic(), max(self._run_seconds, 1e-6)
        in_time = max((self._soft_end - now) / each, min((self._hard_end - now) / 12 / each, 4 * _BASELINE_RUNS))
        return max(min(wanted, int(in_time)), least)

    def run(self, conditions: Conditions) -> Outcome:
        if self.is_fatal(conditions):
            raise CannotRun(f"With {conditions.treatment}, the child process did not survive.")
        if monotonic() + self._run_seconds > self._hard_end:
            raise OutOfTime("The time budget was spent.")
        self._announce(conditions.treatment)
        started = monotonic()
        outcome = self.harness.run(conditions)
        if outcome.raised is not None:
            outcome.raised.__traceback__ = None  # its frames would hold their arrays for as long as we hold the outcome
        if isinstance(outcome.raised, tuple(framework.out_of_memory for framework in loaded_frameworks())):
            raise CannotRun(f"Memory ran out ({outcome.error}).")
        self._times.append(monotonic() - started)
        self._output_bytes = max(outcome.nbytes, 1)
        return outcome

    def series(self, variants: Sequence[Conditions], runs: int, *, enough: int | None = None) -> list[Outcome]:
        """Run the variants in turn, `runs` times in all; or until `enough` runs have differed from the first."""
        outcomes: list[Outcome] = []
        distinct: dict[str, Outcome] = {}

        def once(run: int) -> None:
            outcome = self.run(variants[run % len(variants)])
            outcome.leaves = distinct.setdefault(outcome.digest, outcome).leaves
            outcomes.append(outcome)

        def is_enough() -> bool:
            is_full = len(distinct) > 2 and len(distinct) * self._output_bytes > _MOST_KEPT_BYTES
            is_late = len(outcomes) >= _BASELINE_RUNS + len(variants) and monotonic() > self._soft_end
            return is_full or is_late or sum(each.leaves is not outcomes[0].leaves for each in outcomes) == enough

        run_loop(once, runs, is_enough)
        return outcomes

    def baseline(self, conditions: Conditions | None = None) -> list[Outcome]:
        """The untreated runs that an experiment compares with: its control group."""
        conditions = conditions or self.held
        if conditions not in self._baselines:
            outcomes = self.series([conditions], max(self.affordable(4 * _BASELINE_RUNS) // 4, 2))
            if all(outcome.error for outcome in outcomes):
                raise CannotRun(f"The control run fails, with {outcomes[0].error}")
            self._baselines[conditions] = outcomes
        return self._baselines[conditions]

    def contrast(self, treatments: Iterable[Conditions], untreated: Conditions | None = None) -> Contrast:
        """Try each treatment once. One that stands out must do so again, shuffled among fresh untreated runs."""
        untreated = untreated or self.held
        baseline, tried = self.baseline(untreated), []
        for treatment in itertools.filterfalse(self.is_fatal, treatments):
            first = self.run(treatment)
            tried.append(first)
            if not separated(baseline, [first]):
                continue
            pairs = max(self.affordable(24 if varying_paths(baseline) else 10) // 2, 2)
            fresh, treated = list(baseline), [first]
            for is_treated in random.Random(len(tried)).sample([False, True] * pairs, 2 * pairs):
                (treated if is_treated else fresh).append(self.run(treatment if is_treated else untreated))
                if is_treated and treated[-1].digest == baseline[0].digest:
                    break
            if paths := separated(fresh, treated):
                return Contrast(fresh, treated, treatment, tuple(paths), untreated)
        return Contrast(baseline, tried)

    def blame(self, found: Contrast, suspects: dict[str, Conditions]) -> str:
        """The responsible suspects in words; all of them, joined by "or", if none is so alone."""
        responsible = self.responsible(found, suspects)
        return listed(responsible) if responsible else listed(list(suspects), joint="or")

    def responsible(self, found: Contrast, suspects: dict[str, Conditions]) -> list[str]:
        """The suspects whose treatment alone changes the output."""
        if len(suspects) < 2:
            return list(suspects)
        responsible = []
        for name, treatment in itertools.islice(suspects.items(), self.affordable(40, 0) // 2):
            if separated(found.baseline, [self.run(treatment), self.run(treatment)]):
                responsible.append(name)
        return responsible

    def _find_working_controls(self) -> Conditions:
        """Find the controls under which the function works, and take it past its first call."""
        plain = starting_from(self.cold)
        held = plain.plus(*_HELD_STILL)
        if self.run(held).error:
            if error := self.run(plain).error:
                raise CannotRun(f"The function fails when it is run again from the start, with {error}")
            self._unusable = {type(each): error for each in _HELD_STILL if (error := self.run(plain.plus(each)).error)}
            held = plain.plus(*(each for each in _HELD_STILL if type(each) not in self._unusable))
            self.run(held)
        self.cold.restore(snapshot.arguments)
        if not self.cold.changes(snapshot.hidden):
            return held
        warm = held.plus(Restore(self.function.snapshot()))
        return held if self.run(warm).error else warm
