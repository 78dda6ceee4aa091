"""A seeded model of when warps finish. It shows how order changes results; it predicts no real GPU."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np

WARP = 32

_RESIDENT_THREADS = 132 * 2048  # an H100's
_BLOCK_JITTER = 0.15  # in the time of one wave of blocks
_WARP_JITTER = 0.02


class Schedule:
    """Blocks start in waves that fill the GPU, in rising order, and finish with some jitter."""

    def __init__(self, p: SimpleNamespace, rng: np.random.Generator) -> None:
        self._grid, self._warps_in_block, self._rng = p.grid, p.block // WARP, rng
        blocks_in_wave = _RESIDENT_THREADS // p.block
        blocks = np.arange(p.grid)
        self._expected = blocks // blocks_in_wave + 0.5 * (blocks % blocks_in_wave) / min(p.grid, blocks_in_wave)
        self._finish = self._expected

    def next_run(self) -> None:
        self._finish = self._expected + self._rng.normal(0, _BLOCK_JITTER, self._grid)

    def block_order(self) -> np.ndarray:
        return np.argsort(self._finish)

    def element_order(self, size: int) -> np.ndarray:
        """The order in which a grid-stride loop, one element a thread and step, gets through `size` elements."""
        warps = self._grid * self._warps_in_block
        steps, warp = np.divmod(np.arange(-(-size // WARP)), warps)
        jitter = self._rng.normal(0, _WARP_JITTER, warps)
        times = (self._finish.repeat(self._warps_in_block) + jitter)[warp] + steps / (steps[-1] + 1)
        order = (np.argsort(times)[:, None] * WARP + np.arange(WARP)).ravel()
        return order[order < size]
