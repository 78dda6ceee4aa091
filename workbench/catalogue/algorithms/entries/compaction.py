"""The same items in another order: no arithmetic is involved."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np

from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.inputs import one_float_array
from workbench.catalogue.algorithms.parameters import BLOCK, FLOAT_INPUT, GRID
from workbench.catalogue.algorithms.schedule import Schedule
from workbench.catalogue.algorithms.trial import Trial, catalogue_kernel, with_block_log, with_schedule
from workbench.core.arrays import Array

_ABOVE = 0.5


def _on_gpu(p: SimpleNamespace, values: Array) -> Trial:
    import cupy

    kernel = catalogue_kernel("compaction", "compaction", p)

    def launch(log: Array) -> Array:
        kept, count = cupy.empty_like(values), cupy.zeros((), np.uint32)
        kernel((p.grid,), (p.block,), (values, np.uint64(p.size), values.dtype.type(_ABOVE), kept, count, log))
        return kept[: int(count)]

    return with_block_log(p, launch)


def _twin(p: SimpleNamespace, rng: np.random.Generator, values: np.ndarray) -> Trial:
    def compute(schedule: Schedule) -> np.ndarray:
        arrived = values[schedule.element_order(p.size)]
        return arrived[arrived > _ABOVE]

    return with_schedule(p, rng, compute)


ALGORITHMS = (
    Algorithm(
        name="compaction",
        title="Compaction through an atomic counter",
        group="Common kernels",
        description=f"Each value above {_ABOVE} takes the next free place in the output. "
        "The items are always the same, and their order is the order of arrival.",
        guarantee="not_guaranteed",
        parameters=(GRID, BLOCK, *FLOAT_INPUT),
        make_inputs=one_float_array,
        on_gpu=_on_gpu,
        twin=_twin,
        recorded_settings=({}, {"grid": 1, "block": 32}, {"grid": 1}, {"grid": 4, "size": 1024}, {"grid": 1024}),
    ),
)
