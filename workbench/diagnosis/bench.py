"""Runs the subject for the experiments: holds everything still, changes one thing, and keeps to the time."""

from __future__ import annotations

import itertools
import random
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from workbench.core.phrases import listed
from workbench.diagnosis.comparing import counts, separated
from workbench.diagnosis.controls import snapshot
from workbench.diagnosis.controls.memory import ZERO
from workbench.diagnosis.controls.snapshot import Snapshot
from workbench.diagnosis.controls.threads import Schedule
from workbench.diagnosis.evidence import CannotRun, Evidence, Knowledge, OutOfTime
from workbench.diagnosis.outcome import Outcome, varying_paths
from workbench.diagnosis.subject import Conditions, Follower, Subject

HOLDS: dict[str, Any] = {"fill": ZERO, "seed": 0, "threads": Schedule(), "streams": "serial"}

_CONTROL_RUNS = 12
_MOST_KEPT_BYTES = 2 << 30


@dataclass(frozen=True)
class Contrast:
    """Runs under a control and under treatments. `treatment` is the first that changed the output, if any did."""

    control: list[Outcome]
    treated: list[Outcome]
    treatment: Conditions | None = None
    paths: tuple[str, ...] = ()

    def evidence(self, conclusion: str, **details: Any) -> Evidence:
        return Evidence(conclusion, *counts(self.control, self.treated), **details)


