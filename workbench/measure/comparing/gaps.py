"""How far apart two outputs are in value, kept in a form that answers for any `rtol` and `atol`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from workbench.core.arrays import to_host
from workbench.core.bits import Format
from workbench.core.leaf import Leaf
from workbench.core.tolerance import Tolerance

QUICK_ELEMENTS = 1 << 20
"""A summary takes the gaps of no more elements than these, since that is done on the host."""

_CHUNK_ELEMENTS = 1 << 16
_FEW_POINTS = 4096
_BUCKET_SHIFT = 45  # leaves a float64's exponent and seven bits of its mantissa
_BUCKETS = 1 << 63 - _BUCKET_SHIFT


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
        search = GapSearch(self)
        for a, b in pairs:
            search.add(a, b)
        return search.gaps()


class GapSearch:
    """Gathers `Gaps`. A table of the widest gap below each magnitude rules out nearly all elements at once."""

    def __init__(self, known: Gaps | None = None) -> None:
        known = known or Gaps()
        self._points = [(known.magnitudes, known.widths)]
        self._waiting, self._relative = 0, known.max_relative
        self._table: np.ndarray | None = None

    def gaps(self) -> Gaps:
        if self._waiting:
            self._points, self._waiting = [_widest(*map(np.concatenate, zip(*self._points, strict=True)))], 0
        return Gaps(*self._points[0], self._relative)

    def add(self, a: Leaf, b: Leaf) -> None:
        for start in range(a.start, a.start + a.size, _CHUNK_ELEMENTS):
            left, right = (to_host(leaf.excerpt(start, _CHUNK_ELEMENTS).bits) for leaf in (a, b))
            self.add_bits(a.format, left, right)

    def add_gaps(self, known: Gaps) -> None:
        self._relative = max(self._relative, known.max_relative)
        self._add_points(known.magnitudes, known.widths)

    def add_bits(self, fmt: Format, left: np.ndarray, right: np.ndarray) -> None:
        changed = fmt.per_element(left != right).repeat(fmt.lanes)
        if not changed.any():
            return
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
        if fmt.kind == "float" and (finite := np.isfinite(gaps) & (gaps > 0)).any():
            self._relative = max(self._relative, float((gaps[finite] / larger[finite]).max()))
        self._add_points(smaller, gaps)

    def add_finite(self, x: np.ndarray, y: np.ndarray, gaps: np.ndarray, *, is_float: bool) -> None:
        """Takes the magnitudes of each side, and overwrites `y`."""
        smaller, larger = np.minimum(x, y), np.maximum(x, y, out=y)
        if is_float:
            with np.errstate(invalid="ignore"):  # two zeros
                self._relative = float(np.fmax.reduce(np.divide(gaps, larger, out=larger), initial=self._relative))
        self._add_points(smaller, gaps)

    def _add_points(self, magnitudes: np.ndarray, gaps: np.ndarray) -> None:
        floors = 0 if self._table is None else self._table.take(magnitudes.view(np.int64) >> _BUCKET_SHIFT, mode="clip")
        if not (places := np.flatnonzero(gaps > floors)).size:
            return
        self._points.append((magnitudes[places], gaps[places]))
        self._waiting += places.size
        if self._waiting > 4 * _FEW_POINTS:
            known = self.gaps()
            first_above = -(-known.magnitudes.view(np.int64) >> _BUCKET_SHIFT)
            self._table = np.r_[0.0, known.widths].repeat(np.diff(first_above, prepend=0, append=_BUCKETS))


def widest_places(a: Leaf, b: Leaf, count: int) -> list[int]:
    """The flat indices of up to `count` differing elements: NaN mismatches, and then the widest gaps."""
    fmt, places, widths = a.format, np.zeros(0, np.int64), np.zeros(0)
    for start in range(a.start, a.start + a.size, _CHUNK_ELEMENTS):
        left, right = (to_host(leaf.excerpt(start, _CHUNK_ELEMENTS).bits) for leaf in (a, b))
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.abs(fmt.lane_values(left) - fmt.lane_values(right))
        gaps = np.where(left == right, -1, np.nan_to_num(gaps, nan=np.inf)).reshape(-1, fmt.lanes).max(axis=1)
        for _ in range(count):
            if gaps[place := gaps.argmax()] < 0:
                break
            places, widths = np.append(places, start + place), np.append(widths, gaps[place])
            gaps[place] = -1
    return places[np.argsort(-widths, kind="stable")[:count]].tolist()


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
