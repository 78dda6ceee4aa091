"""The two usual ways to add an array: atomics, and a fixed tree."""

from __future__ import annotations

import itertools
import math
from types import SimpleNamespace

import numpy as np

from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.fixed_order import block_tree_sums, sum_in_order, thread_sums
from workbench.catalogue.algorithms.inputs import one_float_array
from workbench.catalogue.algorithms.parameters import BLOCK, FLOAT_INPUT, GRID, ITEMS
from workbench.catalogue.algorithms.trial import Trial, catalogue_kernel, with_block_log, with_schedule
from workbench.core.arrays import Array

_PIECE = 1 << 16
_LAUNCHES: tuple[dict[str, int], ...] = (
    {},
    {"grid": 1, "block": 32},
    {"grid": 1},
    {"grid": 8, "block": 32},
    {"grid": 1024},
    {"block": 1024},
    {"items_per_thread": 16},
)


def _atomic_on_gpu(p: SimpleNamespace, values: Array) -> Trial:
    import cupy

    kernel = catalogue_kernel("sums", "atomic_sum", p)

    def launch(log: Array) -> Array:
        total = cupy.zeros((), p.dtype)
        kernel((p.grid,), (p.block,), (values, np.uint64(p.size), np.int32(p.items_per_thread), total, log))
        return total

    return with_block_log(p, launch)


def atomic_twin(p: SimpleNamespace, rng: np.random.Generator, values: np.ndarray) -> Trial:
    sums = thread_sums(values, p.grid * p.block, p.items_per_thread)
    return with_schedule(p, rng, lambda schedule: sum_in_order(sums[schedule.element_order(sums.size)]))


def _tree_on_gpu(p: SimpleNamespace, values: Array) -> Trial:
    import cupy

    kernel = catalogue_kernel("sums", "tree_sum", p)

    def launch(log: Array) -> Array:
        block_sums, total = cupy.empty(p.grid, p.dtype), cupy.empty((), p.dtype)
        kernel((p.grid,), (p.block,), (values, np.uint64(p.size), np.int32(p.items_per_thread), block_sums, log))
        kernel((1,), (p.block,), (block_sums, np.uint64(p.grid), np.int32(1), total, np.uint64(0)))
        return total

    return with_block_log(p, launch)


def _tree_twin(p: SimpleNamespace, rng: np.random.Generator, values: np.ndarray) -> Trial:
    block_sums = block_tree_sums(values, p.grid, p.block, p.items_per_thread)
    return with_schedule(p, rng, lambda _: block_tree_sums(block_sums, 1, p.block, 1)[0])


def exact_sum(p: SimpleNamespace, values: np.ndarray) -> float:
    """In pieces, between which an interrupt gets through."""
    pieces = (values[start : start + _PIECE].tolist() for start in range(0, values.size, _PIECE))
    return math.fsum(itertools.chain.from_iterable(pieces))


ALGORITHMS = (
    Algorithm(
        name="atomic_sum",
        title="Sum with float atomics",
        group="Common kernels",
        description="Each thread adds its share, then adds that to the total with atomicAdd. "
        "Timing decides the order, and the order decides the rounding.",
        guarantee="not_guaranteed",
        parameters=(GRID, BLOCK, ITEMS, *FLOAT_INPUT),
        make_inputs=one_float_array,
        on_gpu=_atomic_on_gpu,
        twin=atomic_twin,
        right_answer=exact_sum,
        recorded_settings=(*_LAUNCHES, {"dtype": "float64"}, {"distribution": "uniform"}, {"distribution": "whole"}),
    ),
    Algorithm(
        name="tree_sum",
        title="Sum with a fixed tree",
        group="Common kernels",
        description="Blocks add their shares in a fixed tree, and a second kernel adds the blocks' sums. "
        "Timing plays no part, but another launch shape is another tree.",
        guarantee="run_to_run",
        parameters=(GRID, BLOCK, ITEMS, *FLOAT_INPUT),
        make_inputs=one_float_array,
        on_gpu=_tree_on_gpu,
        twin=_tree_twin,
        right_answer=exact_sum,
        recorded_settings=_LAUNCHES,
    ),
)
