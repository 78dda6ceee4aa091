"""The trials of `invariance` on a batch with a mask: other values under the padding, and a shorter sequence."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import to_host
from workbench.core.frameworks import view_of
from workbench.core.leaf import Leaf
from workbench.core.phrases import counted
from workbench.diagnosis.invariance.batch import InputBatch
from workbench.diagnosis.invariance.outputs import differences
from workbench.diagnosis.invariance.result import Dependence, TrialRow, TrialStatus
from workbench.diagnosis.invariance.runner import CallFailed, succeeded
from workbench.execution.controls.arrangement import BatchedArray, Substitution
from workbench.execution.outcome import Outcome

_MARKS_THE_PADDING = re.compile(r"pad(ding)?_?mask")
"""As PyTorch's `key_padding_mask` does. Other masks mark what is kept."""
_NO_CONTENT = re.compile(r"mask|label|target|position")
"""Values that say where the padding is, or must agree with that."""

Values = dict[BatchedArray, np.ndarray]


class _Trial(NamedTuple):
    text: str
    one: Values
    other: Values
    kept: np.ndarray
    """By row and position in the shorter of the two."""
    only_sequences: bool = False
    """Whether to leave out what has one value for a whole row, which may be taken from its first position."""


class PaddingTrials:
    """Sequences only get shorter, since a longer one could index past the end of a table on the GPU."""

    def __init__(self, batch: InputBatch, run: Callable[[Substitution], Outcome]) -> None:
        self._size, self._run = batch.size, run
        function = batch.function
        candidates = [*batch.arrays, *batch.as_long([*range(len(function.args)), *function.kwargs])]
        self._names = {each: _name(batch, each) for each in candidates if each.axis == 0}
        views = {each: view_of(each.of(function)) for each in self._names}
        masks = (each for each, view in views.items() if "mask" in self._names[each] and view.ndim == 2)
        self.mask = next((each for each in masks if np.isin(to_host(views[each]), (0, 1)).all()), None)
        shape = None if self.mask is None else views[self.mask].shape
        self._given = {each: np.array(to_host(view)) for each, view in views.items() if view.shape[:2] == shape}
        self._sequence_axes: dict[str, list[int]] = {}

    def run(self) -> Iterator[TrialRow]:
        if self.mask is None:
            return
        for trial in self._trials():
            try:
                yield self._compared(trial)
            except CallFailed as reason:
                yield TrialRow.not_run(Dependence.PADDING, str(reason), trial.text, self._size)

    def _trials(self) -> Iterator[_Trial]:
        assert self.mask is not None
        kept = self._given[self.mask].astype(bool) ^ self._is_inverted
        length = kept.shape[1]
        positions = np.arange(length)
        # These come first, since they show which axes of an output follow the sequence.
        for cut in sorted({1, length // 4, length // 2} - {0, length}):
            shorter = kept & (positions < length - cut)
            padded = self._masked(shorter)
            without = {each: values[:, : length - cut] for each, values in padded.items()}
            yield _Trial(f"{counted(cut, 'position')} of padding cut off", padded, without, shorter[:, : length - cut])
        if not kept.all():
            yield _Trial("other values under the padding", self._given, self._scrambled(kept), kept)
        if kept[:, 0].all() and length > 1:  # a causal model that ignores its mask shows it only so
            later = kept & (positions >= max(length // 4, 1))
            text = "other values under padding on the left"
            yield _Trial(text, self._masked(later), self._scrambled(later), later, only_sequences=True)

    @property
    def _is_inverted(self) -> bool:
        return self.mask is not None and bool(_MARKS_THE_PADDING.search(self._names[self.mask]))

    def _masked(self, kept: np.ndarray) -> Values:
        assert self.mask is not None
        found = self._given | {self.mask: (kept ^ self._is_inverted).astype(self._given[self.mask].dtype)}
        for each, values in self._given.items():
            if "label" in self._names[each] and values.dtype.kind == "i" and values.ndim == 2:
                found[each] = np.where(kept, values, values.dtype.type(-100))  # which PyTorch's losses leave out
        return found

    def _scrambled(self, kept: np.ndarray) -> Values:
        """The padding gets values from other positions, so that each is one that the function takes."""
        found = self._masked(kept)
        for each, values in self._given.items():
            if not _NO_CONTENT.search(self._names[each]) and kept.any():
                found[each] = scrambled = values.copy()
                real = values[kept][::-1]
                scrambled[~kept] = real[np.arange(np.count_nonzero(~kept)) % len(real)]
        return found

    def _compared(self, trial: _Trial) -> TrialRow:
        sides = [Substitution(values) for values in (trial.one, trial.other)]
        outcomes = [succeeded(lambda side=side: self._run(side)) for side in sides]  # type: ignore[misc]
        pairs = list(self._kept_parts(trial, *outcomes))
        rows = trial.kept.any(axis=1)
        if not pairs or not rows.any():
            raise CallFailed("No output has a value for each row and position that is kept.")
        found = differences(pairs)
        if found.differs.any() and [self._run(side).digests for side in sides] != [each.digests for each in outcomes]:
            note = "One batch gave two results."
            return TrialRow(Dependence.PADDING, trial.text, self._size, TrialStatus.VARIES, note=note)
        status = TrialStatus.DIFFERS if found.differs.any() else TrialStatus.SAME
        figures = int(rows.sum()), int(found.differs.sum()), found.max_ulp
        return TrialRow(Dependence.PADDING, trial.text, self._size, status, *figures, found.note or None)

    def _kept_parts(self, trial: _Trial, one: Outcome, other: Outcome) -> Iterator[tuple[Leaf, Leaf]]:
        """Give each output of both runs, as far as the shorter goes, with zeros in place of the padding's results."""
        length = trial.kept.shape[1]
        for path, a in one.leaves.items():
            b = other.leaves.get(path)
            if b is None or a.text is not None or a.shape[:1] != (self._size,) or len(a.shape) != len(b.shape):
                continue
            if shortened := [
                axis for axis, sizes in enumerate(zip(a.shape, b.shape, strict=True)) if len({*sizes}) > 1
            ]:
                self._sequence_axes[path] = shortened
            elif length < max(values.shape[1] for values in trial.one.values()):
                self._sequence_axes[path] = []
            axes = self._sequence_axes.get(path, [1] if a.shape[1:2] == (length,) else [])
            # Of a sequence that has another length, such as a pooled one, the padding's share cannot be told.
            if all(b.shape[axis] == length for axis in axes) and (axes or not trial.only_sequences):
                yield _where_kept(a, axes, trial.kept), _where_kept(b, axes, trial.kept)


def _where_kept(leaf: Leaf, axes: list[int], kept: np.ndarray) -> Leaf:
    bits = np.array(to_host(leaf.bits)).reshape(*leaf.shape, leaf.format.lanes)
    bits[~kept.any(axis=1)] = 0
    for axis in axes:
        bits = bits.take(np.arange(kept.shape[1]), axis)
        np.moveaxis(bits, axis, 1)[~kept] = 0
    return Leaf(leaf.path, leaf.dtype, bits.shape[:-1], np.ascontiguousarray(bits).reshape(-1))


def _name(batch: InputBatch, array: BatchedArray) -> str:
    """Give what the function calls it."""
    name = array.argument
    if isinstance(name, int):
        fn = batch.function.fn
        with suppress(TypeError, ValueError, IndexError):
            name = list(inspect.signature(getattr(fn, "forward", fn)).parameters)[name]
    return (array.path or str(name)).lower()
