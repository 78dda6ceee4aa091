"""`nll_loss` and `cross_entropy` on images."""

from __future__ import annotations

from typing import Any

import torch

from workbench.ops.switch.route import UNCHANGED, AnyCallable
from workbench.ops.switch.torch.launch import C_TYPES, Tensor, launch, wide_type
from workbench.ops.switch.torch.overrides import Override

_NONE, _MEAN, _SUM = range(3)  # as PyTorch numbers the reductions
_MOST_PARTS = 1 << 16  # part of the order of additions


def _forward(
    original: AnyCallable, scores: Tensor, labels: Tensor, weights: Tensor | None, reduction: int, ignored: int
) -> Any:
    if reduction == _NONE:
        return UNCHANGED
    if not _fit(scores, labels, weights):
        original(scores, labels, weights, _NONE, ignored)  # for PyTorch's own words; with a reduction it only refuses
        return UNCHANGED
    loss, total_weight = _sums(scores, labels, weights, ignored)
    loss = loss / total_weight if reduction == _MEAN else loss
    return loss.to(scores.dtype), total_weight.to(scores.dtype, copy=True)  # compiled code wants it aligned


def _backward(
    original: AnyCallable,
    grad: Tensor,
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Any:
    """The total weight of one image of 256 × 256 overflows float16, and PyTorch's gradient is then zero."""
    if reduction != _MEAN or scores.dtype != torch.float16 or not _fit(scores, labels, weights):
        return UNCHANGED
    share = grad.float() / _sums(scores, labels, weights, ignored)[1]
    shares = share.expand(scores.shape[1]) if weights is None else share * weights.float()
    return original(torch.ones_like(grad), scores.contiguous(), labels, shares.half(), _SUM, ignored, total_weight)


def _fit(scores: Tensor, labels: Tensor, weights: Tensor | None) -> bool:
    return (
        scores.dim() == 4
        and scores.dtype in C_TYPES
        and (labels.shape, labels.dtype, labels.device)
        == (scores.shape[:1] + scores.shape[2:], torch.int64, scores.device)
        and (
            weights is None
            or (weights.numel(), weights.dtype, weights.device) == (scores.shape[1], scores.dtype, scores.device)
        )
    )


def _sums(scores: Tensor, labels: Tensor, weights: Tensor | None, ignored: int) -> tuple[Tensor, Tensor]:
    _, classes, height, width = scores.shape
    count = labels.numel()
    parts = min(count, _MOST_PARTS)
    sums = scores.new_empty((2, parts), dtype=wide_type(scores.dtype))
    inputs = (scores.contiguous(), labels.contiguous(), None if weights is None else weights.contiguous())
    arguments = (*inputs, count, classes, height * width, ignored, sums, parts)
    launch("nll_loss", "partial_losses", parts, *arguments, ELEMENT=C_TYPES[scores.dtype])
    return sums.sum(1).unbind()


OVERRIDES = (Override("nll_loss2d_forward", _forward), Override("nll_loss2d_backward", _backward))
