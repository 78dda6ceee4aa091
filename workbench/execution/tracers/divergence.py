"""Finds the first step at which two recordings differ, whatever made them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.core.leaf import Leaf
from workbench.execution.tracers.tracer import Recording, Step, Value


@dataclass(frozen=True)
class Divergence:
    index: int
    step: Step
    variable: str | None
    """None where the runs take different branches after this step."""
    leaves: tuple[Leaf, Leaf] | None = None
    seen_at: Step | None = None
    """For a write in another thread: the caller's statement after which it showed."""


class Write(NamedTuple):
    number: int
    step: Step
    value: Value


class WritePair(NamedTuple):
    """The latest values of one variable in two runs that are at the same place. One at least is new."""

    name: str
    left: Write
    right: Write
    at: int
    """The first run's step."""


Judge = Callable[[Recording, WritePair], Divergence | None]


def by_digest(recording: Recording, pair: WritePair) -> Divergence | None:
    """Judge the values to differ if their bits do, unless both steps only had them from elsewhere."""
    name, left, right, at = pair
    if left.value.digest == right.value.digest or (name in left.step.inherited and name in right.step.inherited):
        return None
    are_kept = left.value.kept is not None and right.value.kept is not None
    return Divergence(at, recording.steps[at], name, (left.value.leaf, right.value.leaf) if are_kept else None)


def first_divergence(
    a: Recording, b: Recording, judge: Judge = by_digest, *, may_branch: bool = False
) -> Divergence | None:
    """Runs that may branch are compared wherever they meet again. Otherwise a branch is itself a divergence."""
    places = ((one.place.branch, other.place.branch) for one, other in zip(a.steps, b.steps, strict=False))
    branch = None if may_branch else next((index for index, (x, y) in enumerate(places) if x != y), None)
    in_step = range(min(len(a.steps), len(b.steps)) if branch is None else branch)
    for pair in paired_writes(a, b, same_visits(a, b) if may_branch else zip(in_step, in_step, strict=True)):
        if (found := judge(a, pair)) is not None:
            return found
    return None if branch is None else Divergence(branch - 1, a.steps[max(branch - 1, 0)], None)


def counterparts(
    one: Sequence[Recording], other: Sequence[Recording]
) -> Iterator[tuple[Recording, Recording, Divergence | None]]:
    """Pair the processes of two runs by role. Within one, as in a pool, those that agree for longest are a pair."""
    pairs = [(a, b, first_divergence(a, b)) for a in one for b in other if a.role == b.role]
    paired: set[int] = set()
    for a, b, found in sorted(pairs, key=lambda pair: -_agreement(*pair)):
        if paired.isdisjoint([id(a), id(b)]):
            paired |= {id(a), id(b)}
            yield a, b, found


def paired_writes(a: Recording, b: Recording, meetings: Iterable[tuple[int, int]]) -> Iterator[WritePair]:
    """Go through both runs, and at each pair of steps that meet, give the variables that changed since the last."""
    left, right = _Cursor(a), _Cursor(b)
    for i, j in meetings:
        if i < left.at or j < right.at:
            continue
        left.move_to(i)
        right.move_to(j)
        if a.steps[i].changed is None or b.steps[j].changed is None:
            continue
        ours, theirs = left.writes, right.writes
        names = [name for name in left.take_changed() | right.take_changed() if name in ours and name in theirs]
        for name in sorted(names, key=lambda name: theirs[name].number):
            yield WritePair(name, ours[name], theirs[name], i)


def same_visits(a: Recording, b: Recording) -> Iterator[tuple[int, int]]:
    """Give the steps at which both runs are at one place for the same time, and then their last steps."""
    in_b = {visit: index for index, visit in enumerate(_visits(b))}
    yield from ((index, in_b[visit]) for index, visit in enumerate(_visits(a)) if visit in in_b)
    if a.steps and b.steps:  # they may return from different lines
        yield len(a.steps) - 1, len(b.steps) - 1


class _Cursor:
    """One run's variables as of one of its steps, in that step's scope."""

    def __init__(self, recording: Recording) -> None:
        self._steps, self.at = recording.steps, -1
        self._writes: dict[int, dict[str, Write]] = defaultdict(dict)
        self._changed: dict[int, dict[str, None]] = defaultdict(dict)

    @property
    def writes(self) -> dict[str, Write]:
        return self._writes[self._steps[self.at].scope]

    def move_to(self, index: int) -> None:
        for number in range(self.at + 1, index + 1):
            step = self._steps[number]
            for name, value in (step.changed or {}).items():
                self._writes[step.scope][name] = Write(number, step, value)
                self._changed[step.scope][name] = None
        self.at = index

    def take_changed(self) -> dict[str, None]:
        return self._changed.pop(self._steps[self.at].scope, {})


def _agreement(a: Recording, b: Recording, found: Divergence | None) -> float:
    if found is not None:
        return found.index
    return math.inf if len(a.steps) == len(b.steps) else min(len(a.steps), len(b.steps))


def _visits(recording: Recording) -> Iterator[Any]:
    """Give each step's place, and how often the run had been there before."""
    counts: Counter[Any] = Counter()
    for step in recording.steps:
        counts[step.place, step.callee] += 1
        yield step.place, step.callee, counts[step.place, step.callee]
