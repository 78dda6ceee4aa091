"""Lays out an override's results as PyTorch's meta function says, since `torch.compile` builds its code on that."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import torch

from workbench.ops.switch.route import UNCHANGED, AnyCallable
from workbench.ops.switch.torch.launch import Tensor


class _Described(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any


def with_promised_strides(name: str, replacement: AnyCallable) -> AnyCallable:
    """For the operation "name" or "name.overload". A replacement gives contiguous results for contiguous inputs."""
    packet, _, overload = name.partition(".")
    operation = getattr(getattr(torch.ops.aten, packet), overload or "default")
    if operation._schema.is_mutable or torch.Tag.dynamic_output_shape in operation.tags:
        return replacement

    def laid_out(original: AnyCallable, /, *args: Any, **kwargs: Any) -> Any:
        result = replacement(original, *args, **kwargs)
        if result is UNCHANGED or not any(map(_may_change_the_layout, args)):
            return result
        strides = _promised(operation, tuple(map(_described, args)), tuple(kwargs.items()))
        return tuple(map(_restrided, result, strides)) if isinstance(result, tuple) else _restrided(result, strides[0])

    return laid_out


def _may_change_the_layout(argument: Any) -> bool:
    """An image with one channel or one pixel can be contiguous and channels-last at once. Indices never count."""
    if not isinstance(argument, torch.Tensor) or not (argument.is_floating_point() or argument.is_complex()):
        return False
    return not argument.is_contiguous() or (argument.dim() > 3 and 1 in argument.shape[1:])


def _described(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        return _Described(tuple(argument.shape), argument.stride(), argument.dtype)
    return tuple(argument) if isinstance(argument, list) else argument


@functools.lru_cache(maxsize=4096)
def _promised(operation: Any, args: tuple[Any, ...], options: tuple[tuple[str, Any], ...]) -> list[Any]:
    """Many meta functions are written in Python, and take longer than our kernels."""
    try:
        with torch._C.DisableTorchFunction():
            outputs = operation(*map(_on_meta, args), **dict(options))
    except NotImplementedError:  # it has none, so the compiler tries it on dense copies, and must get one layout
        return [None] * len(operation._schema.returns)
    return [None if each is None else each.stride() for each in (outputs if isinstance(outputs, tuple) else [outputs])]


def _on_meta(argument: Any) -> Any:
    if not isinstance(argument, _Described):
        return argument
    return torch.empty_strided(argument.shape, argument.strides, dtype=argument.dtype, device="meta")


def _restrided(result: Tensor | None, strides: tuple[int, ...] | None) -> Tensor | None:
    if result is None or result.stride() == strides:
        return result
    if strides is None:
        return result.contiguous()
    if all(ours == theirs or n == 1 for ours, theirs, n in zip(result.stride(), strides, result.shape, strict=True)):
        return result.as_strided(result.shape, strides)
    return result.new_empty_strided(result.shape, strides).copy_(result)
