"""SciPy's sparse matrices."""

from __future__ import annotations

import sys
from typing import Any

from workbench.core.frameworks.framework import Framework, Parts

_COMPRESSED = ("data", "indices", "indptr")
_ARRAYS = {"csr": _COMPRESSED, "csc": _COMPRESSED, "bsr": _COMPRESSED, "dia": ("data", "offsets")}


class SciPy(Framework):
    def parts(self, value: Any) -> Parts | None:
        sparse = sys.modules.get("scipy.sparse")
        return sparse_parts(value) if sparse and sparse.issparse(value) else None


def sparse_parts(matrix: Any) -> Parts:
    """As it is stored, so that the order of its entries counts. CuPy's matrices have the same attributes."""
    stored = matrix if matrix.format in _ARRAYS else matrix.tocoo()
    names = _ARRAYS.get(stored.format, ("data", "coords") if hasattr(stored, "coords") else ("data", "row", "col"))
    return [(f".{name}", getattr(stored, name)) for name in (*names, "shape")] + [(".format", matrix.format)]


FRAMEWORK = SciPy()
