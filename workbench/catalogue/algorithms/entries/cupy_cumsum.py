"""CuPy's own cumulative sum, which goes through CUB's decoupled look-back."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np

from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.inputs import one_float_array
from workbench.catalogue.algorithms.look_back import look_back_scan
from workbench.catalogue.algorithms.parameters import FLOAT_INPUT
from workbench.catalogue.algorithms.trial import Trial
from workbench.core.arrays import Array


def _on_gpu(p: SimpleNamespace, values: Array) -> Trial:
    import cupy

    return Trial(lambda: cupy.cumsum(values))


def precise_cumsum(p: SimpleNamespace, values: np.ndarray) -> np.ndarray:
    return np.cumsum(values, dtype=np.longdouble).astype(np.float64)


ALGORITHMS = (
    Algorithm(
        name="cupy_cumsum",
        title="cupy.cumsum",
        group="Common kernels",
        description="Each tile looks back to whichever earlier tile has finished, so timing shapes the sum, "
        "with no float atomic in sight. CuPy chooses the launch; the size decides how many tiles race.",
        guarantee="not_guaranteed",
        parameters=FLOAT_INPUT,
        make_inputs=one_float_array,
        on_gpu=_on_gpu,
        twin=lambda p, rng, values: Trial(lambda: look_back_scan(values, None, rng)),
        right_answer=precise_cumsum,
        recorded_settings=(
            {},
            *({"size": 1 << power} for power in (12, 14, 15, 16, 17, 18, 22)),
            {"dtype": "float64"},
            {"distribution": "uniform"},
        ),
    ),
)
