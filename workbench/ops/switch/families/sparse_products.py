"""Products of sparse matrices with dense arrays, and triangular solves.

cuSPARSE adds atomically wherever a matrix is transposed, so each is first converted to CSR in the direction in which
it is used. Long rows are split among blocks too. For vectors cuSPARSE has an algorithm that does so in a fixed order;
its like for matrices (CSR_ALG3) was seen to vary, so those go to a kernel of ours.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, array_module, is_cupy
from workbench.ops.switch.csr_product import csr_product
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Probe, Route, Unfixable

# From cusparse.h
_NON_TRANSPOSE = 0
_FORMAT_CSR = 1
_SPMV_CSR_ALG2 = 3


def _is_accepted(matrix: Any) -> bool:
    return getattr(matrix, "format", None) in ("csr", "csc", "coo") and matrix.ndim == 2 and matrix.has_canonical_format


def _needs_converting(matrix: Any, transposed: bool) -> bool:
    return _is_accepted(matrix) and matrix.format != ("csc" if transposed else "csr")


def _as_csr(matrix: Any, transposed: bool) -> Any:
    csr = (matrix.T if transposed else matrix).tocsr()
    csr.has_canonical_format = True  # as it was before; finding out again would wait for the GPU
    return csr


def _spmv(
    original: AnyCallable, a: Any, x: Any, y: Any = None, alpha: Any = 1, beta: Any = 0, transa: Any = False
) -> Any:
    if not _needs_converting(a, transa):
        return UNCHANGED
    return original(_as_csr(a, transa), x, y, alpha, beta)


def _spmv_binding(original: AnyCallable, handle: int, operation: int, alpha: int, matrix: int, *rest: int) -> Any:
    """CuPy's iterative solvers come straight here. `rest` ends with the algorithm and its scratch memory."""
    import cupy
    from cupy_backends.cuda.libs import cusparse

    if operation != _NON_TRANSPOSE or cusparse.spMatGetFormat(matrix) != _FORMAT_CSR:
        raise Unfixable("cuSPARSE was called directly, on a matrix that is transposed or not CSR. Use the @ operator.")
    arguments = (handle, operation, alpha, matrix, *rest[:-2], _SPMV_CSR_ALG2)
    scratch = cupy.cuda.alloc(cusparse.spMV_bufferSize(*arguments))
    return original(*arguments, scratch.ptr)


def _spmm(
    original: AnyCallable,
    a: Any,
    b: Any,
    c: Any = None,
    alpha: Any = 1,
    beta: Any = 0,
    transa: Any = False,
    transb: Any = False,
) -> Any:
    dense = [b] if c is None else [b, c]
    if not _is_accepted(a) or not all(is_cupy(x) and x.ndim == 2 and x.flags.f_contiguous for x in dense):
        return UNCHANGED
    dtype, b = np.result_type(a.dtype, *(x.dtype for x in dense)), b.T if transb else b
    rows, inner = a.shape[::-1] if transa else a.shape
    fits = inner == len(b) and (c is None or c.shape == (rows, b.shape[1]))
    if not (fits and dtype.char in "fdFD" and a.nnz and b.size):
        return UNCHANGED
    product = csr_product(_as_csr(a, transa), b, dtype)
    if alpha != 1:
        product *= dtype.type(alpha)
    if c is not None and beta != 0:
        product += dtype.type(beta) * c
    if c is None or c.dtype != dtype:
        return array_module(product).asfortranarray(product)
    c[...] = product
    return c


def _spsm(
    original: AnyCallable,
    a: Any,
    b: Any,
    alpha: Any = 1.0,
    lower: Any = True,
    unit_diag: Any = False,
    transa: Any = False,
) -> Any:
    transposed = transa is True or transa in ("T", "H")
    well_formed = isinstance(lower, bool) and (transposed or transa is False or transa == "N")
    if not (well_formed and _needs_converting(a, transposed)):
        return UNCHANGED
    csr = _as_csr(a, transposed)
    return original(csr.conj() if transa == "H" else csr, b, alpha, lower != transposed, unit_diag)


def _triangle(cupy: Any) -> Any:
    """[[1, 2], [0, 4]]"""
    from cupyx.scipy.sparse import csr_matrix

    parts = cupy.array([1.0, 2.0, 4.0]), cupy.array([0, 1, 1], "int32"), cupy.array([0, 2, 3], "int32")
    return csr_matrix(parts, shape=(2, 2))


def _probe_solve(cupy: Any) -> Array:
    from cupyx.scipy.sparse.linalg import spsolve_triangular

    return spsolve_triangular(_triangle(cupy).T, cupy.array([1.0, 6.0]))


ROUTES = (
    Route(
        "sparse @ vector",
        "cupy_backends.cuda.libs:cusparse.spMV",
        _spmv_binding,
        Probe(lambda cupy: _triangle(cupy) @ cupy.array([1.0, 1.0]), [3, 4]),
    ),
    Route(
        "sparse.T @ vector",
        "cupyx.cusparse:spmv",
        _spmv,
        Probe(lambda cupy: _triangle(cupy).T @ cupy.array([1.0, 1.0]), [1, 6]),
    ),
    Route(
        "sparse @ matrix",
        "cupyx.cusparse:spmm",
        _spmm,
        Probe(lambda cupy: _triangle(cupy).T @ cupy.array([[1.0, 0.0], [1.0, 1.0]]), [[1, 0], [6, 4]]),
    ),
    Route("sparse triangular solve", "cupyx.cusparse:spsm", _spsm, Probe(_probe_solve, [1, 1])),
)
