"""Exact sums on the host: the CPU reference for kernels/ops/exact.cuh.

A float is ±magnitude × 2^position, with positions counted from its type's smallest subnormal. Cut into integer
digits, floats add without rounding, in any order.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.bits import Format, format_of
from workbench.ops.operands import with_agreed_nan

SCRATCH_BYTES = 256 << 20
"""Limbs beyond this, or beyond four times the output, are worked through in several passes."""

_CHUNK = 1 << 15
_PLUS_INFINITY, _MINUS_INFINITY, _NAN = 1, 2, 3


class Digits(NamedTuple):
    """Limb k of a bin counts units of 2^(lowest + k × bits)."""

    limbs: int
    bits: int
    lowest: int

    @classmethod
    def covering(cls, lowest: int, highest: int, fmt: Format, addends: int) -> Digits:
        """Digits for addends at these positions, narrow enough that no limb can overflow."""
        bits = min(62 - (addends - 1).bit_length(), 52)
        top = highest + fmt.mantissa_bits + 1
        limbs = -(-(top - lowest) // bits)
        return cls(limbs, bits, top - limbs * bits)

    def passes(self, bins: int, fmt: Format) -> Iterator[tuple[int, int]]:
        """The first bin and the number of bins of each pass."""
        step = max(max(SCRATCH_BYTES, 4 * bins * fmt.dtype.itemsize) // (8 * self.limbs), 1)
        for first in range(0, bins, step):
            yield first, min(step, bins - first)


def exact_bins(index: np.ndarray | None, values: np.ndarray, bins: int) -> np.ndarray:
    """Each bin's exact sum, rounded once. Without `index`, everything goes into bin 0."""
    fmt = format_of(values.dtype)
    bits = values.view(fmt.unsigned)
    digits = Digits.covering(*_position_range(bits, fmt), fmt, values.size)
    output = np.empty(bins, fmt.unsigned)
    for first, count in digits.passes(bins, fmt):
        limbs, specials = np.zeros((digits.limbs, count), np.int64), np.zeros(count, np.uint8)
        for start in range(0, bits.size, _CHUNK):
            chunk = bits[start : start + _CHUNK]
            where = np.zeros(chunk.size, np.int64) if index is None else index[start : start + _CHUNK] - first
            if count < bins:
                inside = (where >= 0) & (where < count)
                chunk, where = chunk[inside], where[inside]
            _add_digits(limbs, specials, where, chunk, fmt, digits)
        for start in range(0, count, _CHUNK):
            part = slice(start, min(start + _CHUNK, count))
            output[first:][part] = _rounded(limbs[:, part], specials[part], fmt, digits)
    return with_agreed_nan(output.view(fmt.dtype))


def _position(absolute: np.ndarray, fmt: Format) -> np.ndarray:
    return np.maximum(absolute >> fmt.mantissa_bits, 1) - 1


def _position_range(bits: np.ndarray, fmt: Format) -> tuple[int, int]:
    smallest, largest = fmt.infinity, fmt.unsigned.type(0)
    for start in range(0, bits.size, _CHUNK):
        absolute = bits[start : start + _CHUNK] & ~fmt.sign
        smallest = absolute.min(initial=smallest, where=absolute > 0)
        largest = absolute.max(initial=largest, where=absolute < fmt.infinity)
    lowest, highest = _position(np.array([min(smallest, largest), largest]), fmt).tolist()
    return lowest, highest


def _add_digits(
    limbs: np.ndarray, specials: np.ndarray, where: np.ndarray, bits: np.ndarray, fmt: Format, digits: Digits
) -> None:
    absolute, negative = (bits & ~fmt.sign).astype(np.int64), bits >= fmt.sign
    if (special := absolute >= fmt.infinity).any():
        flags = np.where(absolute > fmt.infinity, _NAN, np.where(negative, _MINUS_INFINITY, _PLUS_INFINITY))
        np.bitwise_or.at(specials, where[special], flags[special].astype(np.uint8))
        absolute[special] = 0
    position = _position(absolute, fmt)
    rest, sign = absolute - (position << fmt.mantissa_bits), 1 - 2 * negative.astype(np.int64)
    position = np.maximum(position - digits.lowest, 0)  # only a zero can lie lower
    limb = position // digits.bits
    shift, slot = position - limb * digits.bits, limb * limbs.shape[1] + where
    while rest.any():
        room = digits.bits - shift
        np.add.at(limbs.reshape(-1), np.minimum(slot, limbs.size - 1), sign * ((rest & (1 << room) - 1) << shift))
        rest, shift, slot = rest >> room, np.int64(0), slot + limbs.shape[1]


def _rounded(limbs: np.ndarray, specials: np.ndarray, fmt: Format, digits: Digits) -> np.ndarray:
    carry = np.zeros(specials.size, np.int64)
    for limb in limbs:
        carry = (limb + carry) >> digits.bits
    negative = (carry < 0) | (specials == _MINUS_INFINITY)
    leading, top = _leading_bits(np.where(carry < 0, -limbs, limbs), digits)

    kept = (np.clip(top, 0, fmt.mantissa_bits) + 1).astype(np.uint64)
    mantissa, dropped = leading >> (64 - kept), leading << kept
    mantissa += (dropped | mantissa & 1) > 1 << 63
    exponent = np.maximum(top - fmt.mantissa_bits, 0).astype(np.uint64)
    bits = np.minimum((exponent << fmt.mantissa_bits) + mantissa, fmt.infinity).astype(fmt.unsigned)
    bits[specials != 0] = fmt.infinity
    bits[specials == _NAN] += 1
    bits[negative & (specials != _PLUS_INFINITY)] |= fmt.sign
    return bits


def _leading_bits(limbs: np.ndarray, digits: Digits) -> tuple[np.ndarray, np.ndarray]:
    """The leading 64 bits of each sum, the last of which is set if any below is, and the position of the first."""
    leading, top = np.zeros(limbs.shape[1], np.uint64), np.full(limbs.shape[1], -(1 << 20))
    carry = np.zeros(limbs.shape[1], np.int64)
    for k in range(digits.limbs + 1):
        if k < digits.limbs:
            carry = carry + limbs[k]
            digit, carry = (carry & (1 << digits.bits) - 1).astype(np.uint64), carry >> digits.bits
        else:
            digit = carry.astype(np.uint64)
        length = np.frexp((digit & ~(digit >> 1)).astype(np.float64))[1]
        new_top = np.where(digit != 0, digits.lowest + k * digits.bits + length - 1, top)
        shift = np.minimum(new_top - top, 64).astype(np.uint64)
        below = leading >> shift
        leading = digit << (64 - length).astype(np.uint64) | below | (below << shift != leading)
        top = new_top
    return leading, top
