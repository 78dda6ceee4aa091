"""Finds the memory of PyTorch's tensors, without an operation that the program could notice."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

import torch

from workbench.core.bits import FORMATS
from workbench.core.devices import gpu_available
from workbench.core.fingerprints.fingerprint import HOST, KERNEL_TYPES, Memory
from workbench.core.fingerprints.taking import launcher
from workbench.core.frameworks.torch import FRAMEWORK, has_own_dispatch
from workbench.core.values.nested import children
from workbench.execution.tracers.torch_mode import is_capturing, is_strided

_FORMATS = {
    getattr(torch, name): fmt for name, fmt in FORMATS.items() if isinstance(getattr(torch, name, 0), torch.dtype)
}
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_LISTS = (tuple, list)
SCALARS = frozenset([type(None), bool, int, float, str])
_current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
_new_memory = functools.partial(tuple.__new__, Memory)  # in half the time of Memory's own constructor
_has_cupy = functools.cache(gpu_available)
_BY_WIDTH = {1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64", 16: "complex128"}
_MOST_AXES, _MOST_DEPTH, _LARGEST_STORAGE = 7, 5, 1 << 42


def tensors_in(value: Any, path: str = "", depth: int = 0, *, opens_objects: bool = False) -> list[tuple[str, Any]]:
    """Look into sequences, mappings and dataclasses; if asked, also into such objects as a distribution."""
    if isinstance(value, torch.Tensor):
        return [(path, value)]
    if type(value) in SCALARS or depth == _MOST_DEPTH or holds_only_scalars(value):
        return []
    items = children(value)
    if items is None and opens_objects:
        items = _attributes(value)
    return [
        found
        for step, item in items or ()
        for found in tensors_in(item, path + step, depth + 1, opens_objects=opens_objects)
    ]


def holds_only_scalars(value: Any) -> bool:
    return isinstance(value, _LISTS) and SCALARS.issuperset(map(type, value))


def is_dense_tensor(value: Any) -> bool:
    """Of any other tensor, `memory_of` gives the values alone, without their indices, lengths or scale."""
    return isinstance(value, torch.Tensor) and is_strided(value)


def _attributes(value: Any) -> list[tuple[str, Any]]:
    """A cache of keys and values is left out: it grows with each token, and holds only what came before."""
    if isinstance(value, torch.nn.Module):
        return [(f".{name}", tensor) for name, tensor in (*value.named_parameters(), *value.named_buffers())]
    if callable(value) or isinstance(value, ModuleType) or type(value).__name__.endswith("Cache"):
        return []
    return [(f".{name}", item) for name, item in getattr(value, "__dict__", {}).items()]


def memory_of(tensor: Any) -> Memory | None:
    """Give None for a tensor that has no values now, as while it is traced or FSDP has freed it."""
    if type(tensor) not in _PLAIN:
        if isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin):
            return None
        if has_own_dispatch(type(tensor)):
            return _of_wrapper(tensor)
    try:
        address = tensor.data_ptr()
    except RuntimeError:  # it is sparse, or a transform such as `vmap` has wrapped it
        return None if torch._C._functorch.is_functorch_wrapped_tensor(tensor) else _of_a_plain_copy(tensor)
    fmt, size = _FORMATS.get(tensor.dtype), tensor.numel()
    is_on_gpu = tensor.is_cuda and _has_cupy()
    is_special = (fmt is None or fmt.lanes == 2) and (tensor.is_quantized or tensor.is_conj())
    if is_special or tensor.is_nested or tensor.is_neg() or not (is_on_gpu or tensor.is_cpu):
        return None if tensor.is_meta else _of_a_plain_copy(tensor)
    if address < _LARGEST_STORAGE and size and address <= tensor.storage_offset() * tensor.itemsize:
        return None  # its storage starts at null
    axes: tuple[tuple[int, int], ...] = ()
    if not tensor.is_contiguous():
        axes = tuple(zip(tensor.shape, tensor.stride()))  # noqa: B905 (`strict` is slow)
        if len(axes) > _MOST_AXES:
            return _of_a_plain_copy(tensor)
    fmt = fmt or FORMATS[_BY_WIDTH[tensor.itemsize]]
    if not is_on_gpu:
        return _new_memory((address, fmt, size, axes, HOST, 0, tensor))
    device = tensor.get_device()
    return _new_memory((address, fmt, size, axes, device, _current_stream(device), tensor))


@functools.cache
def compiled_reader(speedups: ModuleType, device: int) -> Any:
    """Give `rows` of kernels/speedups/tensors.h. It leaves all but plain tensors of real numbers to `memory_of`."""
    formats = {dtype: (fmt.name, KERNEL_TYPES[fmt.name]) for dtype, fmt in _FORMATS.items() if fmt.lanes == 1}
    return speedups.reader(*_PLAIN, formats, _current_stream, is_capturing, device, launcher(device).for_native_code())


def storage_of(tensor: Any) -> Any:
    """Give None where it has none of its own."""
    if type(tensor) not in _PLAIN and has_own_dispatch(type(tensor)):
        return None
    try:
        return tensor.untyped_storage()
    except RuntimeError:
        return None


def is_shard(tensor: Any) -> bool:
    """Whether other ranks hold other parts of it: under FSDP, as a DTensor, or in Megatron's and DeepSpeed's ways."""
    marks = vars(tensor)
    if marks.get("_is_flat_param") or marks.get("_fsdp_flattened") or marks.get("tensor_model_parallel"):
        return True
    return "ds_id" in marks or any(not placement.is_replicate() for placement in getattr(tensor, "placements", ()))


def _of_a_plain_copy(tensor: Any) -> Memory | None:
    """Without CuPy, that copy is on the host, and waits for the GPU."""
    if is_capturing():
        return None
    with torch._C._DisableTorchDispatch():
        if tensor.is_nested:
            return memory_of(tensor.values())
        if not is_strided(tensor):
            return memory_of((FRAMEWORK.parts(tensor) or [("", None)])[0][1])
        plain = tensor.detach().resolve_conj().resolve_neg().contiguous()
        return memory_of(plain if plain.is_cuda and _has_cupy() else plain.cpu())


def _of_wrapper(tensor: Any) -> Memory | None:
    """A DTensor stands for this rank's part, and a quantized one for its packed values."""
    is_in_flight = type(tensor).__name__ == "AsyncCollectiveTensor"
    names = [] if is_in_flight or not hasattr(tensor, "__tensor_flatten__") else tensor.__tensor_flatten__()[0]
    return memory_of(getattr(tensor, names[0])) if names else None
