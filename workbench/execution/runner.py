"""Runs a target under conditions, for every verb."""

from __future__ import annotations

import itertools
import math
import statistics
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, ClassVar

from workbench.core.provenance import Provenance
from workbench.core.usercode import UserCode
from workbench.execution.controls.control import Conditions, Control, Situation, Treatment
from workbench.execution.injection.session import Injection
from workbench.execution.monitor import Monitor
from workbench.execution.observation import Observation, RunLimits
from workbench.execution.outcome import Outcome
from workbench.execution.targets.target import Call, CannotRun, Target

Task = Callable[..., Iterator[Any]]
"""Takes a Runner first. It may be sent to another process, and so may what it yields."""
Performer = Callable[..., Iterator[Any]]
"""Takes a Task and its other arguments, and gives what that yields."""

_BASELINE_RUNS, _LEAST_BASELINE_RUNS = 12, 3
_MOST_KEPT_BYTES = 2 << 30


@dataclass
class RunnerMemory:
    """What a runner has learnt of its target. A child's runner is sent it with each task."""

    as_written: Observation = field(default_factory=Observation)
    holds: list[Control[Any]] = field(default_factory=list)
    """Further controls for every baseline, against the causes that are known."""
    fatal: set[Treatment] = field(default_factory=set)
    """What crashed or hung a child, and is not to be tried again."""


