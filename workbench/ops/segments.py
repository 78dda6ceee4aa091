"""Reductions of stretches of an array, given by offsets or by runs of equal keys."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device, to_host
from workbench.core.bits import is_float
from workbench.core.cuda.graph_capture import refuse_capture
from workbench.core.errors import WorkbenchError
from workbench.ops import reductions, tree
from workbench.ops.launch import block_size, blocks_for, launch, op_kernel, posted, zeroed_words
from workbench.ops.mailbox import Mailbox
from workbench.ops.operands import Determinism, c_type, integer_operand, may_race, require_same_length, vector_operand
from workbench.ops.operators import Operation, Operator, addition
from workbench.ops.tiles import run_tiled, tile_shape

ROOMY_RESULTS = 1 << 24
"""`reduce_by_key` first makes room for this many runs, or one in eight elements; with more, it starts again."""

_TILE = 256, 32 << 10  # threads and bytes
_EDGE_VALUES = 16  # in the Edges of kernels/ops/segmented.cu


def reduce(x: Any, op: Operator | None = None, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """All items along the first axis, combined in their order; `op=None` is `sum`."""
    if op is None:
        return reductions.sum(x, determinism=determinism)
    may_race(determinism)
    items, operation = Operation.on(x, op)
    whole = np.arange(2, dtype=np.int64, like=items) * len(items)
    return _reduce_segments(items, whole, operation, is_checked=True)[0]


def segmented_sum(x: Any, offsets: Any, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The sum of each `x[offsets[i]:offsets[i + 1]]`, added in a tree that positions alone decide."""
    return segmented_reduce(x, offsets, determinism=determinism)


def segmented_reduce(
    x: Any, offsets: Any, op: Operator | None = None, *, determinism: Determinism = "gpu_to_gpu"
) -> Array:
    """Each `x[offsets[i]:offsets[i + 1]]`, combined in order. An empty segment gives the identity."""
    may_race(determinism)
    items, operation = Operation.on(vector_operand("x", x) if op is None else x, op)
    refuse_capture(items, "A segmented op waits for the GPU to check its offsets")
    offsets = integer_operand("offsets", offsets, items)
    if not offsets.size:
        raise WorkbenchError("offsets is empty. Give n + 1 offsets for n segments, as in [0, len(x)].")
    return _reduce_segments(items, offsets, operation)


def reduce_by_key(keys: Any, values: Any, *, determinism: Determinism = "gpu_to_gpu") -> tuple[Array, Array]:
    """The key and the sum of each run of adjacent equal keys, added as in `segmented_sum`.

    Examples
    --------
    >>> reduce_by_key([7, 7, 2, 7], [1.0, 2.0, 3.0, 4.0])
    (array([7, 2, 7]), array([3., 3., 4.]))
    """
    racing, values = may_race(determinism), vector_operand("values", values)
    refuse_capture(values, "reduce_by_key waits for the GPU to count its results")
    keys, operation = vector_operand("keys", keys, values), addition(values.dtype)
    require_same_length(keys=keys, values=values)
    if is_float(keys.dtype) and keys.dtype.itemsize == 2:
        raise WorkbenchError(f"keys has the dtype {keys.dtype}, which is not a key type. Cast it to float32.")
    if not keys.size:
        return keys.copy(), values.astype(operation.output_dtype)
    if not on_device(values):
        offsets = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        return keys[offsets[1:] - 1], tree.segment_totals(values, offsets, operation)
    import cupy

    capacity = min(keys.size, max(ROOMY_RESULTS, keys.size // 8))
    key = {"key_bytes": keys.dtype.itemsize, "KEY": c_type(keys.dtype)}
    while True:
        run_keys, sums = cupy.ndarray((capacity,), keys.dtype), cupy.ndarray((capacity,), operation.output_dtype)
        count = Mailbox.take()
        arguments = (keys, capacity, run_keys, sums, count.address)
        run_tiled("reduce_by_key", values, operation, arguments, racing=racing, **key)
        runs = count.collect(1)[0]
        if runs <= capacity:
            return _first(runs, run_keys), _first(runs, sums)
        capacity = runs


def _first(count: int, buffer: Array) -> Array:
    """A view, or a copy where a view would keep a much larger buffer alive."""
    if 4 * count >= buffer.size:
        return buffer[:count]
    import cupy

    copy = cupy.ndarray((count,), buffer.dtype)
    copy.data.copy_from_device_async(buffer.data, copy.nbytes)
    return copy


def _reduce_segments(items: Array, offsets: Array, operation: Operation, *, is_checked: bool = False) -> Array:
    if not on_device(items):
        return tree.segment_totals(items, _checked_on_host(offsets, len(items)), operation)
    import cupy

    if not len(items) or offsets.size == 1:
        refuse_capture(items, "Reducing no items copies the identity from the host")
        empty = 0 * _checked_on_host(to_host(offsets), len(items))
        return cupy.asarray(tree.segment_totals(items[:0].get(), empty, operation))
    output, verdict = _reduce_tiles(items, offsets.astype(np.int64, copy=False), operation, is_checked)
    if verdict and (word := verdict.collect(1)[0]):
        raise _wrong_offset(offsets, word ^ ((1 << 64) - 1), len(items))
    return output


def _reduce_tiles(items: Array, offsets: Array, operation: Operation, is_checked: bool) -> tuple[Array, Mailbox | None]:
    """The results, and a mailbox for the check of the offsets."""
    import cupy

    size, segments, value_bytes = len(items), offsets.size - 1, operation.identity.nbytes
    item_bytes = items.itemsize * operation.identity.size
    block, row, shared_bytes = tile_shape(block_size(_TILE[0], 256), _TILE[1], (item_bytes,))
    tiles, defines = blocks_for(size, block * row), operation.defines

    def run(name: str, threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
        kernel = op_kernel("segmented", name, items.dtype, BLOCK=block, ITEMS=row, **defines)
        launch(kernel, block, blocks_for(threads, block), arguments, shared_bytes)

    firsts, bad = cupy.cuda.alloc(8 * (tiles + 1)), zeroed_words(1)
    run("index_segments", max(tiles, segments // 4) + 1, offsets, segments, size, tiles, firsts.ptr, bad.ptr)
    verdict = None if is_checked else posted(bad, 1)
    nodes, edges = cupy.cuda.alloc(2 * tiles * value_bytes), cupy.cuda.alloc(_EDGE_VALUES * tiles * value_bytes)
    output = cupy.ndarray((segments, *operation.item_shape), operation.output_dtype)
    by_tile = (offsets, firsts.ptr, tiles, bad.ptr, nodes.ptr, edges.ptr, output)
    run("reduce_tiles", tiles * block, items, size, *by_tile, shared_bytes=shared_bytes + 2 * block * value_bytes)
    if tiles > 1:
        for level in range(0, tiles.bit_length() - 1, 5):
            run("pair_tiles", tiles >> level, bad.ptr, nodes.ptr, level, tiles >> level)
        run("join_tiles", tiles, *by_tile)
    return output, verdict


def _checked_on_host(offsets: np.ndarray, size: int) -> np.ndarray:
    wide = offsets.astype(np.int64, copy=False)
    wrong = (wide < 0) | (wide > size)
    wrong[1:] |= wide[1:] < wide[:-1]
    if wrong.any():
        raise _wrong_offset(offsets, int(wrong.argmax()), size)
    return wide


def _wrong_offset(offsets: Array, at: int, size: int) -> WorkbenchError:
    return WorkbenchError(
        f"offsets[{at}] is {int(offsets[at])}. Offsets must not fall, and must lie from 0 to {size:,}, the length of x."
    )
