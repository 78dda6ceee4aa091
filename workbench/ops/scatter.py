"""Scatter-add that does not depend on the order of its pairs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.bits import format_of, is_float
from workbench.core.cuda.graph_capture import refuse_capture
from workbench.core.errors import WorkbenchError, require_integer
from workbench.ops.exact import Digits, exact_bins
from workbench.ops.grouped import MAX_BUCKETED, scatter_rows
from workbench.ops.launch import (
    Scratch,
    block_size,
    blocks_for,
    counter_copies,
    launch,
    op_kernel,
    posted,
    zeroed_words,
)
from workbench.ops.mailbox import Mailbox
from workbench.ops.operands import (
    Determinism,
    c_type,
    integer_operand,
    may_race,
    operand,
    require_same_length,
    total_dtype,
    wide_dtype,
)

BLOCK = 1024
MAX_BINS = 1 << 40

_PAIRS_PER_THREAD = 8
_LEAST_BUCKETED_BYTES = 32  # fetching shorter rows out of order wastes most of each memory access


def scatter_add(index: Any, values: Any, size: int, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """`size` bins, each the `sum` of the values whose index names it: exact, and rounded once.

    `values` may have more axes, as the gradient of an embedding does; the result then has them too.

    Examples
    --------
    >>> scatter_add([0, 2, 0, 0], [1e30, 5.0, 1.0, -1e30], 3)
    array([1., 0., 5.])
    """
    racing, values = may_race(determinism), operand("values", values)
    refuse_capture(values, "scatter_add waits for the GPU to check its indices")
    size = require_integer("size", size, 0, MAX_BINS)
    if not values.ndim:
        raise WorkbenchError("values is a scalar. Give an array with one value for each index.")
    index = integer_operand("index", index, values)
    require_same_length(index=index, values=values)
    pairs = _Pairs(index, values, size, math.prod(values.shape[1:]))
    if not on_device(values):
        bins = _on_host(pairs)
    elif racing or not is_float(values.dtype) or not (values.size and size):
        bins = _with_atomics(pairs)
    elif pairs.row_length * values.itemsize >= _LEAST_BUCKETED_BYTES and max(size, len(index)) <= MAX_BUCKETED:
        bins, bad = scatter_rows(index, values, size, pairs.row_length)
        pairs.check(bad)
    else:
        bins = _exactly(pairs)
    return bins.reshape(size, *values.shape[1:])


@dataclass(frozen=True)
class _Pairs:
    index: Array
    values: Array
    rows: int
    row_length: int

    @property
    def bins(self) -> int:
        return self.rows * self.row_length

    def out_of_range(self, at: int) -> WorkbenchError:
        return WorkbenchError(
            f"index[{at}] is {int(self.index[at])}, which is out of range for size={self.rows}. "
            "Every index must be at least 0 and less than size."
        )

    def launch(self, file: str, name: str, bad: Scratch, counters: int, *arguments: Any) -> None:
        """Run a kernel that is built on kernels/ops/pairs.cuh. Its last argument is the copies of its counters."""
        values, block, copies = self.values, block_size(BLOCK), counter_copies(counters, self.values.size)
        kernel = self.kernel(file, name)
        blocks = blocks_for(values.size, max(block * _PAIRS_PER_THREAD, counters if copies else 0))
        arguments = (self.index, values, values.size, self.row_length, self.rows, bad.ptr, *arguments, copies)
        launch(kernel, block, blocks, arguments, 8 * counters * copies)

    def kernel(self, file: str, name: str) -> Any:
        return op_kernel(file, name, self.values.dtype, INDEX=c_type(self.index.dtype), ROWS=int(self.row_length > 1))

    def check(self, bad: Mailbox) -> None:
        if word := bad.collect(1)[0]:
            raise self.out_of_range(word ^ ((1 << 64) - 1))


def _on_host(pairs: _Pairs) -> np.ndarray:
    if (wrong := (pairs.index < 0) | (pairs.index >= pairs.rows)).any():
        raise pairs.out_of_range(int(wrong.argmax()))
    index, values = pairs.index.astype(np.int64, copy=False), pairs.values.reshape(-1)
    if pairs.row_length != 1:
        index = (index[:, None] * pairs.row_length + np.arange(pairs.row_length)).reshape(-1)
    if is_float(values.dtype):
        return exact_bins(index, values, pairs.bins)
    bins = np.zeros(pairs.bins, total_dtype(values.dtype))
    np.add.at(bins, index, values.astype(bins.dtype))
    return bins


def _with_atomics(pairs: _Pairs) -> Array:
    import cupy

    dtype = pairs.values.dtype
    bins, bad = cupy.zeros(pairs.bins, wide_dtype(dtype)), zeroed_words(1)
    pairs.launch("atomic_scatter", "atomic_scatter", bad, 0 if is_float(dtype) else pairs.bins, bins)
    pairs.check(posted(bad, 1))
    return bins.astype(total_dtype(dtype), copy=False)


def _exactly(pairs: _Pairs) -> Array:
    import cupy

    values, block, found = pairs.values, block_size(256), zeroed_words(3)
    blocks = blocks_for(values.size, block * 32)
    launch(pairs.kernel("exact_scatter", "position_range"), block, blocks, (values, values.size, found.ptr))
    extent = posted(found, 3)
    fmt, bad, output = format_of(values.dtype), zeroed_words(1), cupy.ndarray((pairs.bins,), values.dtype)
    above_highest, not_lowest, any_special = extent.collect(3)
    lowest, highest = (not_lowest ^ 0xFFFFFFFF, above_highest - 1) if above_highest else (0, 0)
    digits = Digits.covering(lowest, highest, fmt, len(values))
    for first, bins in digits.passes(pairs.bins, fmt):
        counters = bins * digits.limbs
        limbs = zeroed_words(counters + any_special * blocks_for(bins, 2))
        specials = any_special and limbs.ptr + 8 * counters  # a 32-bit word for each bin, behind the limbs
        pairs.launch("exact_scatter", "add_digits", bad, counters, first, bins, limbs.ptr, specials, *digits)
        if not first:  # each pass sees every index
            verdict = posted(bad, 1)
        rounding = (limbs.ptr, specials, bins, *digits, output.data.ptr + first * output.itemsize)
        launch(pairs.kernel("exact_scatter", "round_bins"), block, blocks_for(bins, block), rounding)
        del limbs  # the next pass can have this memory
    pairs.check(verdict)
    return output
