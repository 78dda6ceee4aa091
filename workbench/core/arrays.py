"""Sees a NumPy, CuPy, PyTorch or JAX array as a NumPy or CuPy array, without moving it."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from workbench.core.bits import FORMATS
from workbench.core.devices import gpu_available
from workbench.core.errors import WorkbenchError

Array = Any
"""A NumPy or CuPy array."""

_HOST_TYPES = (np.ndarray, np.generic)
_DLPACK_HOST_DEVICES = (1, 3)  # kDLCPU, and pinned memory


def is_array(value: Any) -> bool:
    cls = type(value)
    return hasattr(cls, "__dlpack__") or hasattr(cls, "__cuda_array_interface__") or _is_jax(value)


def is_cupy(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, getattr(torch, "Tensor", ()))


def on_device(array: Array) -> bool:
    return not isinstance(array, _HOST_TYPES)


def array_module(array: Array) -> Any:
    return sys.modules["cupy"] if on_device(array) else np


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_device(array) else array


def adopt(value: Any) -> Array:
    """A view of `value`. Work that PyTorch or JAX has queued for it is ordered before CuPy's current stream."""
    if isinstance(value, np.ndarray) or is_cupy(value):
        return value
    try:
        if is_torch(value):
            return _adopt_torch(value)
        if _is_jax(value):
            return _adopt_jax(value)
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
        import cupy

        return cupy.asarray(value)
    except (BufferError, ImportError, RuntimeError, TypeError, ValueError) as error:
        raise WorkbenchError(
            f"Cannot read this {type(value).__name__} of dtype {getattr(value, 'dtype', 'unknown')}: {error}. "
            "Give a dense array of floats, complex numbers, integers or booleans, on the host or on one GPU."
        ) from error


def _is_jax(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, getattr(jax, "Array", ()))


def _from_dlpack(value: Any) -> Array:
    if value.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES:
        return np.from_dlpack(value)
    import cupy

    return cupy.from_dlpack(value)


def _adopt_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:  # NumPy has no DLPack code for it
        return _adopt_torch(tensor.view(torch.int16)).view(FORMATS["bfloat16"].dtype)
    if not (tensor.is_cuda and gpu_available()):
        return tensor.cpu().numpy()
    import cupy

    with cupy.cuda.Device(tensor.device.index):
        return cupy.from_dlpack(tensor)


def _adopt_jax(array: Any) -> Array:
    devices = array.block_until_ready().devices()
    if len(devices) > 1 or next(iter(devices)).platform != "gpu" or not gpu_available():
        return np.asarray(array)
    if array.dtype.name == "bfloat16":
        return _adopt_jax(array.view(np.int16)).view(array.dtype)
    return _from_dlpack(array)
