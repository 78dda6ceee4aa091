"""Finds the first step at which one row of a batch differs between two traced runs.

The batches may differ in size, so the runs need not take the same steps, and their values have other shapes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from workbench.core.arrays import array_module, on_device_of
from workbench.core.folds.tally import leaf_digest
from workbench.core.leaf import Leaf
from workbench.execution.controls.control import Conditions
from workbench.execution.outcome import Outcome
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.divergence import Divergence, WritePair, first_divergence, paired_writes, same_visits
from workbench.execution.tracers.lines import LineTracer
from workbench.execution.tracers.tracer import Recording, Tracer

_SECONDS = 20.0
_MOST_PASSES = 16


class TracedRow(NamedTuple):
    conditions: Conditions
    size: int
    position: int


class _NotKept(Exception):
    """There was no room for the values of these steps, one in each run."""


def rows_at(leaf: Leaf, axis: int, positions: Any) -> Leaf:
    """A copy of these rows, with their axis first."""
    with on_device_of(leaf.bits):
        xp = array_module(leaf.bits)
        bits = leaf.bits.reshape(math.prod(leaf.shape[:axis]), leaf.shape[axis], _lanes_after(leaf, axis))
        rows = xp.ascontiguousarray(bits.take(xp.asarray(np.array(positions)), 1).transpose(1, 0, 2)).reshape(-1)
    return Leaf(leaf.path, leaf.dtype, (len(positions), *leaf.shape[:axis], *leaf.shape[axis + 1 :]), rows)


def row_divergence(
    run: Callable[[Conditions], Outcome],
    one: TracedRow,
    other: TracedRow,
    resized: TracedRow | None,
    still_differs: Callable[[Outcome, Outcome], bool],
    has_operations: bool,
) -> Divergence:
    """By operation if there are any, or else by line. Raises CannotRun if neither shows it.

    `resized` is a batch of another size than `one`. The axis that grows with it is where a value has its rows.
    """
    search = _RowSearch(run, one, other, resized, still_differs)
    if has_operations:
        from workbench.execution.tracers.torch_operations import OperationTracer

        found = search.first(OperationTracer)
        if found is not None and found.variable not in found.step.inherited:  # or it arose outside the operations
            return found
    if (found := search.first(LineTracer)) is None:
        raise CannotRun(search.why_not)
    return found


class _RowSearch:
    def __init__(
        self,
        run: Callable[[Conditions], Outcome],
        one: TracedRow,
        other: TracedRow,
        resized: TracedRow | None,
        still_differs: Callable[[Outcome, Outcome], bool],
    ) -> None:
        self._run, self._rows, self._resized, self._still_differs = run, (one, other), resized, still_differs
        self.why_not = "It arises within a library or compiled code, where no value of your own code shows it."

    def first(self, tracer: type[Tracer]) -> Divergence | None:
        starts, shapes = (0, 0), None
        for _ in range(_MOST_PASSES):
            a, b = (
                self._run(row.conditions.plus(tracer(_SECONDS, keep_from=start)))
                for row, start in zip(self._rows, starts, strict=True)
            )
            if a.raised or b.raised or not self._still_differs(a, b):
                self.why_not = "The difference does not show while the function is traced."
                return None
            if shapes is None and self._resized is not None:
                is_at_hand = self._resized.size == self._rows[1].size
                third = (
                    b if is_at_hand else self._run(self._resized.conditions.plus(tracer(_SECONDS, keep_from=1 << 62)))
                )
                both = a.report(tracer), third.report(tracer)
                pairs = paired_writes(*both, same_visits(*both))
                shapes = {(pair.left.number, pair.name): pair.right.value.shape for pair in pairs}
            try:
                judge = functools.partial(self._judge, shapes, starts)
                found = first_divergence(a.report(tracer), b.report(tracer), judge, may_branch=True)
            except _NotKept as error:
                starts = error.args
                continue
            if found is not None or not (a.report(tracer).is_cut_short or b.report(tracer).is_cut_short):
                return found
            break
        self.why_not = "It arises later in the call than there was time to follow."
        return None

    def _judge(
        self, shapes: dict[Any, Any] | None, starts: tuple[int, int], _: Recording, pair: WritePair
    ) -> Divergence | None:
        name, left, right = pair.name, pair.left, pair.right
        shape = left.value.shape
        if shape is None or right.value.shape is None or left.number < starts[0] or right.number < starts[1]:
            return None
        # An operation's inputs are checked, but a function's were made by an earlier line.
        if name in right.step.inherited and right.step.place.operation is None:
            return None
        if (axis := self._axis(shape, shape if shapes is None else shapes.get((left.number, name)))) is None:
            return None
        if left.value.kept is None or right.value.kept is None:
            if (left.number, right.number) == starts:
                return None
            raise _NotKept(left.number, right.number)
        rows = self._differing_rows(left.value.leaf, right.value.leaf, axis, bool(right.step.place.iterations))
        return Divergence(right.number, right.step, name, rows) if rows else None

    def _axis(self, shape: tuple[int, ...], resized: tuple[int, ...] | None) -> int | None:
        size = self._rows[0].size
        if self._resized is None:
            return shape.index(size) if size in shape else None
        if resized is None or len(resized) != len(shape):
            return None
        axes = [axis for axis, length in enumerate(shape) if length != resized[axis]]
        is_in_proportion = len(axes) == 1 and shape[axes[0]] * self._resized.size == resized[axes[0]] * size
        return axes[0] if is_in_proportion else None

    def _differing_rows(self, a: Leaf, b: Leaf, axis: int, is_in_a_loop: bool) -> tuple[Leaf, Leaf] | None:
        """Only floats count: an index or a count follows the batch without being at fault."""
        if a.format.kind != "float" or len(a.shape) != len(b.shape):
            return None
        pairs = list(zip(_readings(a, axis, self._rows[0]), _readings(b, axis, self._rows[1]), strict=False))
        if not pairs or any(x.layout == y.layout and leaf_digest(x) == leaf_digest(y) for x, y in pairs):
            return None
        is_unwritten = is_in_a_loop and not all(_has_a_bit_set(row) for row in pairs[0])  # the loop is yet to reach it
        return None if is_unwritten else pairs[0]


def _readings(leaf: Leaf, axis: int, row: TracedRow) -> Iterator[Leaf]:
    """The row in an axis that may have been merged with another, such as batch × tokens or tokens × batch."""
    each, rest = divmod(leaf.shape[axis], row.size)
    if rest or not leaf.size:
        return
    for positions in (row.position * each + np.arange(each), row.position + row.size * np.arange(each))[: min(each, 2)]:
        rows = rows_at(leaf, axis, positions)
        yield Leaf("", rows.dtype, rows.shape[each == 1 :], rows.bits)


def _lanes_after(leaf: Leaf, axis: int) -> int:
    return math.prod(leaf.shape[axis + 1 :]) * leaf.format.lanes


def _has_a_bit_set(leaf: Leaf) -> bool:
    with on_device_of(leaf.bits):
        return bool(leaf.bits.any())
