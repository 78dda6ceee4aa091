"""The trials of `invariance`. A difference counts only between two batches that differ in one respect."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from workbench.core.phrases import counted
from workbench.diagnosis.invariance.result import Dependence, TrialRow, TrialStatus
from workbench.diagnosis.invariance.runner import BatchRunner, RowComparison, Unsteady
from workbench.execution.controls.arrangement import Arrangement, Strides
from workbench.execution.monitor import OutOfTime
from workbench.execution.targets.target import CannotRun

_WIDENED = 8  # a batch of one has no other position, and no neighbour
_ROWS_PER_SIZE = 8
_ALWAYS_UP_TO, _NEIGHBOURING_UP_TO = 256, 1024
_MOST_BYTES, _MOST_SECONDS = 256 << 20, 1.0  # of one call, for it to be made on more than twice the batch
_OFFSETS = {1: "one element", 16: "16 bytes", 32: "32 bytes", 64: "64 bytes", 128: "128 bytes"}
_ALIGNMENTS_CHECKED = 8
_FIRST_CONFIRMATIONS = 5


class Witness(NamedTuple):
    """Two batches that differ in one respect alone, and a row whose result differs between them."""

    trial: str
    comparison: RowComparison


class BatchTrials:
    def __init__(self, runner: BatchRunner, advance: Callable[[], None]) -> None:
        self._runner, self._batch, self._advance = runner, runner.batch, advance
        self._wide = self._batch.size if self._batch.size > 1 else _WIDENED
        self.table: list[TrialRow] = []
        self.witnesses: dict[Dependence, Witness] = {}

    def run(self) -> None:
        """Raises Unsteady if the batch as given varies."""
        self._neighbours()
        self._positions()
        self._sizes()
        if self._batch.can_be_placed:
            self._alignments()
            self._layouts()
            return
        for dependence in (Dependence.ALIGNMENT, Dependence.LAYOUT):
            reason = "The library chooses the address and the strides of its arrays."
            self.table.append(TrialRow.not_run(dependence, reason))

    def _neighbours(self) -> None:
        batch, whole = self._batch, self._batch.arranged(self._wide)
        even, odd = (np.arange(parity, whole.size, 2) for parity in (0, 1))
        even_halved, odd_halved, all_halved = (replace(whole, halved=each) for each in ((0,), (1,), (0, 1)))
        pairs: dict[str, tuple[Arrangement, Arrangement, Any]] = {
            f"row {row:,} among copies of itself": (whole, batch.copies(row, whole.size), row)
            for row in (self._probes if batch.size > 1 else ())
        }
        pairs["smaller values in the even rows"] = whole, even_halved, odd
        pairs["smaller values in the odd rows"] = whole, odd_halved, even
        pairs["larger values in the odd rows"] = all_halved, even_halved, even
        for text, (one, other, kept) in pairs.items():
            with self._trial(Dependence.NEIGHBOURS, text, whole.size):
                if batch.have_equal_values(one, other):
                    raise CannotRun("That leaves the other rows as they are.")
                self._record(Dependence.NEIGHBOURS, text, [self._runner.compare(one, kept, other, kept)])

    def _positions(self) -> None:
        batch = self._batch
        odd = self._wide + 1 + self._wide % 2  # an odd size leaves a remainder to any tiling
        for row, size in [*((row, self._wide) for row in self._probes), (0, odd)]:
            text = f"row {row:,} at each of {size:,} positions"
            with self._trial(Dependence.POSITION, text, size):
                for dependence, found in self._among_copies(batch.copies(row, size), 0, np.arange(1, size)).items():
                    self._record(dependence, text, found)
        orders = {"the rows moved up by one": (1, 1), "the rows in reverse order": (-1, -1)}
        for text, (first, step) in orders.items() if batch.size > 1 else ():
            with self._trial(Dependence.POSITION, text, batch.size):
                self._with_real_rows(Dependence.POSITION, text, [batch.arranged(batch.size, first, step)])

    def _sizes(self) -> None:
        batch, seconds = self._batch, 0.0
        row_bytes = (batch.nbytes + self._runner.outcome(batch.given).nbytes) / batch.size
        for size in sizes_for(batch.size):
            if size > 2 * batch.size and (size * row_bytes > _MOST_BYTES or seconds > _MOST_SECONDS):
                break
            # Rounding differs in some rows only, so a small size gets several batches.
            starts = range(0, max(min(batch.size - size + 1, _ROWS_PER_SIZE), 1), size)
            text, batches = f"a batch of {size:,}", [batch.arranged(size, start) for start in starts]
            with self._trial(Dependence.BATCH_SIZE, text, size):
                seconds = self._runner.outcome(batches[0]).seconds
                self._with_real_rows(Dependence.BATCH_SIZE, text, batches)

    def _alignments(self) -> None:
        for offset, words in _OFFSETS.items():
            text = f"the batch moved by {words}"
            with self._trial(Dependence.ALIGNMENT, text, self._batch.size):
                found = self._runner.against_given(replace(self._batch.given, offset=offset))
                self._record(Dependence.ALIGNMENT, text, [found])

    def _layouts(self) -> None:
        batch, given = self._batch, self._batch.given
        tried = [batch.strides(given)]
        for other in (replace(given, strides=strides) for strides in Strides):
            if batch.strides(other) in tried:
                continue
            tried.append(batch.strides(other))
            at = np.arange(batch.size)
            if Dependence.ALIGNMENT in self.witnesses:  # other strides move most rows
                at = at[(batch.alignments(given, at) == batch.alignments(other, at)).all(axis=1)]
            with self._trial(Dependence.LAYOUT, other.strides.value, batch.size):
                self._record(Dependence.LAYOUT, other.strides.value, [self._runner.compare(given, at, other, at)])
        if len(tried) == 1:
            self.table.append(TrialRow.not_run(Dependence.LAYOUT, "A single element has no other layout."))

    @property
    def _probes(self) -> list[int]:
        return sorted({0, self._batch.size // 2, self._batch.size - 1})

    def _with_real_rows(self, dependence: Dependence, text: str, batches: list[Arrangement]) -> None:
        """Such batches try every row at once, but change its neighbours and its position too."""
        found = [self._runner.against_given(each) for each in batches]
        if (differing := next((each for each in found if each.differs.any()), None)) is None:
            self._record(dependence, text, found)
            return
        steps = self._one_change_at_a_time(differing)
        blamed = [each for each, comparisons in steps.items() if any(one.differs.any() for one in comparisons)]
        row = f"row {differing.first[0]:,}"
        if dependence in blamed and Dependence.NEIGHBOURS not in (*blamed, *self.witnesses):
            self._record(dependence, text, found, witnesses=steps[dependence])
        else:
            self._record(dependence, text, steps[dependence], note=f"Tried on copies of {row}, to keep all else fixed.")
        for each in blamed:
            if each not in self.witnesses:
                self._record(each, f"copies of {row}, following up {text}", steps[each])

    def _one_change_at_a_time(self, found: RowComparison) -> dict[Dependence, list[RowComparison]]:
        """Goes from one batch to the other by way of copies of the row that differs. Some step must differ too."""
        row, position = found.first
        shared, copies = min(row, position), []
        steps: dict[Dependence, list[RowComparison]] = {}
        for batch, at in ((found.one, row), (found.other, position)):
            copies.append(self._batch.copies(row, batch.size))
            steps.setdefault(Dependence.NEIGHBOURS, []).append(self._runner.compare(batch, at, copies[-1], at))
            # Positions may matter at this size alone, as in the last tile of a matrix product.
            others = np.array([at]) if at != shared else np.delete(np.arange(batch.size), shared)
            for dependence, comparisons in (
                self._among_copies(copies[-1], shared, others).items() if others.size else ()
            ):
                steps.setdefault(dependence, []).extend(comparisons)
        if found.one.size != found.other.size:
            steps[Dependence.BATCH_SIZE] = [self._runner.compare(copies[0], shared, copies[1], shared)]
        if position >= found.one.size and any(each.differs.any() for each in steps[Dependence.POSITION]):
            with suppress(CannotRun):  # only a still larger batch has that position too
                larger = self._batch.copies(row, 1 << found.other.size.bit_length())
                steps[Dependence.BATCH_SIZE].append(self._runner.compare(larger, position, copies[1], position))
        return steps

    def _among_copies(
        self, copies: Arrangement, base: int, others: np.ndarray
    ) -> dict[Dependence, list[RowComparison]]:
        """Compares positions. Each has its own alignment, so where they differ, `base` is given that alignment too."""
        found = self._runner.compare(copies, base, copies, others)
        if not (found.differs.any() and self._batch.can_be_placed):
            return {Dependence.POSITION: [found]}
        alignments = self._batch.alignments(copies, others)
        _, firsts = np.unique(alignments[found.differs], axis=0, return_index=True)
        suspects = np.flatnonzero(found.differs)[np.sort(firsts)]
        if len(suspects) > _ALIGNMENTS_CHECKED:
            suspects = suspects[np.linspace(0, len(suspects) - 1, _ALIGNMENTS_CHECKED).astype(int)]
        aligned, moves = [], []
        for suspect in suspects:
            moved = replace(copies, lead=int(others[suspect]) - base)
            alike = others[(alignments == alignments[suspect]).all(axis=1)]
            try:
                aligned.append(self._runner.compare(moved, base, copies, alike))
            except CannotRun:
                note = "The row's alignment changed with its position, and could not be held."
                return {Dependence.POSITION: [found._replace(note=note)]}
            if aligned[-1].differs.any():
                return {Dependence.POSITION: [found]}
            moves.append(self._runner.compare(copies, base, moved, base))
        note = "A row's alignment follows its position, and explains the difference between positions."
        return {Dependence.POSITION: aligned, Dependence.ALIGNMENT: [each._replace(note=note) for each in moves]}

    @contextmanager
    def _trial(self, dependence: Dependence, text: str, size: int) -> Iterator[None]:
        try:
            yield
        except OutOfTime:
            raise
        except CannotRun as reason:
            self.table.append(TrialRow.not_run(dependence, str(reason), text, size))
        except Unsteady as error:
            if error.arrangement == self._batch.given:
                raise
            note = f"One batch of {counted(error.arrangement.size, 'row')} gave two results."
            self.table.append(TrialRow(dependence, text, size, TrialStatus.VARIES, note=note))
        self._advance()

    def _record(
        self,
        dependence: Dependence,
        text: str,
        found: list[RowComparison],
        *,
        witnesses: Sequence[RowComparison] = (),
        note: str = "",
    ) -> None:
        if witness := next((each for each in witnesses or found if each.differs.any()), None):
            self._runner.confirm(witness, 1 if dependence in self.witnesses else _FIRST_CONFIRMATIONS)
            self.witnesses.setdefault(dependence, Witness(text, witness))
        differs = np.concatenate([each.differs for each in found])
        status = TrialStatus.DIFFERS if witness else TrialStatus.SAME
        figures = len(differs), int(differs.sum()), max(each.max_ulp for each in found)
        notes = " ".join(filter(None, dict.fromkeys([note, *(each.note for each in found)])))
        self.table.append(TrialRow(dependence, text, found[-1].other.size, status, *figures, notes or None))


def sizes_for(given: int) -> list[int]:
    """Libraries change kernels at powers of two, and just beside them."""
    powers = [1 << n for n in range(max(2 * given, _ALWAYS_UP_TO).bit_length())]
    beside = [power + step for power in powers if power <= _NEIGHBOURING_UP_TO for step in (-1, 1)]
    return sorted({*powers, *beside, given - 1, given + 1, 2 * given} - {0, given})
