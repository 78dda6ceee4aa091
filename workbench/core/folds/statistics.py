"""The summaries that folding runs produces, the same on host and device."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.core.bits import FORMATS, ULP_BUCKETS, Format

POSITION_BINS = 256
EXPONENTS = 2048

_CANCELLATION_RATIO = 64


class RunSummary(NamedTuple):
    """One leaf of one run, against the first run."""

    digest: int
    differing: int = 0
    nan_mismatches: int = 0
    max_ulp: int = 0
    first_index: int | None = None


class FoldTotals(NamedTuple):
    """What some runs did to one leaf, on the host. Totals against one first run merge exactly."""

    flips: np.ndarray
    ulp_histogram: np.ndarray
    extremes: tuple[np.ndarray, np.ndarray, np.ndarray] | None
    """The lowest and highest bits of each lane, and whether each element met a NaN mismatch."""


@dataclass(frozen=True, eq=False)
class Spread:
    """Each element's range over all runs (maximum - minimum, NaNs left out), summarised."""

    nan_elements: int
    """Elements with a NaN mismatch in some run."""
    max_absolute: float
    scale: float
    """The largest finite magnitude in the first run; 0 where nothing changed."""
    ulp_histogram: np.ndarray
    """Elements by range in ULPs: bucket 0 is 0 (the two zeros), bucket k is 2^(k-1) to 2^k - 1."""
    absolute_histogram: np.ndarray
    """Elements by absolute range: bucket k is from 2^(k-1023) up to twice that; the last is infinity."""
    bin_changed: np.ndarray
    """Changed elements in each stretch of `bin_size(elements)` flat positions."""
    bin_max_ulp: np.ndarray

    @classmethod
    def none(cls, elements: int) -> Spread:
        bins = bin_count(elements)
        histograms = np.zeros(ULP_BUCKETS, np.int64), np.zeros(EXPONENTS, np.int64)
        return cls(0, 0.0, 0.0, *histograms, np.zeros(bins, np.int64), np.zeros(bins, np.uint64))

    @property
    def changed(self) -> int:
        return int(self.bin_changed.sum())

    @property
    def max_ulp(self) -> int:
        return int(self.bin_max_ulp.max(initial=0))


@dataclass(frozen=True, eq=False)
class NarrowSpread:
    """The ranges of a float64 leaf, in ULPs of a narrower type that holds every value seen."""

    dtype: str
    max_ulp: int
    ulp_histogram: np.ndarray


@dataclass(frozen=True, eq=False)
class LeafStatistics:
    """What all runs together did to one array, scalar or string of the output."""

    path: str
    dtype: str
    shape: tuple[int, ...]
    flips: np.ndarray
    """How often each bit differed from the first run, over all runs and elements; bit 0 first."""
    ulp_histogram: np.ndarray
    """Differences from the first run, over all runs and elements, in the buckets of `Spread.ulp_histogram`."""
    spread: Spread
    reshaped: bool = False
    """Whether some run gave it another shape or dtype, or left it out. Such runs are not in these figures."""
    narrow: NarrowSpread | None = None

    @property
    def name(self) -> str:
        return f"output{self.path}"

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bin_size(self) -> int:
        return bin_size(self.size)

    @property
    def ulps_at_scale(self) -> float:
        """The widest absolute range, in ULPs of the output's largest value."""
        fmt, spread = self.format, self.spread
        if fmt.kind != "float" or not spread.scale:
            return float(spread.max_ulp)
        exponent = max(math.frexp(spread.scale)[1] - 1, fmt.least_exponent)
        return spread.max_absolute / math.ldexp(1, exponent - fmt.mantissa_bits)

    @property
    def near_zero(self) -> bool:
        """Whether the widest ULP range comes from values near zero, as cancellation leaves them."""
        small_at_scale = self.ulps_at_scale < 2 ** (self.format.mantissa_bits / 2)
        return small_at_scale and self.spread.max_ulp > _CANCELLATION_RATIO * max(self.ulps_at_scale, 1)


def bin_size(elements: int) -> int:
    return max(-(-elements // POSITION_BINS), 1)


def bin_count(elements: int) -> int:
    return -(-elements // bin_size(elements))
