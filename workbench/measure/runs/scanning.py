"""Compares two processes from start to end, and keeps what a result needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import polars as pl

from workbench.formats.runs.layout import Kind
from workbench.measure.runs.alignment import pair_rows
from workbench.measure.runs.processes import ProcessPair
from workbench.measure.runs.rounding import RoundingScan
from workbench.measure.runs.sketches import with_distances
from workbench.measure.runs.steps import Stretch, Stretches
from workbench.measure.runs.use import counted_rows, extra_outputs, extra_saves, is_missing, without_idle_generators

TABLE = pl.Schema(
    {"rank": pl.Int64, "step": pl.Int64, "name": pl.String, "phase": pl.String, "equal": pl.Boolean}
    | {"distance": pl.Float64, "kind": pl.String, "module": pl.String}  # type: ignore[operator]
)
_STEPS_BEFORE = 2
_STEPS_AFTER = 3
"""State that a resume has lost may show this many steps after the first difference."""


@dataclass
class FirstDifference:
    row: dict[str, Any]
    step: pl.DataFrame
    """All pairs of its step."""


class ProcessScan:
    """`room` is about how many rows to keep for the table. With `of_replicas`, only replicated parameters count."""

    def __init__(
        self, pair: ProcessPair, room: int, *, of_replicas: bool = False, counts_generators: bool = True
    ) -> None:
        self._counts_generators = counts_generators
        self.pair, self._of_replicas = pair, of_replicas
        self.first: FirstDifference | None = None
        self.differing: list[pl.DataFrame] = []
        """The pairs that differ in the step of the first difference and the next few."""
        self.rounding = RoundingScan(pair)
        self.values = self.unpaired = self.unused = 0
        self._last_steps = (-1, -1)
        self.uncompared_step: int | None = None
        """The first in which both have rows, but none in common; or too many to align."""
        self.extra_output: dict[str, Any] | None = None
        """The first part of a model's output, or of a checkpoint, that only one run has."""
        self._tables: list[pl.DataFrame] = []
        self._room_after_first = room
        self._stride = 1 << (pair.a.rows // room).bit_length()
        """The table has every so many steps. A power of two meets the steps that keep all their sketches."""

    def run(self) -> ProcessScan:
        stretches = Stretches(self.pair)
        for stretch in stretches:
            a, b = self._shared(stretch)
            if a.height and b.height:
                self._compare(a, b, stretch.is_part)
        self._last_steps = stretches.cursors[0].last_step, stretches.cursors[1].last_step
        return self

    @property
    def table(self) -> pl.DataFrame:
        return pl.concat([pl.DataFrame(schema=TABLE), *self._tables])

    @property
    def is_sampled(self) -> bool:
        return self._stride > 1

    def excuse(self) -> None:
        """Forget the differences, which have turned out to be none."""
        self.first, self.uncompared_step, self._tables, self.unpaired = None, None, [], 0
        self.rounding, self.extra_output = RoundingScan(self.pair), None

    def reach(self) -> list[int]:
        """Give how many steps each has finished so far."""
        return [last if end is None else end for end, last in zip(self.ends(), self._last_steps, strict=True)]

    def ends(self) -> list[int | None]:
        """Give how many steps each has made, in the common numbering; None for one that has not ended."""
        processes = enumerate([self.pair.a, self.pair.b])
        return [None if each.steps is None else each.steps + self.pair.offset(side) for side, each in processes]

    def _shared(self, stretch: Stretch) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Leave out the steps before a resume, and all from the end of a run that is shorter."""
        pair, (end_a, end_b) = self.pair, self.ends()
        is_shared = pl.col("step") >= pair.first_step
        if end_a != end_b and (pair.a.steps or pair.b.steps):
            is_shared &= pl.col("step") < min(end for end in (end_a, end_b) if end is not None)
        a, b = stretch.a.filter(is_shared), stretch.b.filter(is_shared)
        if self._of_replicas:
            a, b = (
                rows.filter(each.described(rows, "is_replicated")[:, 0]) for rows, each in ((a, pair.a), (b, pair.b))
            )
        if not (a.height and b.height):
            return a, b
        last = min(rows.select(pl.max("step")).item() for rows in (a, b))
        is_wanted = pl.col("step") <= last
        if self.first is not None and self.rounding.is_done and self._room_after_first <= 0:
            is_wanted &= pl.col("step") % self._stride == 0
        return a.filter(is_wanted), b.filter(is_wanted)

    def _compare(self, a: pl.DataFrame, b: pl.DataFrame, is_part: bool) -> None:
        pairs = without_idle_generators(pair_rows(a, b, self.pair), self.pair)
        unpaired = pairs["equal"].null_count()
        self.values += pairs.height - unpaired
        self.unpaired += unpaired
        if self.first is None and (unpaired or not pairs["equal"].all()):
            self._find_first(pairs, is_part)
        is_kept = pl.col("step") % self._stride == 0
        if self.first is None:
            self._keep(with_distances(pairs.filter(is_kept)))
            return
        step, start = pl.col("step"), self.first.row["step"]
        pairs = with_distances(pairs.filter(is_kept | (step >= start - _STEPS_BEFORE)))
        pairs = pairs.with_columns(after_first=(step >= start).cum_sum())
        is_near = (pl.col("after_first").min().over("step") <= self._room_after_first) & (step >= start - _STEPS_BEFORE)
        self._keep(pairs.filter(is_kept | is_near))
        after = pairs.filter(step >= start)
        self._room_after_first -= after.height
        self.differing.append(after.filter(~pl.col("equal"), step <= start + _STEPS_AFTER))
        if not self.rounding.is_done:
            is_unused = (step == start) & (pl.col("order") < self.first.row["order"]) & ~pl.col("equal")
            self.rounding.add(after.filter(~is_unused))

    def _find_first(self, pairs: pl.DataFrame, is_part: bool) -> None:
        has_operations = pl.col("call").is_not_null() | pl.col("call_b").is_not_null()
        is_suspect = ~pl.col("equal") | (pl.col("equal").is_null() & has_operations)
        if pairs["equal"].has_nulls():
            is_suspect |= is_missing(pairs, self.pair)
            if self.extra_output is None and None not in self.ends() and not is_part:
                extras = pl.concat([extra_outputs(pairs, self.pair), extra_saves(pairs, self.pair)])
                self.extra_output = next(extras.iter_rows(named=True), None)
            values = pairs.filter(pl.col("kind") != Kind.GENERATOR).group_by("step")
            is_disjoint = pl.col("equal").is_null().all() & pl.col("site").is_not_null().any()
            disjoint = values.agg(is_disjoint & pl.col("site_b").is_not_null().any()).filter("equal")["step"]
            if self.uncompared_step is None and (is_part or disjoint.len()):
                self.uncompared_step = (pairs["step"] if is_part else disjoint).sort()[0]
        last = pairs.select(pl.max("step")).item()
        for number in pairs.filter(is_suspect.fill_null(False))["step"].unique(maintain_order=True):
            step = pairs.filter(step=number)
            is_whole = not is_part and self.pair.a.worker < 0 and (number < last or None not in self.ends())
            counted = counted_rows(step, self.pair, is_whole=is_whole)
            if not self._counts_generators:
                counted = counted.filter(pl.col("kind") != Kind.GENERATOR)
            if counted.height:
                # A generator's row stands at the end of its step, so a value that it changed comes first.
                row = with_distances(counted.head(1)).row(0, named=True)
                self.first = FirstDifference(row, with_distances(step))
                return
            self.unused += step.filter(~pl.col("equal"), kind=Kind.WRITTEN).height

    def _keep(self, pairs: pl.DataFrame) -> None:
        rows = pairs.drop_nulls("equal")
        rank = self.pair.b.rank if self._of_replicas else self.pair.a.rank
        described = self.pair.a.described(rows, "name", "phase", "module")
        table = rows.hstack(described).with_columns(rank=pl.lit(rank if rank >= 0 else None))
        self._tables.append(table.select(TABLE.names()).cast(TABLE))
