"""Makes NumPy arrays of the calls with which NumPy, PyTorch and JAX pickle theirs."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from workbench.core.bits import FORMATS
from workbench.formats.checkpoints.file_format import NamedParts, Unread, read_now
from workbench.formats.checkpoints.torch_storage import Storage, read_old_format
from workbench.formats.checkpoints.unpickling import Call, name_of


class Rebuilding(Protocol):
    def value(self, recorded: Any) -> Any: ...
    def attributes(self, state: Any) -> dict[str, Any]: ...
    def tensor(self, unread: Unread) -> Any: ...


def _dtype(call: Call, rebuilding: Rebuilding) -> np.dtype[Any]:
    code = call.args[0]
    if name_of(code).startswith("ml_dtypes."):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name_of(code).rpartition(".")[2]))
    _, order, subarray, names, fields, size, _, _, *metadata = call.state
    if subarray is not None:
        return np.dtype((_dtype(subarray[0], rebuilding), subarray[1]))
    if names is not None:
        formats, offsets = [_dtype(fields[name][0], rebuilding) for name in names], [fields[name][1] for name in names]
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
    if code in ("M8", "m8"):
        unit, count = rebuilding.value(metadata[0][1])[:2]
        code += "" if unit == b"generic" else f"[{count}{unit.decode()}]"
    return np.dtype(object if code.startswith("O") else order + code)


def _bytes(recorded: Any, rebuilding: Rebuilding) -> bytes:
    data = rebuilding.value(recorded)
    return data.encode("latin1") if isinstance(data, str) else data  # Python 2 had no other kind


def _array(state: tuple[Any, ...], rebuilding: Rebuilding) -> Any:
    shape, recorded_dtype, is_fortran, data = state[-4:]
    if not isinstance(data, list):
        dtype, order = _dtype(recorded_dtype, rebuilding), "F" if is_fortran else "C"
        return _from_bytes(_bytes(data, rebuilding), dtype, shape, order)
    objects = np.empty(len(data), object)
    for index, item in enumerate(data):
        objects[index] = rebuilding.value(item)
    return objects.reshape(shape)


def _from_bytes(data: bytes, dtype: np.dtype[Any], shape: tuple[int, ...], order: Any = "C") -> np.ndarray:
    if not dtype.itemsize:
        return np.zeros(shape, dtype)
    return np.frombuffer(bytearray(data), dtype).reshape(shape, order=order)


def _from_buffer(call: Call, rebuilding: Rebuilding) -> np.ndarray:
    data, dtype, shape, order, *axes = call.args
    array = _from_bytes(data, _dtype(dtype, rebuilding), shape, "C" if order == "K" else order)
    return array.transpose(axes[0]) if order == "K" else array


def _scalar(call: Call, rebuilding: Rebuilding) -> Any:
    dtype = _dtype(call.args[0], rebuilding)
    if dtype.hasobject:
        return rebuilding.value(call.args[1])
    return _from_bytes(_bytes(call.args[1], rebuilding), dtype, ())[()]


def _masked(call: Call, rebuilding: Rebuilding) -> np.ndarray:
    data = _array(call.state[:5], rebuilding)
    mask_dtype, order = np.ma.make_mask_descr(data.dtype), "F" if call.state[3] else "C"
    return np.ma.MaskedArray(data, _from_bytes(_bytes(call.state[5], rebuilding), mask_dtype, data.shape, order))


def _storage(recorded: Any, rebuilding: Rebuilding) -> Storage:
    """In a plain pickle, each storage is a `torch.save` of its own."""
    if name_of(recorded) == "torch.storage._load_from_bytes":
        recorded = read_old_format(io.BytesIO(_bytes(recorded.args[0], rebuilding)))
    if not isinstance(recorded, Storage):
        raise ValueError("a tensor has no storage")
    return recorded


def whole_storage(recorded: Any, rebuilding: Rebuilding) -> Any:
    storage = _storage(recorded, rebuilding)
    return _tensor((storage, 0, (storage.elements,), (1,)), rebuilding)


def _tensor(args: tuple[Any, ...], rebuilding: Rebuilding) -> Any:
    storage, (offset, shape, strides) = _storage(args[0], rebuilding), rebuilding.value(args[1:4])
    dtype = name_of(args[6]).removeprefix("torch.") if len(args) > 6 and name_of(args[6]) else storage.dtype
    flags = args[-1] if len(args) > 6 and isinstance(args[-1], dict) else {}

    def read() -> np.ndarray:
        array = storage.tensor(dtype, offset, shape, strides)
        array = np.asarray(array.conj()) if flags.get("conj") else array
        return np.asarray(-array) if flags.get("neg") else array

    size = FORMATS[dtype].width * FORMATS[dtype].lanes // 8 if dtype in FORMATS else 1
    return rebuilding.tensor(Unread(read, math.prod(shape) * size))


def _with_attributes(tensor: Any, state: Any, rebuilding: Rebuilding) -> Any:
    """Private flags, which libraries put on parameters, are left out, as they are for a tensor in memory."""
    attributes = rebuilding.attributes(state).items()
    parts = [(f".{name}", item) for name, item in attributes if not (name.startswith("_") and type(item) is bool)]
    return NamedParts([("", tensor), *parts]) if parts else tensor


def _subclass(call: Call, rebuilding: Rebuilding) -> Any:
    function, _, args, state = call.args
    return _with_attributes(rebuilding.value(function(*args)), state, rebuilding)


def _sparse(call: Call, rebuilding: Rebuilding) -> NamedParts:
    layout, parts = call.args[0].args[0], rebuilding.value(call.args[1])
    names = ["_indices", "_values"]
    if layout != "torch.sparse_coo":
        names = ["crow_indices", "col_indices"] if layout.endswith("r") else ["ccol_indices", "row_indices"]
        names.append("values")
    named = [(f".{name}()", part) for name, part in zip(names, parts, strict=False)]
    return NamedParts([*reversed(named), (".shape", parts[len(names)])])


def _quantized(call: Call, rebuilding: Rebuilding) -> NamedParts:
    integers = _tensor(call.args[:4], rebuilding)
    _, scale, zero, *axis = rebuilding.value(call.args[4])

    def dequantize() -> np.ndarray:
        values = np.asarray(read_now(integers))
        shape = [-1 if [dimension] == axis else 1 for dimension in range(values.ndim)]
        scales, zeros = (np.asarray(read_now(each)).reshape(shape) for each in (scale, zero))
        return np.asarray((values.astype(np.float64) - zeros) * (scales if axis else np.float32(scales)), np.float32)

    return NamedParts([(".int_repr()", integers), (".dequantize()", rebuilding.tensor(Unread(dequantize)))])


def _argument(place: int, call: Call, rebuilding: Rebuilding) -> Any:
    return rebuilding.value(call.args[place])


ARRAYS: dict[str, Callable[[Call, Rebuilding], Any]] = {
    "numpy.dtype": lambda call, rebuilding: str(_dtype(call, rebuilding)),
    "numpy._core.multiarray._reconstruct": lambda call, rebuilding: _array(call.state, rebuilding),
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "numpy.ma.core._mareconstruct": _masked,
    "jax._src.array._reconstruct_array": lambda call, rebuilding: _array(call.args[2], rebuilding),
    "torch.storage._load_from_bytes": whole_storage,
    "torch._tensor._rebuild_from_type_v2": _subclass,
    **{
        f"torch._utils._rebuild_tensor{version}": lambda call, rebuilding: _tensor(call.args, rebuilding)
        for version in ("", "_v2", "_v3")
    },
    "torch._utils._rebuild_parameter": partial(_argument, 0),
    "torch._utils._rebuild_parameter_with_state": lambda call, rebuilding: _with_attributes(
        rebuilding.value(call.args[0]), call.args[3], rebuilding
    ),
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._utils._rebuild_qtensor": _quantized,
}
"""By the name of the function that would rebuild the array."""
