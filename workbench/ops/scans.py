"""Prefix sums, and prefixes under a user's operator."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.errors import require_choice
from workbench.ops import tree
from workbench.ops.axes import around, checked_axes
from workbench.ops.launch import block_size, blocks_for, launch, op_kernel
from workbench.ops.operands import Determinism, checked_flag, may_race, operand, total_dtype, wide_dtype
from workbench.ops.operators import Operation, Operator
from workbench.ops.tiles import run_tiled

_STRETCH = 16  # the items of a thread in kernels/ops/axis_scan.cu
_LEAST_LINE_BYTES = 3 << 10  # a shorter line would leave most of its tile empty


def cumsum(x: Any, axis: int | None = None, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The running sum of the flattened array, or along `axis`, added in a tree that positions alone decide.

    Along an axis, each row has the bits that it has alone. Integer sums have 64 bits and wrap. Half precision is
    accumulated in float32.

    Examples
    --------
    >>> cumsum([[1, 2, 3], [4, 5, 6]], axis=1).tolist()
    [[1, 3, 6], [4, 9, 15]]
    """
    if axis is None:
        return scan(x, determinism=determinism)
    may_race(determinism)
    x = operand("x", x)
    rows = around(x, checked_axes(axis, x.shape, several=False))
    if rows.size in (0, rows.shape[1]):
        return scan(x, determinism=determinism).reshape(x.shape)
    if not on_device(x):
        return _scan_middle_on_host(rows).reshape(x.shape)
    _, length, width = rows.shape
    if width == 1 and length * x.itemsize >= _LEAST_LINE_BYTES:
        return _scan_lines(rows).reshape(x.shape)
    return _scan_middle(rows).reshape(x.shape)


def scan(
    x: Any,
    op: Operator | None = None,
    exclusive: bool = False,
    optimize: Literal["memory", "compute"] = "memory",
    *,
    determinism: Determinism = "gpu_to_gpu",
) -> Array:
    """Each item combined with all before it, along the first axis; `op=None` is `cumsum`.

    An `exclusive` scan leaves each item out of its own prefix, and so begins with the identity.
    `optimize="memory"` reads the data once; `"compute"` makes at most 2n operator calls. Both give the same bits.
    """
    racing, optimize = may_race(determinism), require_choice("optimize", optimize, ("memory", "compute"))
    exclusive = checked_flag("exclusive", exclusive)
    items, operation = Operation.on(x, op)
    if not on_device(items):
        scanned = tree.prefixes(operation.to_values(items), operation)
        if exclusive:
            scanned = np.concatenate([operation.identity[None], scanned])[:-1]
        return operation.to_output(scanned)
    import cupy

    output = cupy.ndarray(items.shape, operation.output_dtype)
    if len(items) and optimize == "memory":
        run_tiled("scan", items, operation, (output,), racing=racing, EXCLUSIVE=int(exclusive))
    elif len(items):
        _scan_by_levels(items, operation, exclusive, output)
    return output


def _scan_middle_on_host(x: np.ndarray) -> np.ndarray:
    items = x.swapaxes(0, 1)
    operation = Operation(None, np.zeros(items.shape[1:], wide_dtype(x.dtype)), total_dtype(x.dtype))
    scanned = tree.prefixes(operation.to_values(items), operation)
    return operation.to_output(np.ascontiguousarray(scanned.swapaxes(0, 1)))


def _scan_lines(x: Array) -> Array:
    """Scan long contiguous lines in one pass, each as a vector is."""
    import cupy

    items, operation = Operation.on(x, None)
    output = cupy.ndarray(items.shape, operation.output_dtype)
    run_tiled("scan", items, operation, (output,), racing=False, lines=len(x))
    return output


def _scan_middle(x: Array) -> Array:
    import cupy

    (groups, length, width), block = x.shape, block_size(256, most=256)
    aligned = width == 1 and not length % _STRETCH and not x.data.ptr % 16

    def run(name: str, *arguments: Any) -> None:
        kernel = op_kernel("axis_scan", name, x.dtype, BLOCK=256, ITEMS=_STRETCH, ALIGNED=int(aligned))
        threads = groups * blocks_for(length, _STRETCH) * width
        launch(kernel, block, blocks_for(threads, block), (x, groups, length, width, *arguments))

    totals = cupy.ndarray((groups, length // _STRETCH, width), wide_dtype(x.dtype))
    if totals.size:
        run("total_stretches", totals)
        totals = _scan_middle(totals)
    output = cupy.ndarray(x.shape, total_dtype(x.dtype))
    run("scan_stretches", totals, output)
    return output


def _scan_by_levels(items: Array, operation: Operation, exclusive: bool, output: Array) -> None:
    import cupy

    block, defines = block_size(256, most=256), operation.defines

    def run(name: str, level: Array, *arguments: Any) -> None:
        kernel = op_kernel("scan_levels", name, items.dtype, **defines)
        launch(kernel, block, blocks_for(len(level), 2 * block), (level, len(level), *arguments))

    levels = [items]
    while len(levels[-1]):
        levels.append(cupy.ndarray((len(levels[-1]) // 2, *operation.item_shape), operation.identity.dtype))
        if len(levels[-1]):
            run("pair_inputs" if len(levels) == 2 else "pair_values", *levels[-2:])
    for height in range(len(levels) - 2, 0, -1):
        run("scan_values", levels[height], levels[height + 1])
    run("scan_inputs", items, levels[1], int(exclusive), output)
