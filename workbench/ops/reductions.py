"""The sum, the minimum and the maximum of a whole array."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.bits import format_of, is_float
from workbench.core.errors import WorkbenchError
from workbench.ops.exact import exact_bins
from workbench.ops.launch import block_size, blocks_for, launch, op_kernel, zeroed_words
from workbench.ops.operands import Determinism, flat_operand, may_race, total_dtype, with_agreed_nan

BLOCK = 256

_BYTES_PER_THREAD = 256  # fewer are not worth another block
_SCRATCH_BYTES = 768  # holds the largest Accumulator of kernels/ops/exact_sum.cu
_BIN_BYTES = 16 * 8
_MAX_BINNED_BLOCK = 256  # 32 KiB of bins


def sum(x: Any, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The exact sum of all elements, rounded once to their type. Integer sums have 64 bits and wrap.

    Nothing overflows on the way. Infinities and NaN follow IEEE 754, and a sum of zero is 0.0.

    Examples
    --------
    >>> sum(np.float32([1e30, 1, -1e30]))
    np.float32(1.0)
    """
    racing, x = may_race(determinism), flat_operand("x", x)
    if not on_device(x):
        return exact_bins(None, x, 1)[0] if is_float(x.dtype) else x.sum(dtype=total_dtype(x.dtype))
    if racing or not is_float(x.dtype):
        return _reduce("atomic_reduce", "atomic_sum", x, total_dtype(x.dtype), block_size(BLOCK))
    if x.dtype.itemsize == 8:
        return _reduce("exact_sum", "exact_sum", x, x.dtype, block_size(BLOCK))
    block = block_size(BLOCK, _MAX_BINNED_BLOCK)
    return _reduce("exact_sum", "exact_sum", x, x.dtype, block, block * _BIN_BYTES)


def min(x: Any, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The least element. -0.0 is less than 0.0, and any NaN makes the result NaN."""
    return _extreme("minimum", x, determinism)


def max(x: Any, *, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The greatest element. 0.0 is greater than -0.0, and any NaN makes the result NaN."""
    return _extreme("maximum", x, determinism)


def _extreme(which: str, x: Any, determinism: str) -> Array:
    may_race(determinism)
    x = flat_operand("x", x)
    if not x.size:
        raise WorkbenchError(f"x is empty, so it has no {which}. Give at least one element.")
    if on_device(x):
        return _reduce("atomic_reduce", which, x, x.dtype, block_size(BLOCK))
    fmt = format_of(x.dtype)
    bits = x.view(fmt.unsigned)
    nans, keys = fmt.is_nan(bits), fmt.order_keys(bits)
    chosen = nans.argmax() if nans.any() else keys.argmin() if which == "minimum" else keys.argmax()
    return with_agreed_nan(x[[chosen]])[0]


def _reduce(file: str, name: str, x: Array, dtype: np.dtype[Any], block: int, shared_bytes: int = 0) -> Array:
    import cupy

    # One allocation holds the scratch and, behind it, the result: at this speed each microsecond shows.
    scratch = zeroed_words(_SCRATCH_BYTES // 8 + 1)
    arguments = (x, x.size, scratch.ptr, scratch.ptr + _SCRATCH_BYTES)
    blocks = blocks_for(x.nbytes, block * _BYTES_PER_THREAD)
    launch(op_kernel(file, name, x.dtype), block, blocks, arguments, shared_bytes)
    return cupy.ndarray((), dtype, scratch + _SCRATCH_BYTES)
