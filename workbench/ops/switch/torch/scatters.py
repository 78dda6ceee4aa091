"""Sums by index. PyTorch's deterministic form adds all the values of an index in one thread, which is slow.

What does not fit here, or is a mistake, is left to that form.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from workbench import ops
from workbench.core.errors import WorkbenchError
from workbench.ops.switch.bins import mostly_untouched
from workbench.ops.switch.route import UNCHANGED, AnyCallable
from workbench.ops.switch.torch.launch import C_TYPES, Tensor, wide_type
from workbench.ops.switch.torch.overrides import Override
from workbench.ops.switch.torch.sorted_rows import MOST_ROWS, add_rows, keys_of

_MANY_SCALARS = 1 << 21  # from here on, a sort costs more than the exact sum's wait for the GPU


def _index_add(
    in_place: bool, _: AnyCallable, target: Tensor, dim: int, index: Tensor, values: Tensor, alpha: Any = 1
) -> Any:
    if index.dim() != 1 or isinstance(alpha, complex) or not _fit(target, dim, index, values):
        return UNCHANGED
    return _added(target if in_place else target.clone(), dim, index, values, factor=float(alpha))


def _scatter_add(in_place: bool, _: AnyCallable, target: Tensor, dim: int, index: Tensor, values: Tensor) -> Any:
    """Graph networks expand one index over each row."""
    if index.shape != values.shape or not index.numel() or not -index.dim() <= dim < index.dim():
        return UNCHANGED
    dim %= index.dim()
    if any(axis != dim and index.stride(axis) and length > 1 for axis, length in enumerate(index.shape)):
        return UNCHANGED
    index = index.as_strided((index.shape[dim],), (index.stride(dim),))
    if not _fit(target, dim, index, values):
        return UNCHANGED
    return _added(target if in_place else target.clone(), dim, index, values)


def _index_put(
    _: AnyCallable, target: Tensor, indices: list[Any], values: Tensor, accumulate: bool = False, _unsafe: bool = False
) -> Any:
    """The gradient of `table[index]`."""
    if not accumulate or len(indices) != 1 or (index := indices[0]) is None:
        return UNCHANGED
    if not index.dim() or values.shape != index.shape + target.shape[1:]:
        return UNCHANGED
    index, values = index.flatten(), values.flatten(0, index.dim() - 1)
    return _added(target, 0, index, values, wraps=True) if _fit(target, 0, index, values) else UNCHANGED


def _bincount(original: AnyCallable, index: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Any:
    if weights is None:
        return UNCHANGED
    if index.dim() != 1 or not index.numel() or index.is_floating_point() or minlength < 0:
        return original(index, None, minlength)  # an error in PyTorch's own words, or zeros
    if (weights.shape, weights.device) != (index.shape, index.device):
        raise RuntimeError("bincount: weights should be 1-d, and have the length and the device of the input")
    lowest, highest = torch.stack(index.aminmax()).tolist()
    if lowest < 0:
        return original(index, None, minlength)
    weights = weights if weights.dtype == torch.float32 else weights.double()  # as PyTorch does
    return _exact_totals(index, weights, max(highest + 1, minlength))


def _fit(target: Tensor, dim: int, index: Tensor, values: Tensor) -> bool:
    if not -target.dim() <= dim < target.dim():
        return False
    shape = list(target.shape)
    size, shape[dim] = shape[dim], index.numel()
    return (
        list(values.shape) == shape
        and values.numel() > 0
        and 0 < size <= MOST_ROWS
        and not mostly_untouched(index.numel(), size)
        and target.dtype in C_TYPES
        and values.dtype == target.dtype
        and index.dtype in (torch.int32, torch.int64)
        and target.device == index.device == values.device
        and (target.is_contiguous() or 0 not in target.stride())
        and not torch._C._is_alias_of(target, values)
    )


def _added(target: Tensor, dim: int, index: Tensor, values: Tensor, factor: float = 1.0, wraps: bool = False) -> Tensor:
    rows, values = (target.movedim(dim, 0), values.movedim(dim, 0)) if dim else (target, values)
    size = rows.shape[0]
    if values.numel() == index.numel() >= _MANY_SCALARS and not (target.is_cuda and _is_capturing(target)):
        index = torch.where(index < 0, index + size, index) if wraps else index
        try:
            totals = _exact_totals(index, values.flatten().to(wide_type(values.dtype)), size)
        except WorkbenchError as error:
            raise IndexError(str(error)) from None
        rows.add_(totals.view(rows.shape), alpha=factor)
        return target
    dense = rows.contiguous()
    add_rows(dense, keys_of(index, size, wraps=wraps), values.contiguous(), factor=factor)
    if dense is not rows:
        rows.copy_(dense)
    return target


def _is_capturing(tensor: Tensor) -> bool:
    with torch.cuda.device(tensor.device):
        return bool(torch.cuda.is_current_stream_capturing())


def _exact_totals(index: Tensor, values: Tensor, size: int) -> Tensor:
    with _cupy_following(values):
        totals = ops.scatter_add(index.contiguous(), values.detach().contiguous(), size)
        return torch.from_dlpack(totals).clone()  # into PyTorch's memory, which can be resized and shared


@contextmanager
def _cupy_following(tensor: Tensor) -> Iterator[None]:
    """Make PyTorch's current stream on the tensor's device CuPy's too."""
    if not tensor.is_cuda:
        yield
        return
    import cupy

    with (
        torch.cuda.device(tensor.device),
        cupy.cuda.Device(tensor.get_device()),
        cupy.cuda.Stream.from_external(torch.cuda.current_stream()),
    ):
        yield


OVERRIDES = (
    Override("index_add", partial(_index_add, False)),
    Override("index_add_", partial(_index_add, True)),
    Override("scatter_add", partial(_scatter_add, False)),
    Override("scatter_add_", partial(_scatter_add, True)),
    Override("_index_put_impl_", _index_put),
    Override("bincount", _bincount),
)
