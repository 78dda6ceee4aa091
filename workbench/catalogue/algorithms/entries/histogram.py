"""Atomics that do no harm: integer addition is associative."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np

from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.inputs import whole_numbers
from workbench.catalogue.algorithms.parameters import BLOCK, GRID, SEED, SIZE, Parameter
from workbench.catalogue.algorithms.trial import Trial, catalogue_kernel, with_block_log, with_schedule
from workbench.core.arrays import Array
from workbench.core.devices import Device


def _keys(p: SimpleNamespace, device: Device) -> tuple[Array]:
    keys = whole_numbers(p, 0, p.bins, device)
    if p.distribution == "skewed":
        keys = keys * whole_numbers(p, 0, p.bins, device, stretch=3) // p.bins
    return (keys.astype(p.dtype),)


def _on_gpu(p: SimpleNamespace, keys: Array) -> Trial:
    import cupy

    kernel = catalogue_kernel("histogram", "histogram", p)

    def launch(log: Array) -> Array:
        counts = cupy.zeros(p.bins, np.uint32)
        kernel((p.grid,), (p.block,), (keys, np.uint64(p.size), np.uint32(p.bins), counts, log), counts.nbytes)
        return counts

    return with_block_log(p, launch)


def _count(p: SimpleNamespace, keys: np.ndarray) -> np.ndarray:
    return np.bincount(keys, minlength=p.bins).astype(np.uint32)


def _twin(p: SimpleNamespace, rng: np.random.Generator, keys: np.ndarray) -> Trial:
    return with_schedule(p, rng, lambda schedule: _count(p, keys[schedule.element_order(p.size)]))


ALGORITHMS = (
    Algorithm(
        name="integer_histogram",
        title="Integer histogram",
        group="Common kernels",
        description="Blocks count in shared memory and merge with atomicAdd. They arrive in ever new orders, "
        "and the counts never change, because integers add exactly.",
        guarantee="gpu_to_gpu",
        parameters=(
            GRID,
            BLOCK,
            Parameter("bins", 256, "Elements in the output", high=8192),
            SIZE,
            Parameter("dtype", "int32", "Key type", ("int32", "int64")),
            Parameter("distribution", "uniform", "skewed crowds the low bins", ("uniform", "skewed")),
            SEED,
        ),
        make_inputs=_keys,
        on_gpu=_on_gpu,
        twin=_twin,
        right_answer=_count,
        recorded_settings=({}, {"grid": 4}, {"grid": 32}, {"grid": 1024}, {"block": 1024}),
    ),
)
