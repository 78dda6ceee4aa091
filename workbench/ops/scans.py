"""Prefix sums, and prefixes under a user's operator."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.errors import WorkbenchError, brief, require_choice
from workbench.ops import tree
from workbench.ops.launch import block_size, blocks_for, launch, op_kernel
from workbench.ops.operands import Determinism, may_race
from workbench.ops.operators import Operation, Operator
from workbench.ops.tiles import run_tiled


def cumsum(x: Any, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The running sum of the flattened array, added in a tree that positions alone decide.

    Integer sums have 64 bits and wrap. Half precision is accumulated in float32.
    """
    return scan(x, determinism=determinism)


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
    if not isinstance(exclusive, int | np.bool_):
        raise WorkbenchError(f"exclusive={brief(exclusive)} is not allowed: give True or False.")
    items, operation = Operation.on(x, op)
    if not on_device(items):
        scanned = tree.prefixes(operation.to_values(items), operation)
        if exclusive:
            scanned = np.concatenate([operation.identity[None], scanned])[:-1]
        return operation.to_output(scanned)
    import cupy

    output = cupy.ndarray(items.shape, operation.output_dtype)
    if len(items) and optimize == "memory":
        run_tiled("scan", items, operation, (output,), racing=racing, EXCLUSIVE=int(bool(exclusive)))
    elif len(items):
        _scan_by_levels(items, operation, bool(exclusive), output)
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
