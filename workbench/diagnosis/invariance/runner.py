"""Runs a function on arrangements of its batch, and compares a row's results between them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from workbench.core.devices import context_is_alive
from workbench.core.frameworks import loaded_frameworks
from workbench.core.leaf import Leaf
from workbench.diagnosis.invariance.batch import InputBatch
from workbench.diagnosis.invariance.outputs import RowOutputs, differences
from workbench.execution.controls.arrangement import Arrangement
from workbench.execution.function_runner import OutOfMemory
from workbench.execution.outcome import Outcome
from workbench.execution.targets.target import CannotRun

_MOST_KEPT_BYTES = 256 << 20
_LEAST_KEPT = 2
_LONGEST_ERROR = 200


class CallFailed(CannotRun):
    """The function does not work on this batch."""


class Unsteady(Exception):
    """One batch gave two results."""

    def __init__(self, arrangement: Arrangement) -> None:
        self.arrangement = arrangement


class RowComparison(NamedTuple):
    """The rows at the positions `at[0]` of one batch, against those at `at[1]` of the other."""

    one: Arrangement
    other: Arrangement
    at: tuple[np.ndarray, np.ndarray]
    differs: np.ndarray
    max_ulp: int
    note: str

    @property
    def first(self) -> tuple[int, int]:
        """The positions of the first pair that differs."""
        index = int(self.differs.argmax())
        return int(self.at[0][index]), int(self.at[1][index])


class BatchRunner:
    """`first` is the outcome of the batch as given. `other_sizes` are tried until one shows which outputs are rows."""

    def __init__(
        self, batch: InputBatch, run: Callable[[Arrangement], Outcome], first: Outcome, other_sizes: list[int]
    ) -> None:
        self.batch, self._run, self._first = batch, run, first
        self._kept: OrderedDict[Arrangement, Outcome] = OrderedDict()
        self._digests = {batch.given: first.digests}
        self.other_size: int | None = None
        by_size = {batch.size: first}
        for size in other_sizes:
            with suppress(CallFailed):
                by_size[size], self.other_size = self.outcome(batch.arranged(size)), size
                break
        self.outputs = RowOutputs(by_size, batch.axis)

    def outcome(self, arrangement: Arrangement) -> Outcome:
        """That of an earlier run, if it is still at hand."""
        if arrangement == self.batch.given:
            return self._first
        if arrangement not in self._kept:
            self._kept[arrangement] = self.run(arrangement)
        self._kept.move_to_end(arrangement)
        while len(self._kept) > _LEAST_KEPT and sum(each.nbytes for each in self._kept.values()) > _MOST_KEPT_BYTES:
            self._kept.popitem(last=False)
        return self._kept[arrangement]

    def run(self, arrangement: Arrangement) -> Outcome:
        outcome = succeeded(lambda: self._run(arrangement))
        self.check(arrangement, outcome)
        return outcome

    def check(self, arrangement: Arrangement, outcome: Outcome) -> None:
        """Raises Unsteady unless the rows are those that this batch gave before."""
        before = self._digests.setdefault(arrangement, outcome.digests)
        if before is not outcome.digests and any(before.get(p) != outcome.digests.get(p) for p in self.outputs.paths):
            raise Unsteady(arrangement)

    def compare(self, one: Arrangement, at_one: Any, other: Arrangement, at_other: Any) -> RowComparison:
        left, right = np.broadcast_arrays(np.atleast_1d(at_one), np.atleast_1d(at_other))
        return RowComparison(one, other, (left, right), *differences(self.pairs(one, other, (left, right))))

    def pairs(self, one: Arrangement, other: Arrangement, at: tuple[Any, Any]) -> Iterator[tuple[Leaf, Leaf]]:
        """For each output, the rows at those positions."""
        return self.outputs.pairs((self.outcome(one), self.outcome(other)), (one.size, other.size), at)

    def against_given(self, other: Arrangement) -> RowComparison:
        """Each of its rows against the same row in the batch as given."""
        return self.compare(self.batch.given, other.rows(self.batch.size), other, np.arange(other.size))

    def confirm(self, found: RowComparison, times: int) -> None:
        """Raises Unsteady unless both batches give their results again."""
        for arrangement in [*dict.fromkeys((found.other, found.one))] * times:
            self.run(arrangement)


def succeeded(run: Callable[[], Outcome]) -> Outcome:
    """The outcome, unless the function raised or there was no room for its batch."""
    out_of_memory: tuple[type[Exception], ...] = (OutOfMemory, *(each.out_of_memory for each in loaded_frameworks()))
    try:
        outcome = run()
    except out_of_memory:
        raise CallFailed("Memory ran out.") from None
    if outcome.raised is None:
        return outcome
    if not context_is_alive():
        raise outcome.raised
    outcome.raised.__traceback__ = None  # its frames hold their arrays
    error = (outcome.error or "").partition("\n")[0][:_LONGEST_ERROR].rstrip(". ")
    raise CallFailed(f"The function raised {error}.")
