"""The gradients of max pooling."""

from __future__ import annotations

from functools import lru_cache, partial

import torch

from workbench.ops.switch.route import AnyCallable
from workbench.ops.switch.torch.launch import C_TYPES, Tensor, is_channels_last, launch, per_axis
from workbench.ops.switch.torch.overrides import Override

Windows = tuple[tuple[int, int, int], ...]
"""The span, stride and padding along each axis."""

_ADAPTIVE = (0, 0, 0)


@lru_cache(maxsize=256)
def _axis_arguments(inputs: tuple[int, ...], outputs: tuple[int, ...], windows: Windows) -> tuple[int, ...]:
    axes = len(windows)
    described = zip(inputs[-axes:], outputs[-axes:], windows, strict=True)
    return (1, 1, 1, 1, 0) * (3 - axes) + tuple(n for *lengths, window in described for n in (*lengths, *window))


def _gathered(grad: Tensor, images: Tensor, winners: Tensor, windows: Windows) -> Tensor:
    if not (count := grad.numel()):
        return torch.zeros_like(images)
    numbers = _axis_arguments(images.shape, grad.shape, windows)
    channels_last = is_channels_last(images) and images.dim() == len(windows) + 2
    if channels_last:
        grad, images, winners = (each.movedim(1, -1) for each in (grad, images, winners))
    result, inner = grad.new_zeros(images.shape), images.shape[-1] if channels_last else 1
    arguments = (grad.contiguous(), winners.contiguous(), result, count, inner, *numbers)
    launch("max_pooling", "max_pooling", count, *arguments, ELEMENT=C_TYPES[grad.dtype])
    return result.movedim(-1, 1) if channels_last else result


def _sliding(
    _: AnyCallable,
    grad: Tensor,
    images: Tensor,
    size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    _ceil_mode: bool,
    winners: Tensor,
) -> Tensor:
    spans = [(n - 1) * step + 1 for n, step in zip(per_axis(size, 3), per_axis(dilation, 3), strict=True)]
    windows = zip(spans, per_axis(stride or size, 3), per_axis(padding, 3), strict=True)
    return _gathered(grad, images, winners, tuple(windows))


def _adaptive(axes: int, _: AnyCallable, grad: Tensor, images: Tensor, winners: Tensor) -> Tensor:
    return _gathered(grad, images, winners, (_ADAPTIVE,) * axes)


def _fractional(_: AnyCallable, grad: Tensor, images: Tensor, size: list[int], __: object, winners: Tensor) -> Tensor:
    """Its windows are random, so this takes PyTorch's sorting scatter."""
    axes = len(size)
    result = grad.new_zeros(images.shape)
    result.flatten(-axes).scatter_add_(-1, winners.flatten(-axes), grad.flatten(-axes))
    return result


OVERRIDES = (
    Override("max_pool3d_with_indices_backward", _sliding),
    *(Override(f"adaptive_max_pool{axes}d_backward", partial(_adaptive, axes)) for axes in (2, 3)),
    *(Override(f"fractional_max_pool{axes}d_backward", _fractional) for axes in (2, 3)),
)
