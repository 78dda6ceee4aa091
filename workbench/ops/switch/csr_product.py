"""Launches kernels/switch/csr_product.cu."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array
from workbench.core.cuda import nvrtc

_CHUNK = 128  # part of the order of additions
_BLOCK = 128
_MOST_BLOCKS = 1 << 20  # beyond that, each thread takes several elements


def csr_product(matrix: Any, dense: Array, dtype: np.dtype[Any]) -> Array:
    """`matrix @ dense` for a CSR matrix and an array with two axes, computed in `dtype`."""
    import cupy

    rows, columns = matrix.shape[0], dense.shape[1]
    data, dense = cupy.ascontiguousarray(matrix.data, dtype), cupy.ascontiguousarray(dense, dtype)
    index_dtype = np.promote_types(matrix.indices.dtype, matrix.indptr.dtype)
    structure = [cupy.ascontiguousarray(part, index_dtype) for part in (matrix.indices, matrix.indptr)]
    chunk_sums, product = cupy.empty((data.size // _CHUNK, columns), dtype), cupy.empty((rows, columns), dtype)
    defines: dict[str, Any] = {
        "REAL": "float" if dtype.char in "fF" else "double",
        "COMPLEX": int(dtype.kind == "c"),
        "INDEX": f"i{8 * index_dtype.itemsize}",
        "CHUNK": _CHUNK,
    }

    def run(name: str, *arrays: Array) -> None:
        """One thread for each element of the last array."""
        arguments = (data, *structure, np.uint64(rows), dense, np.uint64(columns), *arrays)
        kernel = nvrtc.kernel("switch/csr_product.cu", name, **defines)
        kernel((min(arrays[-1].size // _BLOCK + 1, _MOST_BLOCKS),), (_BLOCK,), arguments)

    run("sum_chunks", chunk_sums)
    run("sum_rows", chunk_sums, product)
    return product
