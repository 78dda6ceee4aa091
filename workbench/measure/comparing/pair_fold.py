"""The statistics of two host arrays in one pass. `HostFold` gives the same, but keeps extremes for further runs."""

from __future__ import annotations

import dataclasses
import functools
import itertools

import numpy as np

from workbench.core.bits import bit_counts, ulp_histogram
from workbench.core.folds.narrowing import narrow_spread
from workbench.core.folds.statistics import EXPONENTS, LeafStatistics, Spread, bin_size
from workbench.core.leaf import Leaf
from workbench.measure.comparing.gaps import GapSearch

_CHUNK_ELEMENTS = 240 << 7  # temporaries stay in the cache, and `bit_counts` pads nothing
_no_spread = functools.lru_cache(Spread.none)  # equal arrays share one, since each takes 17 kB


class PairFold:
    """For real numbers and integers."""

    def __init__(self, a: Leaf, b: Leaf, gaps: GapSearch) -> None:
        self.first_index: int | None = None
        self._widest_start = 0
        self._a, self._b, self._gaps, self._format = a, b, gaps, a.format
        self._flips = np.zeros(a.format.width, np.int64)
        self._spread = _no_spread(a.size)
        self._nan_elements, self._max_absolute = 0, 0.0
        with np.errstate(invalid="ignore", over="ignore"):
            for start in range(0, a.size, _CHUNK_ELEMENTS):
                self._fold(start, a.bits[start : start + _CHUNK_ELEMENTS], b.bits[start : start + _CHUNK_ELEMENTS])

    def statistics(self) -> LeafStatistics:
        a, b, spread = self._a, self._b, self._spread
        if self.first_index is not None:
            spread = dataclasses.replace(
                spread, nan_elements=self._nan_elements, max_absolute=self._max_absolute, scale=self._scale()
            )
        narrow = narrow_spread(a, *self._without_nan_mismatches(a, b), self._flips) if spread.max_ulp else None
        return LeafStatistics(*a.layout, self._flips, spread.ulp_histogram, spread, narrow=narrow)

    def widest_chunk(self) -> tuple[Leaf, Leaf]:
        """The stretch of each array that holds the first NaN mismatch, or else the widest gap."""
        return self._a.excerpt(self._widest_start, _CHUNK_ELEMENTS), self._b.excerpt(
            self._widest_start, _CHUNK_ELEMENTS
        )

    def _fold(self, start: int, a: np.ndarray, b: np.ndarray) -> None:
        changed = a != b
        if not (count := int(np.count_nonzero(changed))):
            return
        if self.first_index is None:
            self.first_index, self._spread = start + int(changed.argmax()), Spread.none(self._a.size)
            self._widest_start = start
        size = bin_size(self._a.size)
        first_bin = start // size
        edges = np.maximum(np.arange(first_bin * size - start, a.size, size), 0)
        if count < a.size // 2:
            places = np.flatnonzero(changed)
            a, b, edges = a[places], b[places], np.searchsorted(places, edges)
            counts = np.diff(edges, append=count)
        else:
            stretches = itertools.pairwise([*edges.tolist(), a.size])
            counts = np.array([np.count_nonzero(changed[low:high]) for low, high in stretches])
        self._flips += bit_counts(a ^ b)
        had_nans, widest = self._nan_elements > 0, self._max_absolute
        ulps = self._fold_distances(a, b, unchanged=a.size - count)
        if not had_nans and (self._nan_elements or self._max_absolute > widest):
            self._widest_start = start
        filled = np.flatnonzero(counts)
        bins, spread = first_bin + filled, self._spread
        spread.bin_changed[bins] += counts[filled]
        spread.bin_max_ulp[bins] = np.maximum(spread.bin_max_ulp[bins], np.maximum.reduceat(ulps, edges[filled]))

    def _fold_distances(self, a: np.ndarray, b: np.ndarray, unchanged: int) -> np.ndarray:
        """Returns them in ULPs, with 0 for a NaN mismatch."""
        fmt, spread = self._format, self._spread
        ulps = fmt.key_distance(fmt.order_keys(a), fmt.order_keys(b))
        x, y = fmt.lane_values(a), fmt.lane_values(b)
        gaps = np.abs(x - y) if fmt.kind == "float" else ulps.astype(np.float64)
        widest, nans = float(gaps.max()), 0
        if np.isfinite(widest):
            self._gaps.add_finite(np.abs(x, out=x), np.abs(y, out=y), gaps, is_float=fmt.kind == "float")
        else:
            self._gaps.add_bits(fmt, a, b)
            mismatch = fmt.nan_mismatch(a, b)
            ulps[mismatch], gaps = 0, np.fmax(gaps, 0)
            widest, nans = float(gaps.max()), int(np.count_nonzero(mismatch))
        self._nan_elements += nans
        self._max_absolute = max(self._max_absolute, widest)
        spread.ulp_histogram[:] += ulp_histogram(ulps)
        spread.ulp_histogram[0] -= unchanged + nans
        spread.absolute_histogram[:] += np.bincount(gaps.view(np.int64) >> 52, minlength=EXPONENTS)
        spread.absolute_histogram[0] -= np.count_nonzero(gaps == 0)
        return ulps

    def _scale(self) -> float:
        """The largest finite magnitude in the first array."""
        fmt, scale = self._format, 0.0
        for start in range(0, self._a.size, _CHUNK_ELEMENTS):
            bits = self._a.bits[start : start + _CHUNK_ELEMENTS]
            if fmt.is_signed_float and fmt.encoding == "ieee":  # its magnitudes sort as their bits do
                largest = (bits & ~fmt.sign).max(keepdims=True)
                bits = largest if largest < fmt.infinity else bits
            sizes = np.abs(fmt.lane_values(bits))
            scale = max(scale, float(sizes.max(initial=0, where=np.isfinite(sizes))))
        return scale

    def _without_nan_mismatches(self, a: Leaf, b: Leaf) -> tuple[Leaf, Leaf]:
        if not self._nan_elements or a.dtype != "float64":
            return a, b
        left = np.where(self._format.is_nan(a.bits), b.bits, a.bits)
        right = np.where(self._format.is_nan(b.bits), left, b.bits)
        return dataclasses.replace(a, bits=left), dataclasses.replace(b, bits=right)
