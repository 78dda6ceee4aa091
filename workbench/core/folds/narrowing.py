"""Finds float64 outputs that hold the values of a narrower type, as `loss.item()` returns them."""

from __future__ import annotations

import numpy as np

from workbench.core.arrays import on_device_of, to_host
from workbench.core.bits import FORMATS, ULP_BUCKETS, Format, ulp_histogram
from workbench.core.folds.statistics import NarrowSpread
from workbench.core.leaf import Leaf

_CHUNK_ELEMENTS = 1 << 18
_SAMPLE_ELEMENTS = 1 << 12
_FLOAT64 = FORMATS["float64"]
# A type is named only if some value needs this many significant bits. Narrowest first.
_LEAST_BITS = {"bfloat16": 7, "float16": 10, "float32": 12}


def narrow_format(values: np.ndarray) -> Format | None:
    """The narrowest type that holds all these float64 values; None if none does, or if they are merely round."""
    telling = values[np.isfinite(values) & ~_is_round(values)].view(np.uint64)
    used = int(np.bitwise_or.reduce(telling)) | 1 << _FLOAT64.mantissa_bits
    significant_bits = _FLOAT64.mantissa_bits + 2 - (used & -used).bit_length()
    for name, least in _LEAST_BITS.items():
        fmt = FORMATS[name]
        if least <= significant_bits <= fmt.mantissa_bits + 1 and _narrowed(values, fmt) is not None:
            return fmt
    return None


def narrow_spread(first: Leaf, low: Leaf, high: Leaf, flips: np.ndarray) -> NarrowSpread | None:
    """The first run and the extremes are checked by value. For the runs between, no spare bit may have flipped."""
    if first.dtype != "float64" or flips[: _spare_bits(FORMATS["float32"])].any():
        return None
    step = first.size // _SAMPLE_ELEMENTS + 1  # spares a large output of counts the way to the host
    fmt = narrow_format(np.concatenate([_values(leaf, slice(None, None, step)) for leaf in (first, low, high)]))
    if fmt is None:
        return None
    return _spread_in(fmt, first, low, high, flips) or _spread_in(FORMATS["float32"], first, low, high, flips)


def _spread_in(fmt: Format, first: Leaf, low: Leaf, high: Leaf, flips: np.ndarray) -> NarrowSpread | None:
    if flips[: _spare_bits(fmt)].any():
        return None
    max_ulp, histogram = 0, np.zeros(ULP_BUCKETS, np.int64)
    for start in range(0, first.size, _CHUNK_ELEMENTS):
        chunk = slice(start, start + _CHUNK_ELEMENTS)
        firsts, lows, highs = (_narrowed(_values(leaf, chunk), fmt) for leaf in (first, low, high))
        if firsts is None or lows is None or highs is None:
            return None
        ulps = fmt.distance(lows, highs)[lows != highs]
        max_ulp, histogram = max(max_ulp, int(ulps.max(initial=0))), histogram + ulp_histogram(ulps)
    return NarrowSpread(fmt.name, max_ulp, histogram)


def _spare_bits(fmt: Format) -> int:
    return _FLOAT64.mantissa_bits - fmt.mantissa_bits


def _values(leaf: Leaf, part: slice) -> np.ndarray:
    with on_device_of(leaf.bits):
        return to_host(leaf.bits[part]).view(np.float64)


def _narrowed(values: np.ndarray, fmt: Format) -> np.ndarray | None:
    """The values' bits in that type, if it holds them all."""
    with np.errstate(all="ignore"):
        bits = values.astype(fmt.dtype).view(fmt.unsigned)
    return bits if np.array_equal(fmt.lane_values(bits), values, equal_nan=True) else None


def _is_round(values: np.ndarray) -> np.ndarray:
    """Eighths, counts and whole thousands fit a narrow type whatever computed them."""
    sizes = np.abs(values)
    with np.errstate(invalid="ignore"):
        return sizes % np.select([sizes < 2**20, sizes <= 2**24], [1 / 8, 1], 1000) == 0
