"""The gradients of interpolation, average pooling and padding, which act on each axis separately."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from workbench.ops.switch.route import UNCHANGED, AnyCallable
from workbench.ops.switch.torch.launch import C_TYPES, Tensor, is_channels_last, launch, per_axis, wide_type
from workbench.ops.switch.torch.overrides import Override

_LINEAR, _CUBIC = 2, 4  # taps along an axis
_SHARING = 4  # as in kernels/torch/resampling.cu


def _gathered(kernel: str, grad: Tensor, shape: Sequence[int], options: Sequence[tuple[Any, ...]]) -> Tensor:
    """The gradient of an input of that `shape`. The kernel runs for each of the last axes, with its options."""
    if grad.is_complex():
        return torch.complex(*(_gathered(kernel, part, shape, options) for part in (grad.real, grad.imag)))
    first_axis, dtype = len(shape) - len(options), grad.dtype
    channels_last = first_axis == 2 and is_channels_last(grad)
    grad = grad.movedim(1, -1) if channels_last else grad.contiguous()
    for done, (inputs, axis_options) in enumerate(zip(shape[first_axis:], options, strict=True), 1):
        axis, sizes = first_axis - channels_last + done - 1, list(grad.shape)
        outputs, sizes[axis] = sizes[axis], inputs
        result = grad.new_empty(sizes, dtype=dtype if done == len(options) else wide_type(dtype))
        outers, inner = math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])
        threads = -(-outers // _SHARING) * inputs * inner
        types = {"ELEMENT": C_TYPES[grad.dtype], "RESULT": C_TYPES[result.dtype]}
        launch("resampling", kernel, threads, grad, result, outers, inner, inputs, outputs, *axis_options, **types)
        grad = result
    return grad.movedim(-1, 1) if channels_last else grad


def _interpolation(
    taps: int,
    antialias: bool,
    _: AnyCallable,
    grad: Tensor,
    output_size: list[int],
    shape: list[int],
    align_corners: bool,
    *factors: float | None,
) -> Tensor:
    if list(shape) == list(grad.shape):  # PyTorch then copies, whatever the factors
        return grad.clone()
    factors += (None,) * (len(output_size) - len(factors))
    scales = map(partial(_scale, align_corners), shape[2:], output_size, factors)
    if antialias:
        return _gathered("antialiasing", grad, shape, [(scale, taps) for scale in scales])
    return _gathered("interpolation", grad, shape, [(scale, taps, align_corners) for scale in scales])


def _scale(align_corners: bool, inputs: int, outputs: int, factor: float | None) -> float:
    """The distance between two outputs, in inputs."""
    if align_corners:
        return (inputs - 1) / (outputs - 1) if outputs > 1 else 0.0
    return 1 / factor if factor and factor > 0 else inputs / outputs


def _average(
    _: AnyCallable,
    grad: Tensor,
    images: Tensor,
    size: list[int],
    stride: list[int],
    padding: list[int],
    _ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    windows = (per_axis(values, 3) for values in (size, stride or size, padding))
    divisors = (divisor, 1, 1) if divisor else (0, 0, 0)
    return _gathered("average", grad, images.shape, list(zip(*windows, [counts_padding] * 3, divisors, strict=True)))


def _adaptive_average(axes: int, _: AnyCallable, grad: Tensor, images: Tensor) -> Tensor:
    if not grad.numel():
        return torch.zeros_like(images)
    return _gathered("adaptive_average", grad, images.shape, [()] * axes)


def _padding(kernel: str, _: AnyCallable, grad: Tensor, images: Tensor, padding: list[int]) -> Tensor:
    return _gathered(kernel, grad, images.shape, [(before,) for before in reversed(padding[::2])])


def _reflection_of_images(original: AnyCallable, grad: Tensor, images: Tensor, padding: list[int]) -> Any:
    """PyTorch's own deterministic form is fast, but loses a term for an input that is mirrored at both ends."""
    axes = zip(padding[::2], padding[1::2], (images.shape[-1], images.shape[-2]), strict=True)
    if min(padding) >= 0 and all(before + after < length - 1 for before, after, length in axes):
        return UNCHANGED
    return _padding("reflection", original, grad, images, padding)


OVERRIDES = (
    Override("upsample_linear1d_backward", partial(_interpolation, _LINEAR, False)),
    Override("upsample_bilinear2d_backward", partial(_interpolation, _LINEAR, False)),
    Override("upsample_trilinear3d_backward", partial(_interpolation, _LINEAR, False)),
    Override("upsample_bicubic2d_backward", partial(_interpolation, _CUBIC, False)),
    Override("_upsample_bilinear2d_aa_backward", partial(_interpolation, _LINEAR, True)),
    Override("_upsample_bicubic2d_aa_backward", partial(_interpolation, _CUBIC, True)),
    Override("avg_pool3d_backward", _average),
    *(Override(f"_adaptive_avg_pool{axes}d_backward", partial(_adaptive_average, axes)) for axes in (2, 3)),
    Override("reflection_pad2d_backward", _reflection_of_images),
    *(Override(f"reflection_pad{axes}d_backward", partial(_padding, "reflection")) for axes in (1, 3)),
    *(Override(f"replication_pad{axes}d_backward", partial(_padding, "replication")) for axes in (1, 2, 3)),
)
