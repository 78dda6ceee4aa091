"""Sums of a sparse matrix's duplicate entries, which CuPy adds atomically."""

from __future__ import annotations

from typing import Any

from workbench import ops
from workbench.core.arrays import Array, array_module
from workbench.ops.switch.bins import totals
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Probe, Route


def merged_entries(row: Array, col: Array, data: Array) -> tuple[Array, Array, Array]:
    """The entries in row-major order, with each set of duplicates replaced by its exact sum."""
    xp = array_module(data)
    order = xp.lexsort(xp.stack([col, row]))
    row, col, data = row[order], col[order], data[order]
    first = xp.ones(data.size, bool)
    first[1:] = (row[1:] != row[:-1]) | (col[1:] != col[:-1])
    if first.all():
        return row, col, data
    row, col = row[first], col[first]
    return row, col, totals(xp.cumsum(first) - 1, data, row.size)


def _sum_duplicates(original: AnyCallable, matrix: Any) -> Any:
    if matrix.has_canonical_format or matrix.dtype.kind not in "fc" or not matrix.nnz:
        return UNCHANGED
    matrix.row, matrix.col, matrix.data = merged_entries(matrix.row, matrix.col, matrix.data)
    matrix.has_canonical_format = True
    return None


def _element(original: AnyCallable, data: Array, indices: Array, wanted: Any, answer: Array) -> Any:
    """`matrix[i, j]`, given the row, in which `j` may stand several times."""
    if data.dtype.kind != "f" or data.size < 3:
        return UNCHANGED
    answer[...] = ops.sum(array_module(data).where(indices == wanted, data, 0))
    return answer


def _complex_element(
    original: AnyCallable, real: Array, imag: Array, indices: Array, wanted: Any, real_answer: Array, imag_answer: Array
) -> Any:
    if _element(original, real, indices, wanted, real_answer) is UNCHANGED:
        return UNCHANGED
    return real_answer, _element(original, imag, indices, wanted, imag_answer)


def _row(cupy: Any, columns: list[int], dtype: type = float) -> Any:
    """A CSR matrix whose one row has the entries 1, 2 and 3 in these columns."""
    from cupyx.scipy.sparse import csr_matrix

    parts = cupy.array([1, 2, 3], dtype), cupy.array(columns, "int32"), cupy.array([0, 3], "int32")
    return csr_matrix(parts, shape=(1, 3))


ROUTES = (
    Route(
        "sparse sum_duplicates",
        "cupyx.scipy.sparse:coo_matrix.sum_duplicates",
        _sum_duplicates,
        Probe(lambda cupy: _row(cupy, [1, 0, 1]).tocoo().tocsr().data, [2, 4]),
        in_base_class=True,  # from CuPy 14.2, coo_array shares it
    ),
    Route(
        "sparse[i, j]",
        "cupyx.scipy.sparse._index:_compress_getitem_kern",
        _element,
        Probe(lambda cupy: _row(cupy, [1, 0, 1])[0, 1], 4),
    ),
    Route(
        "sparse[i, j]",
        "cupyx.scipy.sparse._index:_compress_getitem_complex_kern",
        _complex_element,
        Probe(lambda cupy: _row(cupy, [1, 0, 1], complex)[0, 1], 4),
    ),
)
