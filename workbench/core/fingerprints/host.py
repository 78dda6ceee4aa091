"""Fingerprints on the CPU: the reference for kernels/fingerprint.cu. Users keep fingerprints, so this never changes."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator

import numpy as np

from workbench.core.bits import Format
from workbench.core.digest import array_digest
from workbench.core.fingerprints.fingerprint import BUCKETS, FINGERPRINT, WITH_SKETCH, Memory, Slot, in_lanes, of_digest

_BLOCK = 1 << 15  # lanes; their float64 values stay in the cache
_GROUP, _CHUNK = 8, 256


def fingerprint(memory: Memory) -> Slot:
    fmt, digest, sums = memory.format, 0, np.zeros(1, FINGERPRINT)
    is_sketched = fmt.name in WITH_SKETCH
    for number, bits in enumerate(_blocks(memory)):
        digest += array_digest(bits, first_word=number * _BLOCK * bits.itemsize // 8)
        if is_sketched:
            _add(sums[0], _values(bits, fmt), number)
    if not is_sketched:
        return of_digest(digest % 2**64)
    sums["digest"], sums["is_done"] = digest % 2**64, 1
    return sums.tobytes(), 0


def _add(sums: np.void, values: np.ndarray, block: int) -> None:
    with np.errstate(all="ignore"):
        squares = np.einsum("i,i", values, values)  # `dot` would start the threads of the program's BLAS
        if not np.isfinite(squares):
            is_finite = np.isfinite(values)
            sums["non_finite"] += values.size - np.count_nonzero(is_finite)
            values[~is_finite] = 0
            squares = np.einsum("i,i", values, values)
        signs, buckets = _pattern(block)
        values *= signs[: values.size]
        sums["squares"] += squares
        sums["sketch"] += np.bincount(buckets[: values.size], values, BUCKETS)


def _values(bits: np.ndarray, fmt: Format) -> np.ndarray:
    if fmt.name == "bfloat16":  # the program's Python may not have ml_dtypes
        with np.errstate(invalid="ignore"):
            return (bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    return fmt.lane_values(bits)


@functools.lru_cache(maxsize=256)
def _pattern(block: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each lane's sign and bucket. Neighbours fall into different buckets, and so, mostly, does a column."""
    groups = np.arange(block * _BLOCK // _GROUP, (block + 1) * _BLOCK // _GROUP).astype(np.uint32)
    chunks = np.arange(block * _BLOCK // _CHUNK, (block + 1) * _BLOCK // _CHUNK).astype(np.uint32)
    is_negative = np.unpackbits((_hash(groups) >> 24).astype(np.uint8)).view(np.int8)
    within = np.arange(_CHUNK, dtype=np.uint8)
    buckets = (_hash(~chunks) >> 27).astype(np.uint8)[:, None] ^ (within % BUCKETS ^ within // BUCKETS)
    return 1 - 2 * is_negative, buckets.ravel()


def _hash(x: np.ndarray) -> np.ndarray:
    x = x * np.uint32(0x9E3779B1)
    x = (x ^ x >> 15) * np.uint32(0x85EBCA6B)
    return (x ^ x >> 13) * np.uint32(0xC2B2AE35)


def _blocks(memory: Memory) -> Iterator[np.ndarray]:
    """Give the lanes in C order, without a copy of the whole."""
    if not memory.size:
        return
    unsigned, axes = memory.format.unsigned, in_lanes(memory.axes or [(memory.size, 1)], memory.format.lanes)
    width = unsigned.itemsize
    below = width * sum((size - 1) * -stride for size, stride in axes if stride < 0)
    above = width * sum((size - 1) * stride for size, stride in axes if stride > 0) + width
    span = _Bytes.from_address(memory.address - below)
    sizes, strides = [size for size, _ in axes], [stride * width for _, stride in axes]
    lanes = np.ndarray(sizes, unsigned, memoryview(span)[: below + above], below, strides)
    flat = lanes if strides == [width] else lanes.flat
    for start in range(0, lanes.size, _BLOCK):
        yield flat[start : start + _BLOCK]


_Bytes = ctypes.c_ubyte * 2**47  # one type for any length, since ctypes keeps each that it makes
