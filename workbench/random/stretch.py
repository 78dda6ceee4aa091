"""A stretch of one work item's sequence, and the two places where it can be computed."""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from workbench.core.arrays import Array
from workbench.core.cuda import nvrtc
from workbench.core.devices import resolve_device
from workbench.core.errors import WorkbenchError, require_integer
from workbench.random.distributions import Distribution
from workbench.random.philox import encrypt

POSITIONS = 2**64

_HOST_CHUNK_BLOCKS = 1 << 15  # the temporaries of ten rounds stay in the cache
_BLOCK = 256
_VALUES_PER_THREAD = 32  # enough to repay a thread's start


@dataclass(frozen=True)
class Stretch:
    """The draws at positions `offset` to `offset + n - 1`."""

    distribution: Distribution
    seed: int
    n: int
    offset: int = 0
    item: int = 0

    @classmethod
    def checked(cls, distribution: Distribution, seed: Any, n: Any, offset: Any, item: Any) -> Stretch:
        seed, item = require_integer("seed", seed, 0, 2**64 - 1), require_integer("item", item, 0, 2**64 - 1)
        n, offset = require_integer("n", n, 0), require_integer("offset", offset, 0)
        if offset + n > POSITIONS:
            raise WorkbenchError(
                f"offset={offset:,} and n={n:,} reach past the end of the sequence, which has 2**64 positions. "
                "Lower them, or go on with another item."
            )
        return cls(distribution, seed, n, offset, item)

    def on(self, device: str) -> Array:
        return self.on_gpu() if resolve_device(device) == "gpu" else self.on_host()

    def on_host(self) -> np.ndarray:
        distribution, out = self.distribution, self._allocate(np)
        key = np.array([self.seed ^ distribution.salts[distribution.lane_bytes]], np.uint64).view(np.uint32)
        done = 0
        while done < self.n:
            first, skipped = divmod(self.offset + done, distribution.lanes)
            count = min(-(-(skipped + self.n - done) // distribution.lanes), _HOST_CHUNK_BLOCKS)
            counters = np.full((count, 2), self.item, np.uint64)
            counters[:, 0] = np.arange(count, dtype=np.uint64) + first
            values = distribution.values(encrypt(counters.view(np.uint32), key), key)
            wanted = values.ravel()[skipped : skipped + self.n - done]
            out[done : done + wanted.size] = wanted
            done += wanted.size
        return out

    def on_gpu(self, grid: int | None = None, block: int | None = None) -> Array:
        """Queue it on CuPy's current stream. The launch shape changes the speed alone."""
        import cupy

        distribution, out = self.distribution, self._allocate(cupy)
        if self.n:
            block = block or _BLOCK
            grid = grid or -(-self.n // (block * _VALUES_PER_THREAD))
            sizes = {"LANE_BYTES": distribution.lane_bytes, "VALUE_BYTES": out.itemsize}
            scalars = (self.n, self.seed, self.item, self.offset, *distribution.kernel_arguments)
            fill = nvrtc.kernel("random/fill.cu", distribution.kernel_name, **sizes)
            fill((grid,), (block,), (out, *map(np.uint64, scalars)))
        return out

    def _allocate(self, xp: ModuleType) -> Array:
        dtype = self.distribution.dtype
        size = self.n * dtype.itemsize
        if size <= sys.maxsize:
            with suppress(MemoryError):
                return xp.empty(self.n, dtype)
        raise WorkbenchError(
            f"n={self.n:,} values of {dtype} need {size:,} bytes, more memory than is free. "
            "Draw them in pieces with offset=, which gives the same numbers."
        )
