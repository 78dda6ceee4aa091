"""The sum, the minimum and the maximum of a whole array or over axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, array_module, on_device
from workbench.core.bits import format_of, is_float
from workbench.core.errors import WorkbenchError
from workbench.ops.axes import Axis, around, checked_axes
from workbench.ops.exact import exact_bins
from workbench.ops.grouped import Reduction, reduce_middle
from workbench.ops.launch import block_size, blocks_for, launch, op_kernel, zeroed_words
from workbench.ops.operands import Determinism, checked_flag, may_race, operand, total_dtype, with_agreed_nan

BLOCK = 256

_BYTES_PER_THREAD = 256  # fewer are not worth another block
_SCRATCH_BYTES = 768  # holds the largest Accumulator of kernels/ops/exact_sum.cu
_BIN_BYTES = 16 * 8
_MAX_BINNED_BLOCK = 256  # 32 KiB of bins


def sum(x: Any, axis: Axis = None, *, keepdims: bool = False, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The exact sum of all elements, or over `axis`, rounded once to their type. Integer sums have 64 bits and wrap.

    Nothing overflows on the way. Infinities and NaN follow IEEE 754, and a sum of zero is 0.0.

    Examples
    --------
    >>> sum(np.float32([1e30, 1, -1e30]))
    np.float32(1.0)
    >>> sum(np.float32([[1e30, 1, -1e30], [1, 2, 3]]), axis=1)
    array([1., 6.], dtype=float32)
    """
    return _reduction("sum", x, axis, keepdims, determinism)


def min(x: Any, axis: Axis = None, *, keepdims: bool = False, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The least element, of all or over `axis`. -0.0 is less than 0.0, and any NaN makes the result NaN."""
    return _reduction("minimum", x, axis, keepdims, determinism)


def max(x: Any, axis: Axis = None, *, keepdims: bool = False, determinism: Determinism = "gpu_to_gpu") -> Array:
    """The greatest element, of all or over `axis`. 0.0 is greater than -0.0, and any NaN makes the result NaN."""
    return _reduction("maximum", x, axis, keepdims, determinism)


def _reduction(which: Reduction, x: Any, axis: Axis, keepdims: bool, determinism: str) -> Array:
    racing, x = may_race(determinism), operand("x", x)
    if axis is None and keepdims is False and x.size and on_device(x):  # each microsecond shows
        return _whole_on_device(which, x, racing)
    axes, keepdims = checked_axes(axis, x.shape), checked_flag("keepdims", keepdims)
    shape = [1 if at in axes else length for at, length in enumerate(x.shape) if keepdims or at not in axes]
    x = around(x, axes)
    if which != "sum" and not x.shape[1]:
        where = "" if axis is None else f" along axis={axis}"
        raise WorkbenchError(f"x is empty{where}, so it has no {which}. Give at least one element.")
    if not x.size:
        reduced = array_module(x).zeros(shape, total_dtype(x.dtype) if which == "sum" else x.dtype)
    elif not on_device(x):
        reduced = _sums_on_host(x) if which == "sum" else _extremes_on_host(which, x)
    else:
        reduced = _whole_on_device(which, x, racing) if x.size == x.shape[1] else reduce_middle(x, which)
    return reduced.reshape(shape) if on_device(x) else reduced.reshape(shape)[()]


def _sums_on_host(x: np.ndarray) -> np.ndarray:
    if not is_float(x.dtype):
        return x.sum(1, total_dtype(x.dtype))
    groups, _, width = x.shape
    bins = np.broadcast_to(np.arange(groups * width).reshape(groups, 1, width), x.shape)
    return exact_bins(bins.reshape(-1) if groups * width > 1 else None, x.reshape(-1), groups * width)


def _extremes_on_host(which: Reduction, x: np.ndarray) -> np.ndarray:
    fmt = format_of(x.dtype)
    bits = x.view(fmt.unsigned)
    nans, keys = fmt.is_nan(bits), fmt.order_keys(bits)
    chosen = np.where(nans.any(1), nans.argmax(1), keys.argmin(1) if which == "minimum" else keys.argmax(1))
    return with_agreed_nan(np.take_along_axis(x, chosen[:, None], 1))


def _whole_on_device(which: Reduction, x: Array, racing: bool) -> Array:
    if which != "sum":
        return _reduce("atomic_reduce", which, x, x.dtype, block_size(BLOCK))
    if racing or not is_float(x.dtype):
        return _reduce("atomic_reduce", "atomic_sum", x, total_dtype(x.dtype), block_size(BLOCK))
    if x.dtype.itemsize == 8:
        return _reduce("exact_sum", "exact_sum", x, x.dtype, block_size(BLOCK))
    block = block_size(BLOCK, _MAX_BINNED_BLOCK)
    return _reduce("exact_sum", "exact_sum", x, x.dtype, block, block * _BIN_BYTES)


def _reduce(file: str, name: str, x: Array, dtype: np.dtype[Any], block: int, shared_bytes: int = 0) -> Array:
    import cupy

    # One allocation holds the scratch and, behind it, the result: at this speed each microsecond shows.
    scratch = zeroed_words(_SCRATCH_BYTES // 8 + 1)
    arguments = (x, x.size, scratch.ptr, scratch.ptr + _SCRATCH_BYTES)
    blocks = blocks_for(x.nbytes, block * _BYTES_PER_THREAD)
    launch(op_kernel(file, name, x.dtype), block, blocks, arguments, shared_bytes)
    return cupy.ndarray((), dtype, scratch + _SCRATCH_BYTES)
