"""Folds runs of one device array into its statistics. Only summaries leave the GPU."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from workbench.core.arrays import Array, on_device, to_host
from workbench.core.bits import ULP_BUCKETS, Format
from workbench.core.cuda import nvrtc
from workbench.core.cuda.launching import launch_words
from workbench.core.devices import wait_for_gpu
from workbench.core.digest import Layout
from workbench.core.folds.statistics import (
    EXPONENTS,
    POSITION_BINS,
    FoldTotals,
    RunSummary,
    Spread,
    bin_count,
    bin_size,
)
from workbench.core.leaf import AnyLeaf, LazyLeaf, Leaf

# These mirror kernels/fold.cu.
_BLOCK = 256
_VECTOR_BYTES = 16
_TILE_BYTES = _BLOCK * _VECTOR_BYTES * 2
_SCALARS = 5
_SUMMARY_WORDS = _SCALARS + 64 + ULP_BUCKETS
_DIFFERING = 1  # among the scalars
_LOWEST = 2  # among the arguments

_MOST_BATCHED_BLOCKS = 64  # a larger array is worth a launch of its own
_BATCH_SIZES = range(3, 1 << 16)  # up to the most rows that a grid can have

_WORD_MASK = (1 << 64) - 1

_current_device = cupy.cuda.runtime.getDevice


def lane_kernel(file: str, fmt: Format, name: str | None = None) -> Any:
    """One of the kernels that are built on kernels/lanes.cuh."""
    return nvrtc.kernel(
        f"{file}.cu",
        name or file,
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


def _pinned_words(*shape: int) -> np.ndarray:
    """Host memory that a kernel can read and write, which saves a copy each run."""
    count = math.prod(shape)
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * count), np.uint64, count).reshape(shape)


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
            summary = _pinned_words(_SUMMARY_WORDS)
            self._scalars, self._run_counts = summary[:_SCALARS], summary[_SCALARS:]
            self._ends = bits.size, self._totals.data.ptr, summary.ctypes.data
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
            self._start_extremes()
            launch_words(self._kernel, self._grid, _BLOCK, (bits, *self._arguments))
            wait_for_gpu()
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

    def _start_extremes(self) -> None:
        """A stable output needs no room for them, so the first run that differs is folded twice."""
        first = self._padded_first
        self._extremes = first.copy(), first.copy(), cupy.zeros(self.first.size, np.uint8)
        self._arguments = *(array.data.ptr for array in (first, *self._extremes)), *self._ends

    @staticmethod
    def _unpadded(padded: Array, like: Leaf) -> Array:
        return padded[: like.bits.nbytes].view(like.bits.dtype)


class BatchSummary(NamedTuple):
    """The leaves of a batch that differ from the first run's."""

    digests: Iterable[tuple[Layout, int]]
    first_place: int
    summary: RunSummary
    """The counts are of them all; the digest and the index are those of the first."""


class FoldBatch:
    """Folds many small arrays in one launch. `folds` is by their places among an output's leaves."""

    def __init__(self, folds: dict[int, DeviceFold]) -> None:
        self.places, self._folds = list(folds), list(folds.values())
        one = self._folds[0]
        self._device, self._like = one._device, one._totals
        self._grid = max(fold._grid for fold in self._folds), len(folds)
        with self._device:
            self._kernel = lane_kernel("fold", one.first.format, "fold_many")
            self._table, self._summaries = _pinned_words(len(folds), 8), _pinned_words(len(folds), _SUMMARY_WORDS)
        self._table[:, 1:] = [fold._arguments for fold in self._folds]
        self._table[:, -1] = self._summaries.ctypes.data + 8 * _SUMMARY_WORDS * np.arange(len(folds))
        self._table_address = np.uint64(self._table.ctypes.data)
        self._layouts = [fold.first.layout for fold in self._folds]
        self._counts = np.array([fold._counts for fold in self._folds])
        for fold, counts in zip(self._folds, self._counts, strict=True):
            fold._counts = counts  # so that one addition serves them all

    @classmethod
    def gather(cls, folds: list[Any]) -> list[FoldBatch]:
        """Batches of those that are small, and alike in type, device and size."""
        alike: dict[Any, dict[int, DeviceFold]] = defaultdict(dict)
        for place, fold in enumerate(folds):
            if isinstance(fold, DeviceFold) and fold._grid <= _MOST_BATCHED_BLOCKS:
                alike[fold.first.dtype, fold._device.id, fold._grid.bit_length() // 2][place] = fold
        return [cls(group) for group in alike.values() if len(group) in _BATCH_SIZES]

    def fold(self, leaves: Sequence[AnyLeaf]) -> BatchSummary | None:
        """Fold one more run. None if it equals the first."""
        own, device = [leaves[place] for place in self.places], self._device.id
        addresses = [leaf.address for leaf in own if isinstance(leaf, LazyLeaf) and leaf.device == device]
        with self._device:
            if len(addresses) < len(own):
                arrays = [beside(leaf.resolved().bits, self._like) for leaf in own]
                addresses = [bits.data.ptr for bits in arrays]
            self._table[:, 0] = addresses
            self._launch_and_wait()
            if not (rows := np.flatnonzero(self._summaries[:, _DIFFERING])).size:
                return None
            # The table is asked, since a fold runs outside its batch while the output has another structure.
            if without_extremes := rows[self._table[rows, _LOWEST] == 0].tolist():
                for row in without_extremes:
                    if not (fold := self._folds[row]).varied:
                        fold._start_extremes()
                    self._table[row, 1:-1] = fold._arguments[:-1]
                self._launch_and_wait()
        self._counts += self._summaries[:, _SCALARS:]
        digests, differing, nan_mismatches, max_ulps, not_first_indices = self._summaries[rows, :_SCALARS].T.tolist()
        return BatchSummary(
            zip(map(self._layouts.__getitem__, rows.tolist()), digests, strict=True),
            self.places[rows[0]],
            RunSummary(
                digests[0], sum(differing), sum(nan_mismatches), max(max_ulps), not_first_indices[0] ^ _WORD_MASK
            ),
        )

    def _launch_and_wait(self) -> None:
        self._kernel(self._grid, (_BLOCK,), (self._table_address,))
        wait_for_gpu()