class Bench:
    """`announce` is told the label of each run before it starts. It may raise OutOfTime."""

    def __init__(self, subject: Subject, cold: Snapshot, announce: Callable[[str], None]) -> None:
        self.subject, self.cold = subject, cold
        self.knowledge = Knowledge()
        self.unusable: dict[str, str] = {}
        """The holds under which the function fails, with its error."""
        self._announce = announce
        self._base: Conditions | None = None
        self._controls: dict[Conditions, list[Outcome]] = {}
        self._soft_end = self._hard_end = 0.0
        self._times: deque[float] = deque(maxlen=7)
        self._output_bytes = 1

    def brief(self, knowledge: Knowledge, share: float, left: float) -> None:
        """Start an experiment that should take `share` seconds, and must end within `left`."""
        self.knowledge = knowledge
        self.subject.gpu, self.subject.call_seconds = knowledge.observation.gpu, knowledge.observation.seconds
        self._soft_end, self._hard_end = monotonic() + share, monotonic() + left
        self._controls = dict(list(self._controls.items())[:1])

    @property
    def held(self) -> Conditions:
        """The control: the state after one call, with every known influence held still."""
        if self._base is None:
            self._base = self._settle()
        return replace(self._base, **self.knowledge.holds)

    @property
    def _run_seconds(self) -> float:
        return statistics.median_low(self._times) if len(self._times) > 1 else self.knowledge.observation.seconds

    def needs(self, hold: str) -> None:
        if getattr(self.held, hold) is None:
            raise CannotRun(f"The function fails under this control, with {self.unusable[hold]}")

    def affordable(self, wanted: int, least: int = 1) -> int:
        """Runs within the experiment's share. If a compilation has eaten that, quick runs still get a sound number."""
        now, each = monotonic(), max(self._run_seconds, 1e-6)
        in_time = max((self._soft_end - now) / each, min((self._hard_end - now) / 12 / each, 4 * _CONTROL_RUNS))
        return max(min(wanted, int(in_time)), least)

    def run(self, conditions: Conditions, follow: Follower | None = None) -> Outcome:
        if conditions.label in self.knowledge.fatal:
            raise CannotRun(f"With {conditions.label}, the child process did not survive.")
        if monotonic() + self._run_seconds > self._hard_end:
            raise OutOfTime("The time budget was spent.")
        self._announce(conditions.label)
        started = monotonic()
        outcome = self.subject.run(conditions, follow)
        if isinstance(self.subject.raised, MemoryError) or "OutOfMemory" in (outcome.error or ""):
            raise CannotRun(f"Memory ran out ({outcome.error}).")
        self._times.append(monotonic() - started)
        self._output_bytes = max(outcome.nbytes, 1)
        return outcome

    def series(self, variants: Sequence[Conditions], runs: int, *, enough: int | None = None) -> list[Outcome]:
        """Run the variants in turn, `runs` times in all; or until `enough` runs have differed from the first."""
        outcomes: list[Outcome] = []
        distinct: dict[str, Outcome] = {}
        differing = 0
        for conditions in itertools.islice(itertools.cycle(variants), runs):
            outcome = self.run(conditions)
            outcome.leaves = distinct.setdefault(outcome.digest, outcome).leaves
            outcomes.append(outcome)
            differing += outcome.leaves is not outcomes[0].leaves
            is_full = len(distinct) > 2 and len(distinct) * self._output_bytes > _MOST_KEPT_BYTES
            is_late = len(outcomes) >= _CONTROL_RUNS + len(variants) and monotonic() > self._soft_end
            if is_full or is_late or differing == enough:
                break
        return outcomes

    def control(self, conditions: Conditions | None = None) -> list[Outcome]:
        conditions = conditions or self.held
        if conditions not in self._controls:
            outcomes = self.series([conditions], max(self.affordable(4 * _CONTROL_RUNS) // 4, 2))
            if all(outcome.error for outcome in outcomes):
                raise CannotRun(f"The control run fails, with {outcomes[0].error}")
            self._controls[conditions] = outcomes
        return self._controls[conditions]

    def contrast(self, treatments: Iterable[Conditions], control: Conditions | None = None) -> Contrast:
        """Try each treatment once. One that stands out must do so again, shuffled among fresh control runs."""
        control = control or self.held
        baseline, tried = self.control(control), []
        for treatment in treatments:
            if treatment.label in self.knowledge.fatal:
                continue
            first = self.run(treatment)
            tried.append(first)
            if not separated(baseline, [first]):
                continue
            pairs = max(self.affordable(24 if varying_paths(baseline) else 10) // 2, 2)
            fresh, treated = list(baseline), [first]
            for is_treated in random.Random(len(tried)).sample([False, True] * pairs, 2 * pairs):
                (treated if is_treated else fresh).append(self.run(treatment if is_treated else control))
                if is_treated and treated[-1].digest == baseline[0].digest:
                    break
            if paths := separated(fresh, treated):
                return Contrast(fresh, treated, treatment, tuple(paths))
        return Contrast(baseline, tried)

    def blame(self, found: Contrast, suspects: dict[str, Conditions]) -> str:
        guilty = self.culprits(found, suspects)
        return listed(guilty) if guilty else listed(list(suspects), joint="or")

    def culprits(self, found: Contrast, suspects: dict[str, Conditions]) -> list[str]:
        """The suspects whose treatment alone changes the output."""
        if len(suspects) < 2:
            return list(suspects)
        guilty = []
        for name, treatment in itertools.islice(suspects.items(), self.affordable(40, 0) // 2):
            if separated(found.control, [self.run(treatment), self.run(treatment)]):
                guilty.append(name)
        return guilty

    def _settle(self) -> Conditions:
        """Find the holds that the function bears, and take it past its first call."""
        plain = Conditions(start=self.cold)
        held = replace(plain, **HOLDS)
        if self.run(held).error:
            if error := self.run(plain).error:
                raise CannotRun(f"The function fails when it is run again from the start, with {error}")
            for name, value in HOLDS.items():
                if error := self.run(replace(plain, **{name: value})).error:
                    self.unusable[name] = error
            held = replace(held, **dict.fromkeys(self.unusable))  # type: ignore[arg-type]
            self.run(held)
        self.cold.restore(snapshot.arguments)
        if not self.cold.changes(snapshot.hidden):
            return held
        warm = replace(held, start=self.subject.capture())
        return held if self.run(warm).error else warm
