"""Pairs the launches of two runs, and marks each as the same, moved, changed, missing or extra."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench.measure.traces.identity import Codes, Identity, Pairs, Positions
from workbench.measure.traces.subsequence import common_subsequence

STATUSES = ("same", "moved", "changed", "missing", "extra")
STATUS = pl.Enum(STATUSES)
MARKS = pl.Schema({"status": STATUS, "reference_position": pl.Int64(), "position": pl.Int64()})

_NO_PAIRS = (np.zeros(0, np.int64), np.zeros(0, np.int64))
_SETTLING_ROUNDS = 32
_NEAR_TOLERANCES = 4


@dataclass(frozen=True)
class Alignment:
    same: Pairs
    moved: Pairs
    changed: Pairs
    missing: Positions
    extra: Positions
    is_minimal: bool
    """False where the runs differ too much for the search to prove that no fewer marks would do."""

    def counts(self) -> dict[str, int]:
        sizes = (self.same[0], self.moved[0], self.changed[0], self.missing, self.extra)
        return dict(zip(STATUSES, map(len, sizes), strict=True))

    @property
    def unmatched(self) -> int:
        return len(self.changed[0]) + len(self.missing) + len(self.extra)

    def marks(self) -> pl.DataFrame:
        """The launches that are not the same. The others pair up in order."""
        parts = {
            "moved": self.moved,
            "changed": self.changed,
            "missing": (self.missing, np.full(len(self.missing), -1)),
            "extra": (np.full(len(self.extra), -1), self.extra),
        }
        statuses = np.repeat(np.arange(1, 5), [len(left) for left, _ in parts.values()])
        left, right = (pl.Series(np.concatenate(side)).replace(-1, None) for side in zip(*parts.values(), strict=True))
        return pl.DataFrame([pl.Series(STATUSES, dtype=STATUS).gather(statuses), left, right], schema=MARKS)


def align(a: Codes, b: Codes, identity: Identity) -> Alignment:
    """Align run `b` with the reference `a`."""
    found = _by_identity(a, b, identity)
    if found.unmatched and identity.same(sorted_a := np.sort(a), sorted_b := np.sort(b)):
        # Every launch has a partner, so the tolerance may have paired near neighbours and left the true ones over.
        if np.array_equal(sorted_a, sorted_b):
            return _by_identity(a, b, identity.without_tolerance())
        if moved := _near_misses(a, b, identity, found.same):
            return Alignment(found.same, moved, _NO_PAIRS, *_NO_PAIRS, found.is_minimal)
    return _with_changes(a, b, identity, found)


def _near_misses(a: Codes, b: Codes, identity: Identity, same: Pairs) -> Pairs | None:
    """All that is out of order, paired as moves; None if a pair is far apart in work, or differs but kept its place."""
    left, right = _others(len(a), same[0]), _others(len(b), same[1])
    left, right = left[np.argsort(a[left], kind="stable")], right[np.argsort(b[right], kind="stable")]
    reach = np.minimum(a[left], b[right])
    for _ in range(_NEAR_TOLERANCES):
        reach = identity.highest[reach]
    gaps = np.searchsorted(same[0], left), np.searchsorted(same[1], right)
    offsets = left - np.append(-1, same[0])[gaps[0]], right - np.append(-1, same[1])[gaps[1]]
    has_moved = (gaps[0] != gaps[1]) | (offsets[0] != offsets[1])
    is_near = np.maximum(a[left], b[right]) <= reach
    return (left, right) if (identity.match(a[left], b[right]) | (is_near & has_moved)).all() else None


def _by_identity(a: Codes, b: Codes, identity: Identity) -> Alignment:
    same, is_minimal = common_subsequence(a, b, identity)
    if not identity.is_transitive:
        same = _settle(a, b, identity, same)
    rest_a, rest_b = _others(len(a), same[0]), _others(len(b), same[1])
    left, right = identity.pair_up(a[rest_a], b[rest_b])
    moved = rest_a[left], rest_b[right]
    return Alignment(same, moved, _NO_PAIRS, np.delete(rest_a, left), np.delete(rest_b, right), is_minimal)


def _settle(a: Codes, b: Codes, identity: Identity, same: Pairs) -> Pairs:
    """Hand a pair over to an unpaired neighbour whose work is nearer, so that the launch left over is the right one."""
    left, right = same[0].copy(), same[1].copy()
    sides = [(a, left, b, right), (b, right, a, left)]
    for _ in range(_SETTLING_ROUNDS):
        handed_over = 0
        for (codes, positions, other_codes, partners), step in [(side, step) for side in sides for step in (-1, 1)]:
            gaps = np.diff(positions, prepend=-1) if step < 0 else np.diff(positions, append=len(codes))
            beside_gap = np.flatnonzero(gaps > 1)
            own, neighbour = codes[positions[beside_gap]], codes[positions[beside_gap] + step]
            partner = other_codes[partners[beside_gap]]
            distance, present = (abs(identity.work[x] - identity.work[partner]) for x in (neighbour, own))
            better = beside_gap[identity.match(neighbour, partner) & (distance < present)]
            positions[better] += step
            handed_over += len(better)
        if not handed_over:
            break
    return left, right


def _with_changes(a: Codes, b: Codes, identity: Identity, found: Alignment) -> Alignment:
    """A launch has changed where its kernel keeps its place, but with another shape or amount of work."""
    names_a, names_b = identity.name[a], identity.name[b]
    if not np.isin(names_a[found.missing], names_b[found.extra]).any():
        return found
    candidates = [_changed_in_gaps(names_a, names_b, found)]
    # Among repeats of one launch, the gap that a change leaves may lie anywhere. The names alone pin it down.
    stay_a, stay_b = _others(len(a), found.moved[0]), _others(len(b), found.moved[1])
    (left, right), _ = common_subsequence(names_a[stay_a], names_b[stay_b], Identity.plain(len(identity.name)))
    left, right = stay_a[left], stay_b[right]
    matches = identity.match(a[left], b[right])
    missing, extra = _others(len(a), left, found.moved[0]), _others(len(b), right, found.moved[1])
    same, changed = (left[matches], right[matches]), (left[~matches], right[~matches])
    candidates.append(Alignment(same, found.moved, changed, missing, extra, found.is_minimal))
    return min(candidates, key=lambda candidate: candidate.unmatched)


def _changed_in_gaps(names_a: Codes, names_b: Codes, found: Alignment) -> Alignment:
    def leftovers(positions: Positions, same: Positions, names: Codes) -> pl.DataFrame:
        table = pl.DataFrame({"at": positions, "gap": np.searchsorted(same, positions), "name": names[positions]})
        return table.with_columns(nth=pl.col("at").cum_count().over("gap", "name"))

    pairs = leftovers(found.missing, found.same[0], names_a).join(
        leftovers(found.extra, found.same[1], names_b), on=["gap", "name", "nth"], maintain_order="left"
    )
    left, right = pairs["at"].to_numpy(), pairs["at_right"].to_numpy()
    missing, extra = found.missing[~np.isin(found.missing, left)], found.extra[~np.isin(found.extra, right)]
    return Alignment(found.same, found.moved, (left, right), missing, extra, found.is_minimal)


def _others(length: int, *taken: Positions) -> Positions:
    free = np.ones(length, bool)
    for positions in taken:
        free[positions] = False
    return np.flatnonzero(free)


def whole_table(marks: pl.DataFrame, reference_length: int, length: int) -> pl.DataFrame:
    """`marks` and the unmarked launches, in the reference's order. An extra launch follows its predecessor."""
    left, right = (
        _others(size, marks[column].drop_nulls().to_numpy())
        for size, column in ((reference_length, "reference_position"), (length, "position"))
    )
    same = pl.DataFrame({"status": pl.repeat("same", len(left), dtype=STATUS, eager=True)})
    rows = pl.concat([same.with_columns(reference_position=left, position=right), marks.select(MARKS.names())])
    in_place = pl.when(pl.col("status") != "moved").then("reference_position")
    place = pl.col("reference_position").fill_null(in_place.forward_fill()).fill_null(-1)
    return (
        rows.sort("position", nulls_last=True)
        .with_columns(place=place)
        .sort("place", maintain_order=True)
        .drop("place")
    )
