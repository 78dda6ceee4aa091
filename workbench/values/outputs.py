"""Takes a nested output apart into leaves."""

from __future__ import annotations

import enum
import numbers
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from workbench.core.arrays import Array, is_cupy
from workbench.core.bits import Format, format_of, has_format
from workbench.core.devices import wait_for_gpu
from workbench.core.errors import WorkbenchError
from workbench.core.leaf import Leaf
from workbench.frameworks import framework_of, is_array, view_of
from workbench.frameworks.framework import Parts
from workbench.values.nested import children, walk

MAX_DEPTH = 64

_FEW_SCALARS = 16
_PYTHON_NUMBERS = (float, int, bool, complex)
_SUPPORTED = "Give arrays, scalars or strings, or tuples, lists, dicts and dataclasses of them"


def flatten(output: Any, *, settled: bool = False) -> list[Leaf]:
    """The leaves of `output`, sharing its memory where they can.

    Waits for the GPU first, unless the caller has just done so and says `settled`.
    """
    if settled and is_cupy(output):  # the commonest case of all, once in every run
        return [_device_leaf(output, "", settled)]
    leaves: list[Leaf] = []
    settled = settled or wait_for_gpu()

    def visit(place: tuple[str, int], value: Any) -> list[tuple[tuple[str, int], Any]] | None:
        path, depth = place
        if depth > MAX_DEPTH:
            raise WorkbenchError(
                f"The output is nested more than {MAX_DEPTH} levels deep, or contains itself. Give a flatter one."
            )
        if isinstance(found := _leaf_or_parts(value, path, settled), Leaf):
            leaves.append(found)
            return None
        return [((path + step, depth + 1), item) for step, item in found]

    walk(("", 0), output, visit)
    if len(leaves) > 1 and len({leaf.path for leaf in leaves}) < len(leaves):
        raise WorkbenchError("Two keys of a dict in the output print alike. Use strings or numbers as keys.")
    return leaves


def values_of(leaves: Iterable[Leaf]) -> Any:
    """Host values: the array itself for a bare array, otherwise a dict by path."""
    values = {leaf.path: leaf.value() for leaf in leaves}
    return values[""] if list(values) == [""] else values


def _leaf_or_parts(value: Any, path: str, settled: bool) -> Leaf | Parts:
    array = view_of(value) if is_array(value) else _numbers_as_array(value)
    if array is None:
        if (text := _as_text(value)) is not None:
            return Leaf.of_text(path, text, is_string=isinstance(value, str))
        if (parts := children(value)) is None:
            raise WorkbenchError(
                f"output{path} is a {type(value).__name__}, which cannot be compared bit by bit. {_SUPPORTED}."
            )
        return parts or Leaf.of_text(path, "{}" if isinstance(value, Mapping) else "[]", is_string=False)
    if not isinstance(array, np.ndarray):
        return _device_leaf(array, path, settled)
    return framework_of(array).parts(array) or _leaf(np.asarray(array, array.dtype.newbyteorder("="), order="C"), path)


def _numbers_as_array(value: Any) -> np.ndarray | None:
    """A scalar, a list of one type of Python number, or a long sequence of one type of scalar, as one array."""
    items = value if isinstance(value, tuple | list) else (value,)
    cls = type(items[0]) if items else None
    if cls is None or not (cls in _PYTHON_NUMBERS or issubclass(cls, np.generic)) or cls in (np.str_, np.bytes_):
        return None
    # A few scalars side by side stay apart, so that they match the same scalars as 0-d device arrays.
    apart = items is value and len(items) <= _FEW_SCALARS and not (isinstance(value, list) and cls in _PYTHON_NUMBERS)
    if apart or len(set(map(type, items))) > 1:
        return None
    try:
        return np.array(value, np.int64 if cls is int else None)
    except OverflowError:
        return np.array(value, np.uint64) if min(items) >= 0 and max(items) < 1 << 64 else None


def _as_text(value: Any) -> str | None:
    if isinstance(value, bytes | bytearray):
        return repr(bytes(value))
    if isinstance(value, int) and not isinstance(value, enum.Enum):
        return hex(value)  # too wide for 64 bits; `str` refuses very long integers
    if value is None or isinstance(value, str | enum.Enum | numbers.Number):
        return str(value)
    return None


def _device_leaf(array: Array, path: str, settled: bool) -> Leaf:
    cupy = sys.modules["cupy"]
    if settled and array.flags.c_contiguous and array.data.device_id == cupy.cuda.runtime.getDevice():
        return _leaf(array, path)
    with array.device:
        array.device.synchronize()
        if not array.flags.c_contiguous:
            fmt = _supported_format(array, path)
            # Copied as integers where a view allows it, so that no kernel treats the bits as floats.
            raw = array.view(fmt.unsigned) if fmt.lanes == 1 else array
            array = raw.copy(order="C").view(array.dtype)
        return _leaf(array, path)


def _supported_format(array: Array, path: str) -> Format:
    if not has_format(array.dtype):
        raise WorkbenchError(
            f"output{path} has the dtype {array.dtype}, which is not supported. Cast it to float16, bfloat16, "
            "float32, float64, complex64, complex128, an integer type or bool, or view its bits as integers."
        )
    return format_of(array.dtype)


def _leaf(array: Array, path: str) -> Leaf:
    fmt = _supported_format(array, path)
    flat = array if array.ndim == 1 else array.reshape(-1)
    return Leaf(path, fmt.name, array.shape, flat.view(fmt.unsigned))
