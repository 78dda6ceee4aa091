"""Folds runs of one host array into its statistics: the CPU reference for kernels/fold.cu and kernels/spread.cu."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from workbench.core.arrays import to_host
from workbench.core.bits import ULP_BUCKETS, bit_counts, ulp_histogram
from workbench.core.digest import array_digest
from workbench.core.folds.statistics import EXPONENTS, FoldTotals, RunSummary, Spread, bin_size
from workbench.core.leaf import Leaf

_CHUNK_ELEMENTS = 1 << 15  # temporaries stay in the cache
_FEW_LANES = 1 << 11  # below this, the number of NumPy calls matters more than their work


class HostFold:
    def __init__(self, leaf: Leaf) -> None:
        self.first = leaf.copy()
        self.digest = array_digest(self.first.bits)
        self.flips = np.zeros(leaf.format.width, np.int64)
        self.ulp_histogram = np.zeros(ULP_BUCKETS, np.int64)
        self._format = leaf.format
        # Until a run differs, the first run is both extremes.
        self._low = self._high = self.first.bits
        self._met_nan = np.zeros(0, bool)
        self._first_has_nan = False
        self._latest = RunSummary(self.digest)

    @property
    def varied(self) -> bool:
        return self._low is not self.first.bits

    def begin(self, leaf: Leaf) -> None:
        self._latest = self._fold(leaf)

    def finish(self) -> RunSummary:
        return self._latest

    def extremes(self) -> tuple[Leaf, Leaf]:
        low, high = (dataclasses.replace(self.first, bits=bits) for bits in (self._low, self._high))
        return low, high

    def totals(self, *, with_extremes: bool) -> FoldTotals:
        extremes = self._low, self._high, self._met_nan
        return FoldTotals(self.flips, self.ulp_histogram, extremes if with_extremes else None)

    def merge(self, totals: FoldTotals) -> None:
        """Take in runs that were folded elsewhere, against the same first run."""
        self.flips += totals.flips
        self.ulp_histogram += totals.ulp_histogram
        if totals.extremes is None:
            return
        self._own_extremes()
        fmt, (low, high, met_nan) = self._format, totals.extremes
        self._met_nan |= met_nan
        for _, lanes in self._chunks():
            for ours, theirs, beyond in ((self._low, low, np.less), (self._high, high, np.greater)):
                old, new = ours[lanes], theirs[lanes]
                wider = beyond(fmt.order_keys(new), fmt.order_keys(old)) | fmt.is_nan(old)
                old ^= (old ^ new) * (wider & ~fmt.is_nan(new))

    def spread(self) -> Spread:
        fmt, spread = self._format, Spread.none(self.first.size)
        if not self.varied:
            return spread
        if fmt.kind == "text":
            spread.bin_changed[0] = 1
            return spread
        max_absolute = scale = 0.0
        for start, lanes in self._chunks():
            sizes = np.abs(fmt.lane_values(self.first.bits[lanes]))
            scale = max(scale, float(sizes.max(initial=0, where=np.isfinite(sizes))))
            max_absolute = max(max_absolute, self._add_ranges(spread, start, lanes))
        nan_elements = int(np.count_nonzero(self._met_nan))
        return dataclasses.replace(spread, nan_elements=nan_elements, max_absolute=max_absolute, scale=scale)

    def _fold(self, leaf: Leaf) -> RunSummary:
        bits, fmt = to_host(leaf.bits), self._format
        if bits.size <= _FEW_LANES and bits.tobytes() == self.first.bits.tobytes():
            return RunSummary(self.digest)
        differing = nan_mismatches = max_ulp = 0
        first_index = None
        for start, lanes in self._chunks():
            changed = fmt.per_element(bits[lanes] != self.first.bits[lanes])
            count = int(np.count_nonzero(changed))
            if not count:
                continue
            differing += count
            if first_index is None:
                first_index = start + int(changed.argmax())
            if fmt.kind != "text":
                sparse = count < changed.size // 4
                picked = lanes.start + np.flatnonzero(changed.repeat(fmt.lanes)) if sparse else lanes
                nans, ulp = self._fold_lanes(bits, picked, 0 if sparse else changed.size - count)
                nan_mismatches, max_ulp = nan_mismatches + nans, max(max_ulp, ulp)
        if not differing:
            return RunSummary(self.digest)
        self._own_extremes()
        return RunSummary(array_digest(bits), differing, nan_mismatches, max_ulp, first_index)

    def _chunks(self) -> Iterator[tuple[int, slice]]:
        """Each chunk's first element and its lanes."""
        lanes, size = self._format.lanes, self.first.size
        for start in range(0, size, _CHUNK_ELEMENTS):
            yield start, slice(start * lanes, min(start + _CHUNK_ELEMENTS, size) * lanes)

    def _own_extremes(self) -> None:
        if not self.varied:
            self._low, self._high = self.first.bits.copy(), self.first.bits.copy()
            self._met_nan = np.zeros(self.first.size, bool)
            self._first_has_nan = bool(self._format.is_nan(self.first.bits).any())

    def _fold_lanes(self, bits: np.ndarray, picked: slice | np.ndarray, unchanged: int) -> tuple[int, int]:
        """Fold whole elements, of which `unchanged` equal the first run. Returns NaN mismatches and max ULP."""
        self._own_extremes()
        fmt, now, first = self._format, bits[picked], self.first.bits[picked]
        self.flips += bit_counts(now ^ first)
        keys, low, high = fmt.order_keys(now), self._low[picked], self._high[picked]
        ulps = fmt.per_element(fmt.key_distance(keys, fmt.order_keys(first)))
        lower, higher = keys < fmt.order_keys(low), keys > fmt.order_keys(high)
        nan_mismatches = 0
        if fmt.is_nan(now).any() or self._first_has_nan:
            number, empty = ~fmt.is_nan(now), fmt.is_nan(low)
            lower, higher = number & (lower | empty), number & (higher | empty)
            mismatch = fmt.per_element(fmt.nan_mismatch(now, first))
            positions = np.r_[picked][:: fmt.lanes] // fmt.lanes
            self._met_nan[positions[mismatch]] = True
            nan_mismatches, ulps = int(np.count_nonzero(mismatch)), ulps[~mismatch]
        for extreme, old, beyond in ((self._low, low, lower), (self._high, high, higher)):
            if beyond.any():
                extreme[picked] = old ^ ((old ^ now) * beyond)  # np.where branches, and is slower
        self.ulp_histogram += ulp_histogram(ulps)
        self.ulp_histogram[0] -= unchanged
        return nan_mismatches, int(ulps.max(initial=0))

    def _add_ranges(self, spread: Spread, start: int, lanes: slice) -> float:
        """Count one chunk into the arrays of `spread`; returns its widest absolute range."""
        fmt, low, high = self._format, self._low[lanes], self._high[lanes]
        widened = fmt.per_element(low != high)
        changed = widened | self._met_nan[start : start + widened.size]
        if not changed.any():
            return 0.0
        steps = fmt.key_distance(fmt.order_keys(low), fmt.order_keys(high))
        if fmt.kind == "float":
            with np.errstate(invalid="ignore", over="ignore"):
                ranges = np.fmax(fmt.lane_values(high) - fmt.lane_values(low), 0)
        else:
            ranges = steps.astype(np.float64)
        ulps, absolute = fmt.per_element(steps), fmt.per_element(ranges)
        size = bin_size(self.first.size)
        bins = np.arange(start // size, (start + widened.size - 1) // size + 1)
        edges = np.maximum(bins * size - start, 0)
        spread.bin_changed[bins] += np.add.reduceat(changed, edges, dtype=np.int64)
        spread.bin_max_ulp[bins] = np.maximum(spread.bin_max_ulp[bins], np.maximum.reduceat(ulps, edges))
        spread.ulp_histogram[:] += ulp_histogram(ulps[widened])
        exponents = absolute[absolute > 0].view(np.int64) >> 52
        spread.absolute_histogram[:] += np.bincount(exponents, minlength=EXPONENTS)
        return abs(float(absolute.max()))
