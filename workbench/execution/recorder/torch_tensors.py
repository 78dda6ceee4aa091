"""Finds the memory of PyTorch's tensors, without an operation that the program could notice."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from workbench.core.bits import FORMATS
from workbench.core.devices import gpu_available
from workbench.core.fingerprints.fingerprint import Memory
from workbench.core.frameworks.torch import FRAMEWORK, has_own_dispatch, lies_in_its_storage

_FORMATS = {
    getattr(torch, name): fmt for name, fmt in FORMATS.items() if isinstance(getattr(torch, name, 0), torch.dtype)
}
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_BY_WIDTH = {1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64", 16: "complex128"}
_MOST_AXES, _MOST_DEPTH = 7, 4
_is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor


def tensors_in(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Look into what models are given and return: sequences, mappings and dataclasses."""
    if isinstance(value, torch.Tensor):
        yield path, value
    elif value is None or depth == _MOST_DEPTH:
        return
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value if value and not isinstance(value[0], str) else ()):
            yield from tensors_in(item, f"{path}[{index}]", depth + 1)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from tensors_in(item, f"{path}[{key!r}]", depth + 1)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            yield from tensors_in(getattr(value, field.name, None), f"{path}.{field.name}", depth + 1)


def memory_of(tensor: Any) -> Memory | None:
    """Give None for a tensor that has no values now, as while it is traced or FSDP has freed it."""
    if type(tensor) not in _PLAIN and has_own_dispatch(type(tensor)):
        return _of_wrapper(tensor)
    if tensor.is_meta or _is_wrapped(tensor) or isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin):
        return None
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        with torch._C._DisableTorchDispatch():
            values = tensor.values() if tensor.is_nested else (FRAMEWORK.parts(tensor) or [("", None)])[0][1]
        return memory_of(values)
    if tensor._is_zerotensor() or not (tensor.untyped_storage().nbytes() or tensor.numel() == 0):
        return None
    is_on_gpu = tensor.is_cuda and gpu_available()
    if tensor.is_conj() or tensor.is_neg() or tensor.dim() > _MOST_AXES or not (is_on_gpu or tensor.is_cpu):
        with torch._C._DisableTorchDispatch():
            plain = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
            return memory_of(plain if is_on_gpu else plain.cpu())
    axes: tuple[Any, ...] = ()
    if not tensor.is_contiguous():
        if not lies_in_its_storage(tensor):
            return None
        axes = tuple(zip(tensor.shape, tensor.stride(), strict=True))
    fmt = _FORMATS.get(tensor.dtype) or FORMATS[_BY_WIDTH[tensor.element_size()]]
    if not is_on_gpu:
        return Memory(tensor.data_ptr(), fmt, tensor.numel(), axes, owner=tensor)
    device = tensor.get_device()
    stream = torch._C._cuda_getCurrentRawStream(device)
    return Memory(tensor.data_ptr(), fmt, tensor.numel(), axes, device, stream, tensor)


def is_shard(tensor: Any) -> bool:
    """Whether other ranks hold other parts of it: under FSDP, as a DTensor, or in Megatron's and DeepSpeed's ways."""
    marks = vars(tensor)
    if marks.get("_is_flat_param") or marks.get("_fsdp_flattened") or marks.get("tensor_model_parallel"):
        return True
    return "ds_id" in marks or any(not placement.is_replicate() for placement in getattr(tensor, "placements", ()))


def _of_wrapper(tensor: Any) -> Memory | None:
    """A DTensor stands for this rank's part, and a quantized one for its packed values."""
    is_in_flight = type(tensor).__name__ == "AsyncCollectiveTensor"
    names = [] if is_in_flight or not hasattr(tensor, "__tensor_flatten__") else tensor.__tensor_flatten__()[0]
    return memory_of(getattr(tensor, names[0])) if names else None
