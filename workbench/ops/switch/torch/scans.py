"""`cumprod` and `logcumsumexp` of a vector. PyTorch's mode fixes the order of `cumsum` only, and lets these vary."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch

from workbench.ops.switch.route import UNCHANGED, AnyCallable
from workbench.ops.switch.torch.launch import Tensor
from workbench.ops.switch.torch.overrides import Override

_ROW = 1024  # part of the order of operations


def _scan(
    scan: AnyCallable,
    combine: AnyCallable,
    _: AnyCallable,
    values: Tensor,
    dim: int,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Any:
    dtype = dtype or (values if out is None else out).dtype
    is_vector = -values.dim() <= dim < values.dim() and values.numel() == values.shape[dim] > 2
    if not is_vector or not (dtype.is_floating_point or dtype.is_complex) or (out is not None and out.dtype != dtype):
        return UNCHANGED
    result = _by_rows(scan, combine, values.flatten().to(dtype)).view(values.shape)
    return result if out is None else out.resize_(values.shape).copy_(result)


def _by_rows(scan: AnyCallable, combine: AnyCallable, values: Tensor) -> Tensor:
    """PyTorch scans the rows of a matrix in a fixed order, if there are at least two."""
    count = values.numel()
    if count < 2:
        return values
    width = min(_ROW, math.ceil(count / 2))
    rows = scan(torch.nn.functional.pad(values, (0, -count % width)).view(-1, width), 1)
    rows[1:] = combine(_by_rows(scan, combine, rows[:-1, -1])[:, None], rows[1:])
    return rows.flatten()[:count]


_product = partial(_scan, torch.cumprod, torch.mul)
_log_sum = partial(_scan, torch.logcumsumexp, torch.logaddexp)

OVERRIDES = (
    Override("cumprod", _product),
    Override("cumprod.out", _product),
    Override(
        "cumprod_", lambda original, values, dim, **options: _product(original, values, dim, **options, out=values)
    ),
    Override("_logcumsumexp", _log_sum),
    Override("_logcumsumexp.out", _log_sum),
)
