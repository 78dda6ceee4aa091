"""How far apart two outputs are in value, kept in a form that answers for any `rtol` and `atol`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from workbench.core.arrays import to_host
from workbench.core.leaf import Leaf
from workbench.core.tolerance import Tolerance

QUICK_ELEMENTS = 1 << 20
"""A summary takes the gaps of no more elements than these, since that is done on the host."""

_CHUNK_ELEMENTS = 1 << 16
_FEW_POINTS = 4096


@dataclass(frozen=True, eq=False)
class Gaps:
    """Only the elements whose gap is wider than that of every element of smaller magnitude can break a tolerance."""

    magnitudes: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Of the smaller of an element's two values, ascending."""
    widths: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Its absolute gap, ascending too. Infinite for a NaN mismatch and for text."""
    max_relative: float = 0.0
    """The widest finite gap of floats, relative to the larger of the two values."""

    def within(self, tolerance: Tolerance) -> bool:
        return tolerance.allows(self.magnitudes, self.widths)

    def plus(self, pairs: Iterable[tuple[Leaf, Leaf]]) -> Gaps:
        magnitudes, widths, relative = self.magnitudes, self.widths, self.max_relative
        for a, b in pairs:
            for smaller, larger, gaps in _differences(a, b):
                if a.format.kind == "float" and (finite := np.isfinite(gaps) & (gaps > 0)).any():
                    relative = max(relative, float((gaps[finite] / larger[finite]).max()))
                is_new = gaps > np.r_[0.0, widths][np.searchsorted(magnitudes, smaller, "right")]
                if is_new.any():
                    magnitudes, widths = _widest(np.r_[magnitudes, smaller[is_new]], np.r_[widths, gaps[is_new]])
        return Gaps(magnitudes, widths, relative)


def _differences(a: Leaf, b: Leaf) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Of the elements that differ, a chunk at a time: the smaller and the larger magnitude, and the gap."""
    fmt = a.format
    for start in range(a.start, a.start + a.size, _CHUNK_ELEMENTS):
        left, right = (to_host(leaf.excerpt(start, _CHUNK_ELEMENTS).bits) for leaf in (a, b))
        changed = fmt.per_element(left != right).repeat(fmt.lanes)
        if not changed.any():
            continue
        left, right = left[changed], right[changed]
        x, y = fmt.lane_values(left), fmt.lane_values(right)
        with np.errstate(invalid="ignore", over="ignore"):
            if fmt.kind == "float":
                gaps = np.where(left == right, 0, np.nan_to_num(np.abs(x - y), nan=np.inf, posinf=np.inf))
            else:  # float64 cannot tell long integers apart
                gaps = fmt.distance(left, right) * (np.inf if fmt.kind == "text" else 1.0)
            x, y = (np.nan_to_num(np.abs(values), nan=0, posinf=0) for values in (x, y))
            lanes = np.minimum(x, y), np.maximum(x, y), gaps
            smaller, larger, gaps = (each if fmt.lanes == 1 else np.hypot(each[::2], each[1::2]) for each in lanes)
        yield smaller, larger, gaps


def _widest(magnitudes: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(magnitudes)
    x, y = magnitudes[order], gaps[order]
    keep = y > np.r_[0.0, np.maximum.accumulate(y)[:-1]]
    x, y = x[keep], y[keep]
    if np.isinf(y[-1]):  # no tolerance allows it
        return x[-1:], y[-1:]
    # Where gaps grow with the values, many remain. A tolerance is a line, so a point under a chord cannot decide.
    while x.size > _FEW_POINTS:
        with np.errstate(all="ignore"):
            under = y[1:-1] <= y[:-2] + (y[2:] - y[:-2]) * ((x[1:-1] - x[:-2]) / (x[2:] - x[:-2]))
        if under.mean() < 0.01:
            break
        x, y = (each[np.r_[True, ~under, True]] for each in (x, y))
    return x, y
