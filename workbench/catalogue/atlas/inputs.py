"""The seeded arrays that the atlas's calls work on."""

from __future__ import annotations

import importlib
import math
import zlib
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from workbench.core.arrays import Array

SMALLEST = 64
BINS = 64
_ENTRIES_PER_ROW = 16


class Inputs:
    """Arrays of about `size` elements, made on first use. A call asks for them by its parameters' names.

    `cupy` is the array module. Tests give NumPy, and then get SciPy's modules in place of cupyx's.
    """

    def __init__(self, cupy: ModuleType, size: int, dtype: str) -> None:
        self.cupy, self.size, self.dtype = cupy, size, np.dtype(dtype)
        self.side = math.isqrt(size)

    def get(self, name: str) -> Any:
        if name in ("sparse", "ndimage", "signal", "spatial", "special", "linalg"):
            path = "sparse.linalg" if name == "linalg" else name
            return importlib.import_module(f"scipy.{path}" if self.cupy is np else f"cupyx.scipy.{path}")
        return getattr(self, name)

    @property
    def out(self) -> Array:
        """Zeros, one for each bin; fresh for every run."""
        return self.cupy.zeros(BINS, self.dtype)

    @property
    def out_rows(self) -> Array:
        return self.cupy.zeros((BINS, self.side), self.dtype)

    @property
    def copy(self) -> Array:
        """A fresh copy of `x`."""
        return self.x.copy()

    @cached_property
    def x(self) -> Array:
        return self._normal("x", self.size)

    @cached_property
    def y(self) -> Array:
        return self._normal("y", self.size)

    @cached_property
    def factors(self) -> Array:
        """So near to 1 that their product stays finite."""
        return (1 + self.x / self.side).astype(self.dtype)

    @cached_property
    def index(self) -> Array:
        """A bin for each element of `x`."""
        return self.cupy.asarray(self._generator("index").permutation(self.size) % BINS)

    @cached_property
    def bins(self) -> Array:
        return self.cupy.arange(BINS)

    @cached_property
    def m(self) -> Array:
        """A square matrix, which also serves as an image."""
        return self.x[: self.side**2].reshape(self.side, self.side)

    @cached_property
    def labels(self) -> Array:
        """A bin for each element of `m`."""
        return self.cupy.asarray(self._generator("labels").permutation(self.side**2) % BINS).reshape(self.m.shape)

    @cached_property
    def spd(self) -> Array:
        """A Hermitian, positive definite matrix."""
        return self.m + self.m.conj().T + 8 * self.side * self.cupy.eye(self.side, dtype=self.dtype)

    @cached_property
    def points(self) -> Array:
        return self.cupy.stack([self.x, self.y], axis=1)

    @cached_property
    def a(self) -> Any:
        """A square CSR matrix with `size` entries, spread evenly over its rows."""
        rows = max(self.size // _ENTRIES_PER_ROW, self.side)
        per_row = self.size // rows
        band = rows // per_row
        columns = np.arange(per_row) * band + self._generator("a").integers(0, band, (rows, per_row))
        return self._csr(columns, rows)

    @cached_property
    def wide(self) -> Any:
        """A CSR matrix with `size` entries in four long rows."""
        return self._csr(np.tile(np.arange(self.size // 4), (4, 1)), self.size // 4)

    @cached_property
    def system(self) -> Any:
        """A sparse, Hermitian, positive definite matrix."""
        diagonal = self.get("sparse").identity(self.a.shape[0], self.dtype, "csr")
        return (self.a + self.a.conj().T.tocsr() + 8 * _ENTRIES_PER_ROW * diagonal).tocsr()

    @cached_property
    def lower(self) -> Any:
        return self.get("sparse").tril(self.system, format="csr")

    @cached_property
    def upper(self) -> Any:
        """In CSC form."""
        return self.lower.T

    @cached_property
    def coo(self) -> Any:
        """A COO matrix with many duplicate entries."""
        return self.get("sparse").coo_matrix((self.x, (self.index // 8, self.index % 8)), shape=(8, 8))

    @cached_property
    def v(self) -> Array:
        """A vector that fits `a`."""
        return self.y[: self.a.shape[0]]

    @cached_property
    def block(self) -> Array:
        """Four such vectors."""
        return self.y[: 4 * self.a.shape[0]].reshape(4, -1).T

    def _csr(self, columns: np.ndarray, width: int) -> Any:
        starts = np.arange(0, columns.size + 1, columns.shape[1])
        structure = (self.cupy.asarray(part.astype(np.int32)) for part in (columns.reshape(-1), starts))
        return self.get("sparse").csr_matrix((self.x[: columns.size], *structure), shape=(len(columns), width))

    def _normal(self, name: str, count: int) -> Array:
        generator = self._generator(name)
        values = generator.standard_normal(count)
        if self.dtype.kind == "c":
            values = values + 1j * generator.standard_normal(count)
        return self.cupy.asarray((values * 1000 if self.dtype.kind == "i" else values).astype(self.dtype))

    def _generator(self, name: str) -> np.random.Generator:
        return np.random.default_rng(zlib.crc32(name.encode()))
