"""CPU references for the sums in kernels/catalogue/catalogue.cuh, in the same order and so with the same bits."""

from __future__ import annotations

import numpy as np


def sum_in_order(values: np.ndarray) -> np.ndarray:
    """Add along the first axis, one after the other. `np.sum` would add pairwise."""
    return np.add.accumulate(values)[-1]


def thread_sums(values: np.ndarray, threads: int, items: int) -> np.ndarray:
    sums = np.zeros(threads, values.dtype)
    busy = min(threads, -(-values.size // items))
    steps = np.pad(values, (0, -values.size % (busy * items))).reshape(-1, busy, items)
    sums[:busy] += sum_in_order(steps.transpose(0, 2, 1).reshape(-1, busy))
    return sums


def block_tree_sums(values: np.ndarray, grid: int, block: int, items: int) -> np.ndarray:
    partial = thread_sums(values, grid * block, items).reshape(grid, block)
    while (half := partial.shape[1] // 2) > 0:
        partial = partial[:, :half] + partial[:, half:]
    return partial[:, 0]
