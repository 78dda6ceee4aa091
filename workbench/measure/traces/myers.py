"""Myers' O(ND) difference algorithm, with all diagonals advanced at once in NumPy.

The libraries that we know compare by equality, which cannot express a tolerance, and need memory or time
in proportion to the product of the lengths.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.measure.traces.identity import Codes, Identity, Pairs, Positions

MAX_EDITS = 4096
MAX_COMPARISONS = 1_500_000_000
"""Runs that repeat a very short pattern match along many diagonals, which costs edits times length."""

_WIDEST_STRIDE = 4096
_CELLS_PER_STRIDE = 1 << 18


def longest_common(a: Codes, b: Codes, identity: Identity) -> Pairs | None:
    """A longest common subsequence; None if finding it would take more edits or work than the limits."""
    n, m = len(a), len(b)
    if abs(n - m) > MAX_EDITS:
        return None
    slider = _Slider(a, b, identity)
    history: list[Positions] = []
    starts = np.zeros(1, np.int64)
    for edits in range(MAX_EDITS + 1):
        # Diagonal k holds the points with x - y = k; `reach` is the furthest x on each.
        diagonals = np.arange(-edits, edits + 1, 2)
        reach = slider.slide(starts, diagonals)
        history.append(reach)
        goal, parity = divmod(n - m + edits, 2)
        if not parity and 0 <= goal <= edits and reach[goal] >= n:
            return _walk_back(history, goal)
        if slider.comparisons > MAX_COMPARISONS:
            break
        starts = np.maximum(np.append(reach, 0), np.append(0, reach + 1))
    return None


class _Slider:
    """Follows diagonals for as long as their launches match, in strides that grow."""

    def __init__(self, a: Codes, b: Codes, identity: Identity) -> None:
        padding = _WIDEST_STRIDE + 1
        self.lengths = len(a), len(b)
        self.comparisons = 0
        # The padding matches nothing. A code in a range is, less the range's start, at most its width.
        self.b, self.lowest, self.width = (
            sliding_window_view(np.append(values, np.full(padding, fill, np.int32)).view(np.uint32), _WIDEST_STRIDE)
            for values, fill in (
                (b, -1),
                (identity.lowest[a], -2),
                (identity.highest[a] - identity.lowest[a], 0),
            )
        )

    def slide(self, starts: Positions, diagonals: Positions) -> Positions:
        reach = starts.copy()
        moving = np.flatnonzero((reach < self.lengths[0]) & (reach - diagonals < self.lengths[1]))
        stride = 2
        while len(moving):
            x = reach[moving]
            differs = self.b[x - diagonals[moving], :stride] - self.lowest[x, :stride] > self.width[x, :stride]
            first = differs.argmax(axis=1)
            stops = differs[np.arange(len(moving)), first]
            reach[moving] += np.where(stops, first, stride)
            self.comparisons += differs.size
            moving = moving[~stops]
            stride = min(stride * 4, _WIDEST_STRIDE, _CELLS_PER_STRIDE // (len(moving) + 1))
        return reach


def _walk_back(history: list[Positions], index: int) -> Pairs:
    left, right = [], []
    for edits in range(len(history) - 1, -1, -1):
        end, diagonal, start = history[edits][index], 2 * index - edits, 0
        if edits:
            before = history[edits - 1]
            skipping_b = before[index] if index < edits else -1
            skipping_a = before[index - 1] + 1 if index else -1
            start = max(skipping_a, skipping_b)
            index -= 1 if skipping_a > skipping_b else 0
        left.append(np.arange(start, end))
        right.append(left[-1] - diagonal)
    return np.concatenate(left[::-1]), np.concatenate(right[::-1])