class Runner(ExitStack, ABC):
    """A subclass makes one run, and knows in which process. How many are made, and of what, is decided here.

    Every method that runs the target raises OutOfTime once the monitor allows no further run.
    """

    form: ClassVar[type[Control[Any]]]
    """What a control must be to apply."""
    held_still: Sequence[Control[Any]]
    usual_runs: ClassVar[int]
    """Enough for a stable series, if they are quick."""
    is_each_run_a_process: ClassVar[bool]
    least_patience_seconds: ClassVar[float]

    def __init__(self, target: Target, user: UserCode, monitor: Monitor) -> None:
        super().__init__()
        self.target, self.user, self.monitor = target, user, monitor
        self.memory = RunnerMemory()
        self.runs_made = 0
        """By `run`, in this process."""
        self.memo: dict[object, Any] = {}
        """What one task leaves for another in the same process."""
        self._held: Conditions | None = None
        self._unusable: dict[type, str] = {}
        """The controls under which the target fails, with its error."""
        self._baselines: dict[Conditions, list[Outcome]] = {}
        self._times: deque[float] = deque(maxlen=7)
        self._share_end = math.inf

    @abstractmethod
    def call(self) -> Call:
        """Run the target once unmodified, on the caller's own data, and give its output as it is."""

    @abstractmethod
    def _run(self, conditions: Conditions) -> Outcome: ...

    @abstractmethod
    def observe(self, limits: RunLimits) -> Observation:
        """Run the unmodified target until `as_written` is within the limits. Its first failure is raised."""

    def observe_results(self, limits: RunLimits) -> Observation:
        """As `observe`, for a verdict: runs are not taken for equal because a result looked like something else."""
        return self.observe(limits)

    def finds_more_results(self) -> bool:
        """After equal calls: whether something that was set aside is a result. If so, later calls compare it too."""
        return False

    @abstractmethod
    def situation(self) -> Situation:
        """Tell what the target uses. That may take a run."""

    @abstractmethod
    def perform(self, task: Task, *arguments: Any, slowdown: float = 1.0) -> Iterator[Any]:
        """Carry out a task where a crash or a hang of the target does no harm, if there is such a place."""

    @abstractmethod
    def run_apart(self, *controls: Control[Any]) -> Observation:
        """Make one run from the start, where its kernels can be watched. Without controls it joins `as_written`."""

    @abstractmethod
    def fresh_process(self, controls: Sequence[Control[Any]]) -> AbstractContextManager[Performer]:
        """Give a process for tasks that has started with those of the controls that act only at a start."""

    @property
    @abstractmethod
    def injection(self) -> Injection: ...

    @property
    def as_written(self) -> Observation:
        return self.memory.as_written

    @property
    def provenance(self) -> Provenance:
        return self.target.provenance(Provenance.here(gpu=self.as_written.gpu and not self.is_each_run_a_process))

    @property
    def notes(self) -> list[str]:
        """What a reader must know of how the runs were made."""
        return []

    def can_apply(self, kind: type[Control[Any]]) -> bool:
        return issubclass(kind, self.form)

    def from_the_start(self) -> Conditions:
        """Give the conditions of a run that meets nothing that an earlier one left."""
        return Conditions()

    def usual_limits(self, least: int, seconds: float) -> RunLimits:
        """Give the limits for finding out whether, and how often, the target varies."""
        return RunLimits(least, max(least, 10 * self.usual_runs), seconds, self.usual_runs // 4)

    def patience(self, slowdown: float) -> float:
        """Give the seconds after which a run counts as hung. Of a first run, that cannot be told."""
        seen = self.as_written
        usual = self.least_patience_seconds + 3 * seen.first_seconds + 20 * seen.seconds
        return usual * slowdown if seen.runs else math.inf

    def run(self, conditions: Conditions) -> Outcome:
        """Make one run. An exception or a failure of the target is an outcome like any other."""
        if self.is_fatal(conditions):
            raise CannotRun(f"With {conditions.treatment}, the child process did not survive.")
        self.monitor.check(self.run_seconds)
        started = monotonic()
        self.runs_made += 1
        outcome = self._run(conditions)
        self._times.append(monotonic() - started)
        return outcome

    def runs(self, variants: Sequence[Conditions], limits: RunLimits, seen: Observation) -> Iterator[Outcome]:
        """Run the variants in turn, and add each run to `seen`, until that reaches the limits."""
        started = monotonic()
        for conditions in itertools.cycle(variants):
            if limits.are_reached(seen, monotonic() - started):
                return
            seen.add(outcome := self.run(conditions))
            if seen.runs == 1:  # the first call may have compiled
                started = monotonic()
            yield outcome

    def repeat(self, conditions: Conditions, limits: RunLimits, seen: Observation | None = None) -> Observation:
        """Make runs, and keep only their record. One that raises is the last."""
        seen = seen or Observation()
        for outcome in self.runs([conditions], limits, seen):
            if outcome.error:
                break
        return seen

    def series(self, variants: Sequence[Conditions], runs: int, *, enough: float = math.inf) -> list[Outcome]:
        """Make runs and keep them, as far as the share of time and the memory go, or until `enough` have differed."""
        limits = RunLimits(_BASELINE_RUNS + len(variants), runs, self._share_end - monotonic(), enough)
        distinct: dict[str, Outcome] = {}
        outcomes = []
        for outcome in self.runs(variants, limits, Observation()):
            outcome.share_values_of(distinct.setdefault(outcome.digest, outcome))
            outcomes.append(outcome)
            if len(distinct) > 2 and len(distinct) * outcome.nbytes > _MOST_KEPT_BYTES:
                break
        return outcomes

    def allot(self, seconds: float) -> None:
        """Begin a piece of work that should take this long."""
        self._share_end = monotonic() + seconds
        self._baselines = dict(list(self._baselines.items())[:1])  # the first is `held`, which most work uses

    @property
    def run_seconds(self) -> float:
        """The time of a run with all our own work around it."""
        if len(self._times) > 1:
            return statistics.median_low(self._times)
        return self.as_written.seconds if self.as_written.runs > 1 else 0.0  # a first call may have compiled

    def affordable(self, wanted: int, least: int = 1) -> int:
        """Count the runs that fit the share of time. If a compilation has eaten that, quick runs still get some."""
        each = max(self.run_seconds, 1e-6)
        anyway = min(self.monitor.budget_left / 12 / each, 4 * _BASELINE_RUNS)
        return max(int(min(wanted, max((self._share_end - monotonic()) / each, anyway))), least)

    def is_fatal(self, conditions: Conditions) -> bool:
        return conditions.treatment in self.memory.fatal

    def held(self) -> Conditions:
        """Give the usual baseline: every influence fixed that can be, and under which the target works."""
        if self._held is None:
            self._held = self._find_working_controls()
        return self._held.plus(*self.memory.holds)

    def require(self, kind: type[Control[Any]]) -> None:
        if self.held().get(kind) is None:
            raise CannotRun(f"{self.target.name} fails under this control, with {self._unusable[kind]}")

    def baseline(self, conditions: Conditions | None = None) -> list[Outcome]:
        """Give the untreated runs that an experiment compares with. They are made once."""
        conditions = conditions or self.held()
        outcomes = self._baselines.setdefault(conditions, [])
        if len(outcomes) < _LEAST_BASELINE_RUNS:
            wanted = self.affordable(4 * _BASELINE_RUNS, 4 * _LEAST_BASELINE_RUNS) // 4
            outcomes += self.series([conditions], wanted - len(outcomes))
        if all(outcome.error for outcome in outcomes):
            raise CannotRun(f"The control run fails, with {outcomes[0].error}")
        return outcomes

    def _find_working_controls(self) -> Conditions:
        plain = self.from_the_start()
        held = plain.plus(*self.held_still)
        if (first := self.run(held)).error:
            if error := self.run(plain).error:
                raise CannotRun(f"{self.target.name} fails when it is run again from the start, with {error}")
            errors = {type(each): self.run(plain.plus(each)).error for each in self.held_still}
            self._unusable = {kind: error for kind, error in errors.items() if error}
            held = plain.plus(*(each for each in self.held_still if type(each) not in self._unusable))
            first = self.run(held)
        return self._past_the_first_run(held, first)

    def _past_the_first_run(self, held: Conditions, first: Outcome) -> Conditions:
        self._baselines[held] = [first]
        return held
