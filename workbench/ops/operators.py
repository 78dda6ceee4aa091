"""What a scan combines: a user's operator, or addition."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.arrays import Array, to_host
from workbench.core.bits import format_of, is_float
from workbench.core.errors import WorkbenchError, brief
from workbench.ops.operands import flat_operand, operand, total_dtype, wide_dtype, with_agreed_nan

MAX_ITEM_BYTES = 64


@dataclass(frozen=True, eq=False)
class Operator:
    """An associative operator on scalars or small arrays. It need not commute: `a` is always the earlier item.

    Parameters
    ----------
    source
        CUDA C++ that defines `__device__ Item combine(Item a, Item b)`. `Element` is the input's scalar type.
        `Item` is `Element` for a scalar identity; otherwise its elements are `a[0]`, `a[1]`, ... in C order.
    function
        The same in NumPy, on two arrays of many items each, of shape (count, *item shape).
    identity
        The item that changes nothing. Its shape is the item shape.

    Examples
    --------
    >>> affine = Operator(
    ...     "__device__ Item combine(Item a, Item b) { return {a[0] * b[0], a[1] * b[0] + b[1]}; }",
    ...     lambda a, b: np.stack([a[:, 0] * b[:, 0], a[:, 1] * b[:, 0] + b[:, 1]], axis=1),
    ...     identity=[1, 0],
    ... )
    """

    source: str
    function: Callable[[np.ndarray, np.ndarray], np.ndarray]
    identity: Any

    def __post_init__(self) -> None:
        if not isinstance(self.source, str) or "combine" not in self.source:
            raise WorkbenchError(
                f"source={brief(self.source)} is not allowed: give CUDA C++ that defines "
                "`__device__ Item combine(Item a, Item b)`."
            )
        if not callable(self.function):
            raise WorkbenchError(f"function={brief(self.function)} is not allowed: give a function of two arrays.")
        object.__setattr__(self, "identity", to_host(operand("identity", self.identity)).copy())


@dataclass(frozen=True)
class Operation:
    """An operator applied to one dtype: the host side of kernels/ops/operation.cuh."""

    operator: Operator | None
    identity: np.ndarray
    """Of the dtype and shape in which items are combined."""
    output_dtype: np.dtype[Any]

    @classmethod
    def on(cls, x: Any, operator: Operator | None) -> tuple[Array, Operation]:
        """The items of `x`, along its first axis, and what to combine them with."""
        if operator is None:
            items = flat_operand("x", x)
            return items, addition(items.dtype)
        if not isinstance(operator, Operator):
            raise WorkbenchError(f"op={brief(operator)} is not allowed: give a wb.ops.Operator, or None for addition.")
        items = operand("x", x)
        return items, cls(operator, _identity_for(operator, items), items.dtype)

    @property
    def item_shape(self) -> tuple[int, ...]:
        return self.identity.shape

    @property
    def output_bytes(self) -> int:
        return self.output_dtype.itemsize * self.identity.size

    @property
    def defines(self) -> dict[str, Any]:
        if self.operator is None:
            return {}
        bits = self.identity.reshape(-1).view(format_of(self.output_dtype).unsigned)
        return {
            "ITEM_LENGTH": self.identity.size if self.item_shape else 0,
            "IDENTITY_BITS": ",".join(f"{word}ull" for word in bits.tolist()),
            "user_code": self.operator.source,
        }

    def to_values(self, items: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return items.astype(self.identity.dtype, copy=False)

    def combine(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not len(a):
            return a
        with np.errstate(over="ignore", invalid="ignore"):
            # Copies, because a function may well work in place.
            combined = a + b if self.operator is None else np.asarray(self.operator.function(a.copy(), b.copy()))
        if combined.shape != a.shape:
            raise WorkbenchError(
                f"The operator's function turned items of shape {a.shape} into {combined.shape}. "
                "It gets many items at once, along the first axis, and must return as many."
            )
        return combined.astype(a.dtype, copy=False)

    def to_output(self, values: np.ndarray) -> np.ndarray:
        """Takes over `values`."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.operator is None:
                values += 0  # -0.0 becomes 0.0
            return with_agreed_nan(values.astype(self.output_dtype, copy=False))


@functools.cache
def addition(dtype: np.dtype[Any]) -> Operation:
    return Operation(None, np.zeros((), wide_dtype(dtype)), total_dtype(dtype))


def _identity_for(operator: Operator, items: Array) -> np.ndarray:
    given, dtype = operator.identity, items.dtype
    if not items.ndim or items.shape[1:] != given.shape:
        raise WorkbenchError(
            f"x has the shape {items.shape}, but the operator's identity has the shape {given.shape}. "
            "Give x one more axis than the identity, first, with an item at each index."
        )
    if is_float(dtype) and dtype.itemsize == 2:
        raise WorkbenchError(f"An Operator does not take {dtype}. Cast x to float32.")
    if not 0 < given.size * dtype.itemsize <= MAX_ITEM_BYTES:
        raise WorkbenchError(
            f"An item of shape {given.shape} and dtype {dtype} has {given.size * dtype.itemsize} bytes. "
            f"Keep it from 1 to {MAX_ITEM_BYTES}."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        identity = given.astype(dtype)
    if not is_float(dtype) and identity.tolist() != given.tolist():
        raise WorkbenchError(
            f"The identity {brief(given.tolist())} does not fit x's dtype {dtype}. Give one that does."
        )
    return identity
