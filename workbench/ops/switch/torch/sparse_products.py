"""Products of a sparse and a dense matrix. PyTorch's mode leaves them to cuSPARSE, which adds with atomics."""

from __future__ import annotations

from typing import Any

import torch

from workbench.ops.switch.route import UNCHANGED, AnyCallable, Unfixable
from workbench.ops.switch.torch.launch import C_TYPES, Tensor
from workbench.ops.switch.torch.overrides import Override
from workbench.ops.switch.torch.sorted_rows import MOST_ROWS, add_rows, keys_of

_LAYOUTS = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)


def _addmm(
    _: AnyCallable, bias: Tensor, left: Tensor, right: Tensor, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
) -> Any:
    """`beta * bias + alpha * left @ right`, where `right` may be a vector."""
    sparse, dense = (left, right) if right.layout == torch.strided else (right, left)
    denses = (bias, dense) if out is None else (bias, dense, out)
    if any((each.layout, each.dtype, each.device) != (torch.strided, sparse.dtype, sparse.device) for each in denses):
        return UNCHANGED
    if right.dim() not in (1, 2) or left.dim() != 2 or left.shape[1] != right.shape[0]:
        return UNCHANGED
    if not (sparse._nnz() and dense.numel() and (sparse.is_floating_point() or sparse.is_complex())):
        return UNCHANGED
    if (
        sparse.layout not in _LAYOUTS
        or sparse.dense_dim()
        or sparse.dtype not in C_TYPES
        or max(sparse.shape) > MOST_ROWS
    ):
        raise Unfixable("cuSPARSE may add with atomics. Use a COO, CSR or CSC matrix of real numbers.")
    shape = left.shape[:1] + right.shape[1:]
    start = (bias * beta if beta else torch.zeros_like(bias)).expand(shape)  # a beta of 0 also drops NaNs
    rows, columns, values = _entries(sparse)
    if sparse is right:
        rows, columns, dense, start = columns, rows, dense.T, start.T
    result = start.clone(memory_format=torch.contiguous_format)
    keys, sources = keys_of(rows, len(result), wraps=False), keys_of(columns, len(dense), wraps=False)
    add_rows(result, keys, dense.contiguous(), values, sources, float(alpha))
    result = result.T if sparse is right else result
    return result.contiguous() if out is None else out.resize_(shape).copy_(result)


def _in_place(original: AnyCallable, bias: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Any:
    result = _addmm(original, bias, left, right, **factors)
    return result if result is UNCHANGED else bias.copy_(result)


def _entries(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Rows, columns and values. Duplicates need no coalescing."""
    if matrix.layout == torch.sparse_coo:
        return *matrix._indices(), matrix._values()
    by_rows = matrix.layout == torch.sparse_csr
    parts = (matrix.crow_indices(), matrix.col_indices()) if by_rows else (matrix.ccol_indices(), matrix.row_indices())
    return *torch._convert_indices_from_csr_to_coo(*parts, transpose=not by_rows), matrix.values()


OVERRIDES = (
    Override("addmm", _addmm, layout="Sparse"),
    Override("addmm_", _in_place, layout="Sparse"),
    Override("addmm.out", _addmm, layout="Sparse"),
    Override("addmm.out", _addmm, layout="SparseCsr"),
    Override("addmv.out", _addmm, layout="SparseCsr"),
)
