"""Finds the rows of a batch in its outputs, and compares them where they lie."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.core.arrays import Array, array_module, on_device, on_device_of, to_host
from workbench.core.folds.tally import Tally
from workbench.core.leaf import Leaf
from workbench.execution.outcome import Outcome, output_names
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.row_search import rows_at

_SAMPLED_LANES = 1 << 12


class RowDifferences(NamedTuple):
    differs: np.ndarray
    """For each pair of rows."""
    max_ulp: int
    note: str = ""


class RowOutputs:
    """The outputs that have a row for each row of the batch. `by_size` has the outcomes by which to tell.

    It takes two sizes, since an output may be as long as one batch by chance.
    """

    def __init__(self, by_size: dict[int, Outcome], axis: int) -> None:
        self._axis = axis
        size = max(by_size)
        leaves = by_size[size].leaves
        self._shapes = {
            path: shape for path, leaf in leaves.items() if (shape := self._row_shape(leaf, size)) is not None
        }
        given = next(iter(by_size.values()))
        self.paths = [
            path
            for path in self._shapes
            if all(self._with_its_axis(each.leaves.get(path), size) for size, each in by_size.items())
            and _could_differ(given.leaves[path])
        ]
        self.left_out = [
            path
            for path, leaf in given.leaves.items()
            if path not in self.paths and leaf.size and (leaf.text is None or leaf.is_placeholder or not self.paths)
        ]

    def pairs(self, outcomes: Sequence[Outcome], sizes: Sequence[int], at: Any) -> Iterator[tuple[Leaf, Leaf]]:
        """For each output, its rows at the positions `at[0]` in one outcome and `at[1]` in the other."""
        for path in self.paths:
            a, b = (self._rows(*side, path) for side in zip(outcomes, sizes, at, strict=True))
            yield _beside(a, b), _beside(b, a)

    def _rows(self, outcome: Outcome, size: int, positions: Any, path: str) -> Leaf:
        if (leaf := self._with_its_axis(outcome.leaves.get(path), size)) is None:
            raise CannotRun(f"In a batch of {size:,}, {output_names([path])} has no row for each row of the batch.")
        return rows_at(leaf, self._axis % len(leaf.shape), positions)

    def _with_its_axis(self, leaf: Leaf | None, size: int) -> Leaf | None:
        if leaf is None:
            return None
        shape = list(self._shapes[leaf.path])
        if size == 1 and leaf.text is None and leaf.size == math.prod(shape):  # it may have been squeezed
            shape.insert(self._axis % (len(shape) + 1), 1)
            return Leaf(leaf.path, leaf.dtype, tuple(shape), leaf.bits)
        return None if self._row_shape(leaf, size) is None else leaf

    def _row_shape(self, leaf: Leaf, size: int) -> tuple[int, ...] | None:
        if not -len(leaf.shape) <= self._axis < len(leaf.shape) or leaf.shape[self._axis] != size:
            return None
        axis = self._axis % len(leaf.shape)
        return leaf.shape[:axis] + leaf.shape[axis + 1 :]


def differences(pairs: Iterable[tuple[Leaf, Leaf]]) -> RowDifferences:
    """Each leaf has its rows first. Only a flag for each row leaves the GPU."""
    changes, max_ulp, note = [], 0, ""
    for a, b in pairs:
        if a.layout != b.layout:
            changes.append(np.ones(a.shape[0], bool))
            kinds = (f"{leaf.dtype} {leaf.shape[1:]}" for leaf in (a, b))
            note = f"A row of {output_names([a.path])} is {' in one and '.join(kinds)} in the other."
            continue
        with on_device_of(a.bits):
            changes.append(to_host((a.bits != b.bits).reshape(a.shape[0], a.bits.size // a.shape[0]).any(axis=1)))
        if changes[-1].any():
            tally = Tally()
            tally.add([a])
            found = tally.add([b])
            max_ulp, note = (
                max(max_ulp, found.max_ulp),
                note or ("With NaN mismatches." if found.nan_mismatches else ""),
            )
    return RowDifferences(np.any(changes, axis=0), max_ulp, note)


def _could_differ(leaf: Leaf) -> bool:
    """NaN swallows any difference."""
    starts = range(0, leaf.bits.size, _SAMPLED_LANES)
    return any(not leaf.format.is_nan(to_host(leaf.bits[start : start + _SAMPLED_LANES])).all() for start in starts)


def _beside(leaf: Leaf, other: Leaf) -> Leaf:
    """An outcome keeps small outputs on the host, and large ones where they were."""
    if on_device(leaf.bits) or not on_device(other.bits):
        return leaf
    bits: Array = other.bits
    with bits.device:
        return Leaf(leaf.path, leaf.dtype, leaf.shape, array_module(bits).asarray(leaf.bits))
