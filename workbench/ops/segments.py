"""Reductions of stretches of an array, given by offsets or by runs of equal keys."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.bits import is_float
from workbench.core.errors import WorkbenchError
from workbench.core.graph_capture import refuse_capture
from workbench.ops import reductions, tree
from workbench.ops.mailbox import Mailbox
from workbench.ops.operands import (
    Determinism,
    c_type,
    integer_operand,
    may_race,
    require_same_length,
    vector_operand,
)
from workbench.ops.operators import Operation, Operator, addition
from workbench.ops.tiles import run_tiled

ROOMY_RESULTS = 1 << 24
"""`reduce_by_key` first makes room for this many runs, or one in eight elements; more take a second pass."""


def reduce(x: Any, op: Operator | None = None, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """All items along the first axis, combined in their order; `op=None` is `sum`."""
    if op is None:
        return reductions.sum(x, determinism=determinism)
    racing, (items, operation) = may_race(determinism), Operation.on(x, op)
    whole = np.arange(2, dtype=np.int64, like=items) * len(items)
    return _reduce_segments(items, whole, operation, racing)[0]


def segmented_sum(x: Any, offsets: Any, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The sum of each `x[offsets[i]:offsets[i + 1]]`, added in a tree that positions alone decide."""
    return segmented_reduce(x, offsets, determinism=determinism)


def segmented_reduce(
    x: Any, offsets: Any, op: Operator | None = None, *, determinism: Determinism = "gpu_to_gpu"
) -> Array:
    """Each `x[offsets[i]:offsets[i + 1]]`, combined in order. An empty segment gives the identity."""
    racing = may_race(determinism)
    items, operation = Operation.on(vector_operand("x", x) if op is None else x, op)
    return _reduce_segments(items, _checked_offsets(offsets, items), operation, racing)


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


def _checked_offsets(given: Any, items: Array) -> Array:
    refuse_capture(items, "A segmented op waits for the GPU to check its offsets")
    offsets = integer_operand("offsets", given, items)
    if not offsets.size:
        raise WorkbenchError("offsets is empty. Give n + 1 offsets for n segments, as in [0, len(x)].")
    wide = offsets.astype(np.int64, copy=False)
    wrong = (wide < 0) | (wide > len(items))
    wrong[1:] |= wide[1:] < wide[:-1]
    if wrong.view(np.uint8).max():  # on a GPU, `any` runs in a single block
        at = int(wrong.argmax())
        raise WorkbenchError(
            f"offsets[{at}] is {int(offsets[at])}. Offsets must not fall, and must lie from 0 to {len(items):,}, "
            "the length of x."
        )
    return wide


def _reduce_segments(items: Array, offsets: Array, operation: Operation, racing: bool) -> Array:
    if not on_device(items):
        return tree.segment_totals(items, offsets, operation)
    import cupy

    segments = offsets.size - 1
    if not len(items) or not segments:
        refuse_capture(items, "Reducing no items copies the identity from the host")
        return cupy.asarray(tree.segment_totals(items[:0].get(), np.zeros(offsets.size, np.int64), operation))
    output = cupy.ndarray((segments, *operation.item_shape), operation.output_dtype)
    run_tiled("segmented", items, operation, (offsets, segments, output), racing=racing)
    return output
