"""Float atomics into many bins, as in embedding gradients and force accumulation."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np

from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.inputs import index_and_values
from workbench.catalogue.algorithms.parameters import BLOCK, FLOAT_INPUT, GRID, Parameter
from workbench.catalogue.algorithms.schedule import Schedule
from workbench.catalogue.algorithms.trial import Trial, catalogue_kernel, with_block_log, with_schedule
from workbench.core.arrays import Array

BINS = Parameter("bins", 1000, "Elements in the output", high=1 << 28)


def _on_gpu(p: SimpleNamespace, index: Array, values: Array) -> Trial:
    import cupy

    kernel = catalogue_kernel("scatter_add", "scatter_add", p)

    def launch(log: Array) -> Array:
        bins = cupy.zeros(p.bins, p.dtype)
        kernel((p.grid,), (p.block,), (index, values, np.uint64(p.size), bins, log))
        return bins

    return with_block_log(p, launch)


def atomics_twin(p: SimpleNamespace, rng: np.random.Generator, index: np.ndarray, values: np.ndarray) -> Trial:
    def compute(schedule: Schedule) -> np.ndarray:
        order, bins = schedule.element_order(p.size), np.zeros(p.bins, values.dtype)
        np.add.at(bins, index[order], values[order])
        return bins

    return with_schedule(p, rng, compute)


def precise_bins(p: SimpleNamespace, index: np.ndarray, values: np.ndarray) -> np.ndarray:
    bins = np.zeros(p.bins, np.longdouble)
    np.add.at(bins, index, values.astype(np.longdouble))
    return bins.astype(np.float64)


ALGORITHMS = (
    Algorithm(
        name="atomic_scatter_add",
        title="Scatter-add with float atomics",
        group="Common kernels",
        description="Each value is added to its bin with atomicAdd. A bin with three or more addends "
        "depends on the order in which they arrive.",
        guarantee="not_guaranteed",
        parameters=(GRID, BLOCK, BINS, *FLOAT_INPUT),
        make_inputs=index_and_values,
        on_gpu=_on_gpu,
        twin=atomics_twin,
        right_answer=precise_bins,
        recorded_settings=(
            {},
            {"grid": 1, "block": 32},
            {"grid": 1},
            {"grid": 1024},
            {"bins": 1 << 20},
            {"distribution": "uniform"},
        ),
    ),
)
