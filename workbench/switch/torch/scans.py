"""`cumprod` and `logcumsumexp` of a vector. PyTorch's mode fixes the order of `cumsum` only, and lets these vary."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch

from workbench.switch.route import UNCHANGED, AnyCallable
from workbench.switch.torch.launch import Tensor
from workbench.switch.torch.overrides import Override

_ROW = 1024  # part of the order of operations


def _scan(combine: AnyCallable, original: AnyCallable, values: Tensor, dim: int, **options: Any) -> Any:
    dtype = options.get("dtype") or values.dtype
    is_vector = -values.dim() <= dim < values.dim() and values.numel() == values.shape[dim] > 2
    if not is_vector or not (dtype.is_floating_point or dtype.is_complex):
        return UNCHANGED
    return _by_rows(combine, original, values.flatten().to(dtype)).view(values.shape)


def _by_rows(combine: AnyCallable, original: AnyCallable, values: Tensor) -> Tensor:
    """PyTorch scans the rows of a matrix in a fixed order, if there are at least two."""
    count = values.numel()
    if count < 2:
        return values
    width = min(_ROW, math.ceil(count / 2))
    rows = original(torch.nn.functional.pad(values, (0, -count % width)).view(-1, width), 1)
    rows[1:] = combine(_by_rows(combine, original, rows[:-1, -1])[:, None], rows[1:])
    return rows.flatten()[:count]


def _in_place(original: AnyCallable, values: Tensor, dim: int, **options: Any) -> Any:
    if options.get("dtype") not in (None, values.dtype):
        return UNCHANGED
    result = _scan(torch.mul, torch.cumprod, values, dim)
    return result if result is UNCHANGED else values.copy_(result)


OVERRIDES = (
    Override("cumprod", partial(_scan, torch.mul)),
    Override("cumprod_", _in_place),
    Override("_logcumsumexp", partial(_scan, torch.logaddexp)),
)
