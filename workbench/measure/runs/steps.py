"""Goes through the rows of two processes in step with each other, in memory that does not grow with their length."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from workbench.formats.runs.reading import KINDS, SCHEMA, RecordedProcess
from workbench.measure.runs.processes import ProcessPair

MOST_ROWS = 400_000
"""A step with more is taken in parts."""


class Stretch(NamedTuple):
    """The rows of the same steps in both processes. Each has its `position` among those of its process and step."""

    a: pl.DataFrame
    b: pl.DataFrame
    is_part: bool
    """Whether it is only a part of one step."""


class Cursor:
    def __init__(self, process: RecordedProcess, offset: int) -> None:
        self._blocks, self._offset, self._has_more = process.blocks(), offset, True
        self._rows = pl.DataFrame(schema=SCHEMA | {"kind": KINDS, "key": pl.UInt64, "layout": pl.UInt64})
        self.last_step = offset - 1
        """The latest that has been read."""

    def whole_steps(self) -> tuple[float, bool]:
        """Read on. Give the last step that can be taken, and whether that is only a part of it."""
        while self._has_more:
            # A second optimizer adds rows to a step after the next has begun.
            first = self._rows["step"].min()
            if isinstance(first, int) and first <= self.last_step - 2:
                return self.last_step - 2, False
            if isinstance(first, int) and self._rows.height > MOST_ROWS:
                return first, first == self.last_step
            self._read()
        return math.inf, False

    @property
    def is_exhausted(self) -> bool:
        return not self._has_more and self._rows.is_empty()

    def take(self, last_step: float, most: int | None = None) -> pl.DataFrame:
        is_taken = pl.col("step") <= last_step
        if most is not None:
            is_taken &= pl.int_range(pl.len()) < most
        taken, self._rows = self._rows.filter(is_taken), self._rows.filter(~is_taken)
        if not taken["step"].is_sorted():
            taken = taken.sort("step", maintain_order=True)
        return taken.with_columns(position=pl.int_range(pl.len()).over("step"))

    def _read(self) -> None:
        if (block := next(self._blocks, None)) is None:
            self._has_more = False
        elif block.height:
            block = block.with_columns(pl.col("step") + self._offset)
            self._rows = pl.concat([self._rows, block])
            self.last_step = max(self.last_step, block.select(pl.max("step")).item())


class Stretches:
    def __init__(self, pair: ProcessPair) -> None:
        self.cursors = Cursor(pair.a, pair.offset(0)), Cursor(pair.b, pair.offset(1))

    def __iter__(self) -> Iterator[Stretch]:
        while True:
            (last_a, is_part_a), (last_b, is_part_b) = (cursor.whole_steps() for cursor in self.cursors)
            if all(cursor.is_exhausted for cursor in self.cursors):
                return
            last = min(last_a, last_b)
            is_part = (is_part_a and last_a == last) or (is_part_b and last_b == last)
            a, b = (cursor.take(last, MOST_ROWS if is_part else None) for cursor in self.cursors)
            yield Stretch(a, b, is_part)
