"""Checks what the ops are given, and says which types they compute in."""

from __future__ import annotations

import functools
from typing import Any, Literal, get_args

import numpy as np

from workbench.core.arrays import Array, on_device, to_host
from workbench.core.bits import format_of, is_float
from workbench.core.errors import WorkbenchError, brief, require_choice
from workbench.core.frameworks import is_array
from workbench.core.values.borrowing import borrow

Determinism = Literal["not_guaranteed", "run_to_run", "gpu_to_gpu"]
LEVELS: tuple[Determinism, ...] = get_args(Determinism)

_C_TYPES = {
    "float16": "Half",
    "bfloat16": "BFloat",
    "float32": "float",
    "float64": "double",
    "bool": "u8",
    **{f"int{width}": f"i{width}" for width in (8, 16, 32, 64)},
    **{f"uint{width}": f"u{width}" for width in (8, 16, 32, 64)},
}


@functools.cache
def c_type(dtype: np.dtype[Any]) -> str | None:
    """The name that kernels/ops/elements.cuh has for this dtype, if the ops take it."""
    return _C_TYPES.get(dtype.name)


def may_race(determinism: str) -> bool:
    """Whether the caller allows a result that depends on timing."""
    return require_choice("determinism", determinism, LEVELS) == "not_guaranteed"


def checked_flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_):
        raise WorkbenchError(f"{name}={brief(value)} is not allowed: give True or False.")
    return bool(value)


def total_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What a sum is returned as: floats keep their type and integers get 64 bits, as in NumPy."""
    return dtype if is_float(dtype) else np.dtype(np.uint64 if dtype.kind == "u" else np.int64)


def wide_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What a sum is accumulated in."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize == 2 else total_dtype(dtype)


def operand(name: str, value: Any, beside: Array | None = None) -> Array:
    """`value` as a C-contiguous NumPy or CuPy array of real numbers, moved to where `beside` is."""
    array: Array = borrow(value) if is_array(value) else _from_python(name, value)
    if not (given_on_device := on_device(array)):
        if isinstance(array, np.ma.MaskedArray):
            raise WorkbenchError(f"{name} is a masked array, whose mask the ops would ignore. Use .filled() first.")
        array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if c_type(array.dtype) is None:
        raise WorkbenchError(
            f"{name} has the dtype {array.dtype}, which the ops do not take. Give floats, integers or booleans; "
            "for complex numbers, call the op on .real and on .imag."
        )
    if not (given_on_device if beside is None else on_device(beside)):
        return to_host(array)
    import cupy

    if not given_on_device:
        return cupy.asarray(array)
    if array.size and array.data.device_id != cupy.cuda.runtime.getDevice():
        raise WorkbenchError(
            f"{name} is on GPU {array.device.id}, which is not the current one. "
            f"Call the op inside `with cupy.cuda.Device({array.device.id}):`."
        )
    return contiguous(array)


def contiguous(array: Array) -> Array:
    """Copied as integers, if at all, so that no kernel treats the bits as floats."""
    if array.flags.c_contiguous:
        return array
    return array.view(format_of(array.dtype).unsigned).copy(order="C").view(array.dtype)


def flat_operand(name: str, value: Any) -> Array:
    array = operand(name, value)
    return array if array.ndim == 1 else array.reshape(-1)


def vector_operand(name: str, value: Any, beside: Array | None = None) -> Array:
    array = operand(name, value, beside)
    if array.ndim != 1:
        raise WorkbenchError(f"{name} has the shape {array.shape}, but must have one dimension. Use .ravel().")
    return array


def integer_operand(name: str, value: Any, beside: Array) -> Array:
    array = vector_operand(name, value, beside)
    if array.dtype.kind in "iu":
        return array
    if array.size:
        raise WorkbenchError(f"{name} has the dtype {array.dtype}, but must hold integers. Use .astype('int64').")
    return array.astype(np.int64)


def require_same_length(**arrays: Array) -> None:
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = " and ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
        raise WorkbenchError(f"The lengths do not match: {lengths} elements. Give one of each per item.")


def with_agreed_nan(values: np.ndarray) -> np.ndarray:
    """Replace every NaN, in place, by the one that the kernels return: positive, quiet and without payload."""
    fmt = format_of(values.dtype)
    if fmt.kind == "float":
        bits = values.view(fmt.unsigned)
        bits[fmt.is_nan(bits)] = fmt.infinity | 1 << (fmt.mantissa_bits - 1)
    return values


def _from_python(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise WorkbenchError(f"{name}={brief(value)} is not an array of numbers: {error}") from error
