"""Launches the kernels that are built on kernels/ops/grouped.cuh: reductions over an axis, and scatters of rows."""

from __future__ import annotations

import sys
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.core.arrays import Array
from workbench.core.bits import is_float
from workbench.core.cuda import nvrtc
from workbench.ops.launch import block_size, blocks_for, launch, op_kernel, posted, zeroed_words
from workbench.ops.mailbox import Mailbox
from workbench.ops.operands import c_type, total_dtype

Reduction = Literal["sum", "minimum", "maximum"]

MAX_BUCKETED = (1 << 32) - 2
"""Rows and bins are numbered in 32 bits."""

_BLOCK = 256
_WARP_BITS = 5
_IN_FLIGHT = 4
_LEAST_ROUNDS = 4  # of loads, for a piece to be worth its partial result
# These mirror kernels/ops/row_scatter.cu.
_CUT_LENGTH = 256
_HEADER_WORDS, _BUCKET_WORDS = 4, 2
_ROWS_PER_THREAD = 8


class _Team(NamedTuple):
    across_bits: int
    along_bits: int

    @classmethod
    def wide(cls, length: int, width: int) -> _Team:
        """For reading the input, where neighbouring lanes should read neighbouring bytes."""
        across = _bits_for(width, _WARP_BITS)
        return cls(across, _bits_for(blocks_for(length, _IN_FLIGHT), _WARP_BITS - across))

    @classmethod
    def deep(cls, length: int, width: int) -> _Team:
        """For merging partials, which are few and should take few rounds."""
        along = _bits_for(blocks_for(length, _IN_FLIGHT), _WARP_BITS)
        return cls(_bits_for(width, _WARP_BITS - along), along)

    def threads(self, pieces: int, width: int) -> int:
        return pieces * blocks_for(width, 1 << self.across_bits) << sum(self)


def reduce_middle(x: Array, reduction: Reduction) -> Array:
    """Reduce the middle axis of `x`, which has three and is not empty."""
    cupy, (groups, length, width) = sys.modules["cupy"], x.shape
    vector, block = _vector(x, length if width == 1 else width), block_size(_BLOCK, _BLOCK)
    rows, vectors = (length // vector, 1) if width == 1 else (length, width // vector)
    defines = {"REDUCTION": reduction.upper(), "VECTOR": vector, "ALONG_ROWS": int(width == 1)}
    kernel, team = op_kernel("axis_reduce", "reduce_axis", x.dtype, **defines), _Team.wide(rows, vectors)
    threads = team.threads(groups, vectors)
    spare = nvrtc.resident_blocks(kernel, block) * block // threads
    cuts = max(min(spare, rows // (_IN_FLIGHT * _LEAST_ROUNDS << team.along_bits)), 1)
    partials = cupy.cuda.alloc(groups * cuts * width * _partial_bytes(x.dtype) if cuts > 1 else 0)
    output = cupy.ndarray((groups, width), total_dtype(x.dtype) if reduction == "sum" else x.dtype)
    unsettled = zeroed_words(1)
    pieces = (x, groups, rows, vectors, cuts, blocks_for(rows, cuts), *team, partials.ptr)
    launch(kernel, block, blocks_for(threads * cuts, block), (*pieces, output, unsettled.ptr))

    def then(name: str, threads: int, *arguments: Any) -> None:
        kernel = op_kernel("axis_reduce", name, x.dtype, **defines)
        launch(kernel, block, blocks_for(threads, block), (*arguments, output, unsettled.ptr))

    if cuts > 1:
        team = _Team.deep(cuts, width)
        then("merge_axis", team.threads(groups, width), partials.ptr, groups, cuts, width, *team)
    if reduction == "sum" and is_float(x.dtype):
        then("settle_axis", output.size << _WARP_BITS, x, groups, length, width)
    return output


def scatter_rows(index: Array, values: Array, bins: int, width: int) -> tuple[Array, Mailbox]:
    """The exact float sums, and a mailbox for the `BadIndex` of kernels/ops/pairs.cuh."""
    cupy, rows, block = sys.modules["cupy"], len(index), block_size(_BLOCK, _BLOCK)
    vector = _vector(values, width)

    def run(name: str, threads: int, *arguments: Any) -> None:
        kernel = op_kernel("row_scatter", name, values.dtype, INDEX=c_type(index.dtype), VECTOR=vector)
        launch(kernel, block, blocks_for(threads, block), arguments)

    buckets, places = zeroed_words(_HEADER_WORDS + _BUCKET_WORDS * bins), cupy.cuda.alloc(4 * rows)
    run("count_rows", blocks_for(rows, _ROWS_PER_THREAD), index, rows, bins, buckets.ptr, places.ptr)
    bad = posted(buckets, 1)
    most_long = min(rows // (_CUT_LENGTH + 1), bins)
    most_pieces = rows // _CUT_LENGTH + most_long
    long_bins, pieces, sorted_rows = map(cupy.cuda.alloc, (4 * most_long, 8 * most_pieces, 4 * rows))
    run("lay_out_buckets", bins, bins, buckets.ptr, long_bins.ptr)
    run("fill_buckets", rows, index, rows, bins, buckets.ptr, places.ptr, sorted_rows.ptr, pieces.ptr)
    output = cupy.ndarray((bins * width,), values.dtype)
    partials = cupy.cuda.alloc(most_pieces * width * _partial_bytes(values.dtype))
    team = _Team.wide(blocks_for(rows, bins), width // vector)
    arguments = (values, width // vector, bins, buckets.ptr, sorted_rows.ptr, pieces.ptr, *team, partials.ptr, output)
    run("sum_buckets", team.threads(bins + most_pieces, width // vector), *arguments)
    if most_long:
        run("merge_buckets", most_long * width << _WARP_BITS, partials.ptr, width, buckets.ptr, long_bins.ptr, output)
    run("settle_buckets", output.size << _WARP_BITS, values, width, bins, buckets.ptr, sorted_rows.ptr, output)
    return output, bad


def _bits_for(count: int, most: int) -> int:
    return min((count - 1).bit_length(), most)


def _vector(array: Array, contiguous_elements: int) -> int:
    """How many elements one load can take."""
    most = min(16 // array.itemsize, 8)
    return 1 if contiguous_elements % most or array.data.ptr % (most * array.itemsize) else int(most)


def _partial_bytes(dtype: np.dtype[Any]) -> int:
    """Holds any `Partial` of kernels/ops/partials.cuh."""
    return 32 if dtype == np.float64 else 16
