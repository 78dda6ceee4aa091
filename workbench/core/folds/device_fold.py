"""Folds runs of one device array into its statistics. Only summaries leave the GPU."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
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
_DIGEST, _DIFFERING = 0, 1  # among the scalars
_FIRST, _LOWEST, _LANES = 1, 2, 5  # among the arguments

_MOST_BATCHED_BLOCKS = 64  # a larger array is worth a launch of its own
_BATCH_SIZES = range(3, 1 << 16)  # up to the most rows that a grid can have

# Where each part of a summary of kernels/spread.cu ends.
_SPREAD_ENDS = np.cumsum([1, 2, ULP_BUCKETS, EXPONENTS, POSITION_BINS, POSITION_BINS]).tolist()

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


def _padded_copy(bits: Array) -> Array:
    """Queue a copy on the current GPU. Its memory goes on with zeros, to whole vectors."""
    padding = -bits.nbytes % _VECTOR_BYTES
    memory = cupy.cuda.alloc(bits.nbytes + padding)
    memory.copy_from_device_async(bits.data, bits.nbytes)
    if padding:
        (memory + bits.nbytes).memset_async(0, padding)
    return cupy.ndarray(bits.shape, bits.dtype, memory)


class _Scratch(NamedTuple):
    totals: Array
    scalars: np.ndarray
    counts: np.ndarray
    addresses: tuple[int, int]


class DeviceFold:
    """Its copy of the first run is only queued. Reading `digest`, or putting it in a batch, waits for that."""

    def __init__(self, leaf: Leaf) -> None:
        bits: Array = leaf.bits
        self._device = bits.device
        self._begun: Array = None
        self._counts = np.zeros(_SUMMARY_WORDS - _SCALARS, np.uint64)
        self._extremes: tuple[Any, Any, Any] | None = None
        with self._device:
            self._kernel = lane_kernel("fold", leaf.format)
            self._grid = min(-(-bits.nbytes // _TILE_BYTES), nvrtc.resident_blocks(self._kernel, _BLOCK))
            first = _padded_copy(bits)
        self.first = _with_bits(leaf, first)
        self._arguments: tuple[int, ...] = first.data.ptr, 0, 0, 0, first.size

    @functools.cached_property
    def digest(self) -> int:
        self.begin(self.first)
        return self.finish().digest

    @functools.cached_property
    def _scratch(self) -> _Scratch:
        """A fold that stays in its batch needs none."""
        totals, summary = cupy.zeros(_SUMMARY_WORDS + 1, np.uint64), _pinned_words(_SUMMARY_WORDS)
        return _Scratch(totals, summary[:_SCALARS], summary[_SCALARS:], (totals.data.ptr, summary.ctypes.data))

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
        self._begun = beside(leaf.bits, self.first.bits)
        self._launch(self._begun)

    def finish(self) -> RunSummary:
        if _current_device() != self._device.id:
            with self._device:
                return self.finish()
        wait_for_gpu()
        bits, self._begun = self._begun, None
        digest, differing, nan_mismatches, max_ulp, not_first_index = self._scratch.scalars.tolist()
        if not differing:
            return RunSummary(digest)
        if self._extremes is None:
            first = self.first
            self._start_extremes(_padded_copy(first.bits), _padded_copy(first.bits), cupy.zeros(first.size, np.uint8))
            self._launch(bits)
            wait_for_gpu()
        self._counts += self._scratch.counts
        return RunSummary(digest, differing, nan_mismatches, max_ulp, not_first_index ^ _WORD_MASK)

    def extremes(self) -> tuple[Leaf, Leaf]:
        if self._extremes is None:
            return self.first, self.first
        return _with_bits(self.first, self._extremes[0]), _with_bits(self.first, self._extremes[1])

    def totals(self, *, with_extremes: bool) -> FoldTotals:
        if self._extremes is None or not with_extremes:
            return FoldTotals(self.flips, self.ulp_histogram, None)
        low, high = (to_host(leaf.bits) for leaf in self.extremes())
        return FoldTotals(self.flips, self.ulp_histogram, (low, high, to_host(self._extremes[2]).view(bool)))

    def spread(self) -> Spread:
        return _spreads([self])[0]

    def _launch(self, bits: Array) -> None:
        launch_words(self._kernel, self._grid, _BLOCK, (bits, *self._arguments, *self._scratch.addresses))

    def _start_extremes(self, low: Array, high: Array, met_nan: Array) -> None:
        """A stable output needs no room for them, so the first run that differs is folded twice."""
        self._extremes = low, high, met_nan
        self._arguments = self._arguments[0], low.data.ptr, high.data.ptr, met_nan.data.ptr, low.size


def _with_bits(leaf: Leaf, bits: Array) -> Leaf:
    return Leaf(leaf.path, leaf.dtype, leaf.shape, bits, leaf.text, leaf.start, leaf.is_placeholder)


def _spreads(folds: list[DeviceFold]) -> list[Spread]:
    """Summarise folds of one type and device, with one transfer."""
    summaries: Iterator[np.ndarray] = iter(())
    if varied := [(fold.first, fold._extremes) for fold in folds if fold._extremes is not None]:
        with folds[0]._device:
            kernel = lane_kernel("spread", folds[0].first.format)
            words = cupy.zeros((len(varied), _SPREAD_ENDS[-1]), np.uint64)
            for row, (first, extremes) in enumerate(varied):
                size, summary = first.size, np.uint64(words.data.ptr + words.strides[0] * row)
                grid = min(-(-bin_size(size) // (8 * _BLOCK)), 32), bin_count(size)
                sizes = np.uint64(size), np.uint64(bin_size(size))
                kernel(grid, (_BLOCK,), (first.bits, *extremes, *sizes, summary))
            summaries = iter(words.get())
    return [
        _read_spread(next(summaries), fold.first.size) if fold.varied else Spread.none(fold.first.size)
        for fold in folds
    ]


def _read_spread(summary: np.ndarray, size: int) -> Spread:
    counts, bins = summary.view(np.int64), bin_count(size)
    nans_end, floats_end, ulps_end, absolute_end, changed_end, _ = _SPREAD_ENDS
    max_absolute, scale = summary[nans_end:floats_end].view(np.float64).tolist()
    histograms = counts[floats_end:ulps_end], counts[ulps_end:absolute_end]
    by_position = counts[absolute_end : absolute_end + bins], summary[changed_end : changed_end + bins]
    return Spread(int(counts[0]), max_absolute, scale, *histograms, *by_position)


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
        self._device, self._format = one._device, one.first.format
        self._grid = max(fold._grid for fold in self._folds), len(folds)
        with self._device:
            self._kernel = lane_kernel("fold", self._format, "fold_many")
            self._table, self._summaries = _pinned_words(len(folds), 8), _pinned_words(len(folds), _SUMMARY_WORDS)
            self._totals = cupy.zeros((len(folds), _SUMMARY_WORDS + 1), np.uint64)
        self._table[:, 1:-2] = [fold._arguments for fold in self._folds]
        self._table[:, -2] = self._totals.data.ptr + self._totals.strides[0] * np.arange(len(folds))
        self._table[:, -1] = self._summaries.ctypes.data + 8 * _SUMMARY_WORDS * np.arange(len(folds))
        self._table_address = np.uint64(self._table.ctypes.data)
        self._layouts = [fold.first.layout for fold in self._folds]
        self._counts = np.array([fold._counts for fold in self._folds])
        for fold, counts in zip(self._folds, self._counts, strict=True):
            fold._counts = counts  # so that one addition serves them all
        self._table[:, 0] = self._table[:, _FIRST]  # the first run against itself gives its digest
        with self._device:
            self._launch_and_wait()
        for fold, digest in zip(self._folds, self._summaries[:, _DIGEST].tolist(), strict=True):
            fold.digest = digest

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
        with self._device:
            self._table[:, 0], _owners = self._addresses(leaves)
            self._launch_and_wait()
            if not (rows := np.flatnonzero(self._summaries[:, _DIFFERING])).size:
                return None
            # The table is asked, since a fold runs outside its batch while the output has another structure.
            if without_extremes := rows[self._table[rows, _LOWEST] == 0].tolist():
                self._start_extremes([row for row in without_extremes if not self._folds[row].varied])
                self._table[without_extremes, 1:-2] = [self._folds[row]._arguments for row in without_extremes]
                self._launch_and_wait()
        self._counts += self._summaries[:, _SCALARS:]
        digests, differing, nan_mismatches, max_ulps, not_first_indices = self._summaries[rows, :_SCALARS].T
        figures = digests[0], differing.sum(), nan_mismatches.sum(), max_ulps.max(), ~not_first_indices[0]
        return BatchSummary(
            zip(map(self._layouts.__getitem__, rows.tolist()), digests.tolist(), strict=True),
            self.places[rows[0]],
            RunSummary(*map(int, figures)),
        )

    def copies(self, leaves: Sequence[AnyLeaf]) -> dict[int, Leaf]:
        """Copy the batch's leaves, by their places."""
        with self._device:
            addresses, _owners = self._addresses(leaves)
            copied = zip(self.places, self._copies(addresses, self._table[:, _LANES]), strict=True)
        return {place: Leaf(*leaves[place].layout, bits, start=leaves[place].start) for place, bits in copied}

    def spreads(self) -> dict[Layout, Spread]:
        return dict(zip(self._layouts, _spreads(self._folds), strict=True))

    def _addresses(self, leaves: Sequence[AnyLeaf]) -> tuple[list[int], list[Array]]:
        """Where the batch's leaves are on its GPU, and the arrays that must be held while that is read."""
        own, device = [leaves[place] for place in self.places], self._device.id
        addresses = [leaf.address for leaf in own if isinstance(leaf, LazyLeaf) and leaf.device == device]
        if len(addresses) == len(own):
            return addresses, []
        arrays = [beside(leaf.resolved().bits, self._totals) for leaf in own]
        return [bits.data.ptr for bits in arrays], arrays

    def _start_extremes(self, rows: list[int]) -> None:
        if not rows:
            return
        firsts, lanes = self._table[rows, _FIRST], self._table[rows, _LANES]
        lows, highs = self._copies(firsts, lanes), self._copies(firsts, lanes)
        ends = np.cumsum(lanes // self._format.lanes).tolist()
        met_nan = cupy.zeros(ends[-1], np.uint8)
        for row, low, high, start, end in zip(rows, lows, highs, [0, *ends[:-1]], ends, strict=True):
            self._folds[row]._start_extremes(low, high, met_nan[start:end])

    def _copies(self, addresses: Sequence[int] | np.ndarray, lanes: np.ndarray) -> list[Array]:
        """As `_padded_copy` for each, but in one launch, which is waited for."""
        dtype, sizes = self._format.unsigned, lanes.astype(np.int64)
        padded = sizes + -sizes % (_VECTOR_BYTES // dtype.itemsize)
        starts, block = np.cumsum(padded) - padded, cupy.empty(int(padded.sum()), dtype)
        table = _pinned_words(len(sizes), 3)
        table[:, 0], table[:, 1], table[:, 2] = addresses, block.data.ptr + starts * dtype.itemsize, sizes
        kernel = lane_kernel("fold", self._format, "copy_many")
        kernel((self._grid[0], len(sizes)), (_BLOCK,), (np.uint64(table.ctypes.data),))
        wait_for_gpu()
        return [block[start:end] for start, end in zip(starts.tolist(), (starts + sizes).tolist(), strict=True)]

    def _launch_and_wait(self) -> None:
        self._kernel(self._grid, (_BLOCK,), (self._table_address,))
        wait_for_gpu()
