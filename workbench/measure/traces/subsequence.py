"""The launches that two runs have in the same order, found in time that grows with the runs' length."""

from __future__ import annotations

import bisect
from itertools import pairwise

import numpy as np
import polars as pl
from rapidfuzz.distance import LCSseq

from workbench.measure.traces import myers
from workbench.measure.traces.identity import Codes, Identity, Pairs, Positions

WINDOW = 2048
"""How many launches of each run rapidfuzz sees at once: its cost is the product of the lengths."""

_ANCHOR_LENGTH = 24
_ANCHOR_SPACING = 256


def common_subsequence(a: Codes, b: Codes, identity: Identity) -> tuple[Pairs, bool]:
    """Pairs of matching launches that rise in both runs, and whether no more pairs are possible."""
    start = identity.common_start(a, b)
    end = identity.common_start(a[start:][::-1], b[start:][::-1])
    middle_a, middle_b = a[start : len(a) - end], b[start : len(b) - end]
    in_a = start + np.flatnonzero(identity.occurs_in(middle_a, middle_b))
    in_b = start + np.flatnonzero(identity.occurs_in(middle_b, middle_a))
    (left, right), is_longest = _search(a[in_a], b[in_b], identity)
    head, tail = np.arange(start), np.arange(-end, 0)
    return (
        np.concatenate([head, in_a[left], tail + len(a)]),
        np.concatenate([head, in_b[right], tail + len(b)]),
    ), is_longest


def _search(a: Codes, b: Codes, identity: Identity) -> tuple[Pairs, bool]:
    if len(a) * len(b) <= WINDOW**2 and identity.is_transitive:
        return _by_library(identity.lowest[a], identity.lowest[b]), True
    if (pairs := myers.longest_common(a, b, identity)) is not None:
        return pairs, True
    cliques = identity.cliques()
    return _between_anchors(cliques[a], cliques[b]), False


def _by_library(a: Codes, b: Codes) -> Pairs:
    blocks = LCSseq.editops(a.tolist(), b.tolist()).as_matching_blocks()
    starts_a, starts_b, sizes = np.array([tuple(block) for block in blocks], np.int64).T
    within = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.repeat(starts_a, sizes) + within, np.repeat(starts_b, sizes) + within


def _between_anchors(a: Codes, b: Codes) -> Pairs:
    """Cut both runs where they share a unique stretch, so that a long insertion cannot lead a window astray."""
    cuts = [(0, 0), *_anchors(a, b), (len(a), len(b))]
    left, right = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for (x, y), (x_end, y_end) in pairwise(cuts):
        while x < x_end and y < y_end:
            found_a, found_b = _by_library(a[x : min(x + WINDOW, x_end)], b[y : min(y + WINDOW, y_end)])
            step_a = step_b = WINDOW
            if max(x_end - x, y_end - y) > WINDOW:
                found_a, found_b, step_a, step_b = _first_half(found_a, found_b, (x_end - x) - (y_end - y))
            left.append(x + found_a)
            right.append(y + found_b)
            x, y = x + step_a, y + step_b
    return np.concatenate(left), np.concatenate(right)


def _first_half(left: Positions, right: Positions, surplus: int) -> tuple[Positions, Positions, int, int]:
    """A window's later pairs are bent by its edge. Return the earlier ones, and how far to move on in each run."""
    count = max(int(np.searchsorted(left + right, WINDOW)), 1)
    if len(left) > WINDOW // 64:
        return left[:count], right[:count], int(left[count - 1]) + 1, int(right[count - 1]) + 1
    step_a, step_b = WINDOW // 2 if surplus > -WINDOW // 2 else 0, WINDOW // 2 if surplus < WINDOW // 2 else 0
    return left[:0], right[:0], step_a, step_b


def _anchors(a: Codes, b: Codes) -> list[tuple[int, int]]:
    """Positions of stretches that occur once in each run: the longest chain that rises in both."""
    shared = _unique_stretches(a).join(_unique_stretches(b), on="digest", suffix="_b").sort("position")
    spaced = shared.filter((pl.col("position") // _ANCHOR_SPACING).is_first_distinct())
    points = spaced.select("position", "position_b").rows()
    lowest_ends: list[int] = []
    lengths = []
    for _, y in points:
        lengths.append(length := bisect.bisect_left(lowest_ends, y))
        lowest_ends[length : length + 1] = [y]
    chain: list[tuple[int, int]] = []
    for point, length in zip(reversed(points), reversed(lengths), strict=True):
        if length == len(lowest_ends) - 1 - len(chain):
            chain.append(point)
    return chain[::-1]


def _unique_stretches(codes: Codes) -> pl.DataFrame:
    count = max(len(codes) - _ANCHOR_LENGTH + 1, 0)
    digests = np.zeros(count, np.uint64)
    for offset in range(_ANCHOR_LENGTH):
        digests = digests * np.uint64(0x9E3779B97F4A7C15) + codes[offset : offset + count].astype(np.uint64)
    return pl.DataFrame({"digest": digests}).with_row_index("position").filter(pl.col("digest").is_unique())
