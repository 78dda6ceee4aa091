"""Runs the kernels of kernels/torch/ on tensors, on PyTorch's current stream. Their memory is PyTorch's too."""

from __future__ import annotations

import functools
import struct
from typing import Any

import torch

from workbench.core.cuda import nvrtc
from workbench.core.cuda.launching import launch_words

Tensor = Any

C_TYPES = {torch.float16: "Half", torch.bfloat16: "BFloat", torch.float32: "float", torch.float64: "double"}

_BLOCK = 256
_MOST_BLOCKS = 1 << 22  # beyond that, each thread takes several elements


def wide_type(dtype: Any) -> Any:
    """What the kernels accumulate in."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def launch(file: str, name: str, threads: int, *arguments: Any, **defines: Any) -> None:
    """Each argument is a tensor, None, an integer or a float, for a parameter of 64 bits. The first is a tensor."""
    if threads:
        _launch(file, name, threads, arguments, defines)


def _launch(file: str, name: str, threads: int, arguments: tuple[Any, ...], defines: dict[str, Any]) -> None:
    """The kernels take microseconds, so this avoids torch.cuda's wrappers, which take longer."""
    device = arguments[0].get_device()
    if device != torch._C._cuda_getDevice():
        with torch.cuda.device(device):
            return _launch(file, name, threads, arguments, defines)
    words = tuple([each if type(each) is int else _word(each) for each in arguments])
    block = defines.get("BLOCK", _BLOCK)
    kernel, blocks = _kernel(device, file, name, *defines.items()), min(-(-threads // block), _MOST_BLOCKS)
    launch_words(kernel, blocks, block, words, stream=torch._C._cuda_getCurrentRawStream(device))


@functools.cache
def _kernel(_device: int, file: str, name: str, *defines: tuple[str, Any]) -> Any:
    return nvrtc.kernel(f"torch/{file}.cu", name, **dict(defines))


def _word(argument: Any) -> int:
    if isinstance(argument, torch.Tensor):
        return argument.data_ptr()
    return struct.unpack("q", struct.pack("d", argument))[0] if isinstance(argument, float) else int(argument or 0)


def is_channels_last(tensor: Tensor) -> bool:
    return tensor.dim() > 3 and not tensor.is_contiguous() and tensor.movedim(1, -1).is_contiguous()


def per_axis(values: list[int], axes: int) -> list[int]:
    """PyTorch lets one number stand for all axes."""
    return list(values) * (axes // len(values))
