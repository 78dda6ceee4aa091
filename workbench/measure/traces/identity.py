"""When two launches are the same launch: equal name and shape, and amounts of work within a tolerance."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from workbench.formats.traces import simulator, tables

Codes = NDArray[np.int32]
Positions = NDArray[np.int64]
Pairs = tuple[Positions, Positions]
"""Positions in one run, and those of their partners in another."""

_ADDRESS = r"0x[0-9a-fA-F]{9,}"


@dataclass(frozen=True)
class Identity:
    """Codes stand for launches. They are sorted by kind, then work, so that a code matches a range of codes.

    Matching is not transitive: with 1% allowed, 1000 matches 1008 and 1008 matches 1016, but 1000 and 1016 differ.
    Rounding the counts, or joining near ones into classes, would either raise false alarms or hide changes.
    """

    name: Codes
    """For each code: a number for its kernel's name."""
    work: NDArray[np.int64]
    lowest: Codes
    highest: Codes

    @classmethod
    def plain(cls, count: int) -> Self:
        """For `count` codes that match only themselves."""
        codes = np.arange(count, dtype=np.int32)
        return cls(codes, np.zeros(count, np.int64), codes, codes)

    def without_tolerance(self) -> Self:
        codes = np.arange(len(self.name), dtype=np.int32)
        return dataclasses.replace(self, lowest=codes, highest=codes)

    def match(self, a: Codes, b: Codes) -> NDArray[np.bool_]:
        return (self.lowest[a] <= b) & (b <= self.highest[a])

    def same(self, a: Codes, b: Codes) -> bool:
        return len(a) == len(b) and bool(self.match(a, b).all())

    def common_start(self, a: Codes, b: Codes) -> int:
        length = min(len(a), len(b))
        matches = self.match(a[:length], b[:length])
        return length if matches.all() else int(matches.argmin())

    def occurs_in(self, a: Codes, b: Codes) -> NDArray[np.bool_]:
        """Which of `a` match something in `b`."""
        present, (distinct, places) = np.sort(b), np.unique(a, return_inverse=True)
        first = np.searchsorted(present, self.lowest[distinct])
        return (first < np.searchsorted(present, self.highest[distinct], "right"))[places]

    @cached_property
    def is_transitive(self) -> bool:
        """Whether the amounts of work fall into separate clusters, as they mostly do."""
        return bool((self.highest[self.lowest] == self.highest).all())

    @cached_property
    def chains(self) -> Codes:
        """For each code, a number that it shares with all that it matches, and with all that those match."""
        return np.cumsum(self.lowest == np.arange(len(self.lowest)), dtype=np.int32)

    def cliques(self) -> Codes:
        """For each code, a number that it shares only with codes that it matches."""
        starts, highest, code = np.zeros(len(self.name), bool), self.highest.tolist(), 0
        while code < len(highest):
            starts[code] = True
            code = highest[code] + 1
        return np.cumsum(starts, dtype=np.int32)

    def pair_up(self, a: Codes, b: Codes) -> Pairs:
        """As many pairs of matching launches as there can be, whatever their order."""
        order_a, order_b = np.argsort(a, kind="stable"), np.argsort(b, kind="stable")
        sorted_a, sorted_b = a[order_a], b[order_b]
        if self.same(sorted_a, sorted_b):
            return order_a, order_b
        first = np.searchsorted(sorted_b, self.lowest[sorted_a])
        beyond = np.searchsorted(sorted_b, self.highest[sorted_a], "right")
        candidates = np.flatnonzero(first < beyond)
        left, right, free = [], [], 0
        for index, low, high in zip(
            *(x.tolist() for x in (candidates, first[candidates], beyond[candidates])), strict=True
        ):
            if (partner := max(free, low)) < high:
                left.append(index)
                right.append(partner)
                free = partner + 1
        return order_a[left], order_b[right]


def identify(
    launches: pl.DataFrame, tolerance: float, *, use_work: bool, simulator_counters: pl.DataFrame | None
) -> tuple[Identity, Codes]:
    """Give a code to each row of `launches`, which holds all runs, with `run` and `position`."""
    keys = launches.select("run", "position", *tables.SHAPE, "cycles", name=_name_numbers(launches["name"]))
    keys = keys.with_columns(work=launches["instructions"] if use_work else pl.lit(None, pl.Int64))
    keys = _borrow(keys, ["name"], ["position"])
    keys = _borrow(keys, tables.SHAPE, ["name"])
    kind = ["name", *(column for column in tables.SHAPE if tables.has(keys, column))]
    keys = _borrow(keys, ["work", "cycles"], kind)
    if simulator_counters is not None:
        # A simulator is exact, so its cycles count, and so does any other counter that can be compared.
        step = pl.struct("position", *kind, "work", "cycles").hash() % 2**39  # small enough to be summed
        histories = keys.select("run", "position", history=step.cum_sum().over("run"))
        keys = keys.with_columns(variant=simulator.counter_variants(histories, simulator_counters))
        kind += ["cycles", "variant"]
    keys = keys.select(pl.col(*kind, "work").fill_null(-1))
    distinct = keys.unique().sort(*kind, "work").with_row_index("code")
    codes = keys.join(distinct, on=[*kind, "work"], how="left", maintain_order="left")["code"]
    kinds = distinct.select(pl.struct(kind).rle_id()).to_series().to_numpy()
    work = distinct["work"].to_numpy()
    names = distinct["name"].rle_id().to_numpy().astype(np.int32)
    return Identity(names, work, *_ranges(kinds, work, tolerance)), codes.to_numpy().astype(np.int32)


def _name_numbers(names: pl.Series) -> pl.Series:
    distinct = names.drop_nulls().unique()
    if distinct.is_empty():
        return names.cast(pl.UInt32)
    return names.replace_strict(distinct, distinct.str.replace_all(_ADDRESS, "0x").rank("dense"), default=None)


def _borrow(keys: pl.DataFrame, columns: Sequence[str], known: Sequence[str]) -> pl.DataFrame:
    """What a file leaves unsaid is no difference: take it from the launch's counterpart in another run."""
    gappy = [column for column in columns if 0 < keys[column].null_count() < keys.height]
    if not gappy:
        return keys
    counted = keys.with_columns(occurrence=pl.int_range(pl.len()).over("run", *known))
    filled = (pl.col(name).fill_null(pl.col(name).max().over(*known, "occurrence")) for name in gappy)
    return counted.with_columns(filled).drop("occurrence")


def _ranges(kinds: NDArray[np.uint32], work: NDArray[np.int64], tolerance: float) -> tuple[Codes, Codes]:
    """The lowest and highest code that each code matches: the smaller work is within `tolerance` of the larger."""
    amounts, ranks = np.unique(work, return_inverse=True)
    least = np.searchsorted(amounts, amounts - np.floor(np.maximum(amounts, 0) * tolerance).astype(np.int64))
    offsets = kinds.astype(np.int64) * len(amounts)
    lowest = np.searchsorted(offsets + ranks, offsets + least[ranks])
    highest = np.searchsorted(lowest, np.arange(len(work)), "right") - 1
    return lowest.astype(np.int32), highest.astype(np.int32)
