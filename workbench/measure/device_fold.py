"""Folds runs of one device array into its statistics. Only summaries leave the GPU."""

from __future__ import annotations

import dataclasses
from typing import Any

import cupy
import numpy as np

from workbench.core import nvrtc
from workbench.core.arrays import Array, on_device, to_host
from workbench.core.bits import ULP_BUCKETS, Format
from workbench.core.devices import wait_for_gpu
from workbench.core.launching import launch_words
from workbench.core.leaf import Leaf
from workbench.measure.statistics import EXPONENTS, POSITION_BINS, FoldTotals, RunSummary, Spread, bin_count, bin_size

# These mirror kernels/fold.cu.
_BLOCK = 256
_VECTOR_BYTES = 16
_TILE_BYTES = _BLOCK * _VECTOR_BYTES * 2
_SCALARS = 5
_SUMMARY_WORDS = _SCALARS + 64 + ULP_BUCKETS

_WORD_MASK = (1 << 64) - 1

_current_device = cupy.cuda.runtime.getDevice


def lane_kernel(name: str, fmt: Format) -> Any:
    """One of the kernels that are built on kernels/lanes.cuh."""
    return nvrtc.kernel(
        f"{name}.cu",
        name,
        WIDTH=fmt.width,
        MANTISSA=fmt.mantissa_bits,
        BIAS=fmt.bias,
        SIGNED=int(fmt.kind == "signed"),
        LANES=fmt.lanes,
        ENCODING=fmt.encoding.upper(),
    )


def beside(bits: Array, other: Array) -> Array:
    """`bits` on the GPU that holds `other`, which must be the current one."""
    if on_device(bits) and bits.data.device_id == other.data.device_id:
        return bits
    return cupy.asarray(to_host(bits))


class DeviceFold:
    def __init__(self, leaf: Leaf) -> None:
        bits: Array = leaf.bits
        self._device = bits.device
        self._begun: Array = None
        self._counts = np.zeros(_SUMMARY_WORDS - _SCALARS, np.uint64)
        self._extremes: tuple[Any, Any, Any] | None = None
        with self._device:
            self._kernel = lane_kernel("fold", leaf.format)
            self._grid = min(-(-bits.nbytes // _TILE_BYTES), nvrtc.resident_blocks(self._kernel, _BLOCK))
            self._padded_first = cupy.empty(-(-bits.nbytes // _VECTOR_BYTES) * _VECTOR_BYTES, np.uint8)
            self._padded_first[-_VECTOR_BYTES:].data.memset_async(0, _VECTOR_BYTES)
            self._padded_first.data.copy_from_device_async(bits.data, bits.nbytes)
            self.first = dataclasses.replace(leaf, bits=self._unpadded(self._padded_first, leaf))
            self._totals = cupy.zeros(_SUMMARY_WORDS + 1, np.uint64)
            # The kernel writes its summary straight into pinned host memory, which saves a copy each run.
            pinned = cupy.cuda.alloc_pinned_memory(_SUMMARY_WORDS * 8)
            summary = np.frombuffer(pinned, np.uint64, _SUMMARY_WORDS)
            self._scalars, self._run_counts = summary[:_SCALARS], summary[_SCALARS:]
            self._ends = bits.size, self._totals.data.ptr, pinned.ptr
            self._arguments: tuple[int, ...] = self._padded_first.data.ptr, 0, 0, 0, *self._ends
            self.begin(self.first)
            self.digest: int = self.finish().digest

    @property
    def flips(self) -> np.ndarray:
        """The kernel counts positions in 64-bit words, each of which holds one or more lanes."""
        return self._counts[:64].reshape(-1, self.first.format.width).sum(axis=0).astype(np.int64)

    @property
    def ulp_histogram(self) -> np.ndarray:
        return self._counts[64:].astype(np.int64)

    @property
    def varied(self) -> bool:
        return self._extremes is not None

    def begin(self, leaf: Leaf) -> None:
        if _current_device() != self._device.id:
            with self._device:
                return self.begin(leaf)
        self._begun = beside(leaf.bits, self._totals)
        launch_words(self._kernel, self._grid, _BLOCK, (self._begun, *self._arguments))

    def finish(self) -> RunSummary:
        if _current_device() != self._device.id:
            with self._device:
                return self.finish()
        wait_for_gpu()
        bits, self._begun = self._begun, None
        digest, differing, nan_mismatches, max_ulp, not_first_index = self._scalars.tolist()
        if not differing:
            return RunSummary(digest)
        if self._extremes is None:
            self._start_extremes(bits)
        self._counts += self._run_counts
        return RunSummary(digest, differing, nan_mismatches, max_ulp, not_first_index ^ _WORD_MASK)

    def extremes(self) -> tuple[Leaf, Leaf]:
        if self._extremes is None:
            return self.first, self.first
        first = self.first
        low, high = (dataclasses.replace(first, bits=self._unpadded(x, first)) for x in self._extremes[:2])
        return low, high

    def totals(self, *, with_extremes: bool) -> FoldTotals:
        if self._extremes is None or not with_extremes:
            return FoldTotals(self.flips, self.ulp_histogram, None)
        low, high = (to_host(leaf.bits) for leaf in self.extremes())
        return FoldTotals(self.flips, self.ulp_histogram, (low, high, to_host(self._extremes[2]).view(bool)))

    def spread(self) -> Spread:
        size = self.first.size
        if self._extremes is None:
            return Spread.none(size)
        sections = np.cumsum([1, 2, ULP_BUCKETS, EXPONENTS, POSITION_BINS, POSITION_BINS])
        bins = bin_count(size)
        with self._device:
            summary = cupy.zeros(int(sections[-1]), np.uint64)
            grid = (min(-(-bin_size(size) // (8 * _BLOCK)), 32), bins)
            arguments = (
                self._padded_first,
                *self._extremes,
                np.uint64(size),
                np.uint64(bin_size(size)),
                summary,
            )
            lane_kernel("spread", self.first.format)(grid, (_BLOCK,), arguments)
            nans, floats, ulps, absolute, changed, max_ulp = np.split(summary.get(), sections[:-1])
        max_absolute, scale = floats.view(np.float64).tolist()
        ulps, absolute, changed = (part.astype(np.int64) for part in (ulps, absolute, changed[:bins]))
        return Spread(int(nans[0]), max_absolute, scale, ulps, absolute, changed, max_ulp[:bins])

    def _start_extremes(self, bits: Array) -> None:
        """A stable output needs no room for them, so the first run that differs is folded twice."""
        first = self._padded_first
        self._extremes = first.copy(), first.copy(), cupy.zeros(self.first.size, np.uint8)
        self._arguments = *(array.data.ptr for array in (first, *self._extremes)), *self._ends
        launch_words(self._kernel, self._grid, _BLOCK, (bits, *self._arguments))
        wait_for_gpu()

    @staticmethod
    def _unpadded(padded: Array, like: Leaf) -> Array:
        return padded[: like.bits.nbytes].view(like.bits.dtype)
