"""The gradients of `grid_sample`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from workbench.core.errors import WorkbenchError
from workbench.ops.switch.route import AnyCallable
from workbench.ops.switch.torch.launch import C_TYPES, Tensor, is_channels_last, launch, wide_type
from workbench.ops.switch.torch.overrides import Override
from workbench.ops.switch.torch.sorted_rows import MOST_ROWS, add_rows, write_planes

_BILINEAR, _ZEROS = 0, 0  # as PyTorch numbers the modes and the paddings
_AXIS_TAPS = (2, 1, 4)  # for bilinear, nearest and bicubic


def _gradients(
    _: AnyCallable,
    grad: Tensor,
    images: Tensor,
    grid: Tensor,
    mode: int,
    padding: int,
    align_corners: bool,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, Tensor | None]:
    if not grad.numel():
        return torch.zeros_like(images), torch.zeros_like(grid)
    batch, channels, *lengths = images.shape
    if (pixels := batch * math.prod(lengths)) > MOST_ROWS:
        raise WorkbenchError(f"wb.deterministic() takes {MOST_ROWS:,} pixels in grid_sample, not {pixels:,}.")
    axes, count = len(lengths), grad.numel() // channels
    defines = {"ELEMENT": C_TYPES[grad.dtype], "AXES": axes, "AXIS_TAPS": _AXIS_TAPS[mode]}
    common = (grid.contiguous(), count, count // batch, *[*reversed(lengths), 1][:3], padding, align_corners)
    of_images = of_grid = None
    if wanted[0]:
        keys = grid.new_empty(count * _AXIS_TAPS[mode] ** axes, dtype=torch.int32)
        weights = torch.empty_like(keys, dtype=wide_type(grad.dtype))
        launch("grid_sampling", "list_taps", count, *common, keys, weights, **defines)
        rows = grad.movedim(1, -1).contiguous()
        if is_channels_last(images):
            totals = grad.new_zeros(batch, *lengths, channels)
            add_rows(totals.view(pixels, channels), keys, rows, weights)
            of_images = totals.movedim(-1, 1)
        else:
            of_images = grad.new_empty(images.shape)
            write_planes(of_images, keys, rows, weights)
    if wanted[1]:
        of_grid = grid.new_empty(grid.shape)
        arguments = (*common, grad.contiguous(), images.contiguous(), channels, of_grid)
        launch("grid_sampling", "grid_gradient", count, *arguments, **defines)
    return of_images, of_grid


def _for_cudnn(original: AnyCallable, images: Tensor, grid: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    """PyTorch gives these options to cuDNN, whose atomics its mode does not refuse."""
    return _gradients(original, grad, images, grid, _BILINEAR, _ZEROS, True, (True, True))


OVERRIDES = (
    Override("grid_sampler_2d_backward", _gradients),
    Override("grid_sampler_3d_backward", _gradients),
    Override("cudnn_grid_sampler_backward", _for_cudnn),
)
