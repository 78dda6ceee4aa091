"""An op that a CUDA graph cannot hold says so, and leaves the capture valid."""

import numpy as np
import pytest

import workbench as wb
from workbench.catalogue.algorithms.entries.ops import AFFINE

pytestmark = pytest.mark.gpu

REFUSED = {
    "reduce_by_key": lambda index, x: wb.ops.reduce_by_key(index, x),
    "scatter_add": lambda index, x: wb.ops.scatter_add(index, x, 4),
    "scatter_add with atomics": lambda index, x: wb.ops.scatter_add(index, x, 4, determinism="not_guaranteed"),
    "segmented_sum": lambda index, x: wb.ops.segmented_sum(x, index),
    "histogram_even": lambda index, x: wb.ops.histogram_even(x, 2, 0, 4),
    "reduce of nothing": lambda index, x: wb.ops.reduce(x.reshape(2, 2)[:0], AFFINE),
    "philox4x32 with a host key": lambda index, x: wb.random.philox4x32(index.view(np.uint32), [0, 0]),
    "philox4x32 of signed words": lambda index, x: wb.random.philox4x32(index, index[:2]),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize("kind", ["non_blocking", "ptds"])
def test_the_capture_goes_on_after_a_refusal(name, kind):
    import cupy

    index, x = cupy.arange(4, dtype=np.int32), cupy.ones(4, np.float32)
    (
        REFUSED[name](index, x),
        wb.ops.sum(x.reshape(2, 2), axis=0),
        wb.ops.sum(x),
    )  # outside a capture both work, and load their kernels
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(**{kind: True}) as stream:
        stream.begin_capture()
        try:
            with pytest.raises(wb.WorkbenchError, match="captures a graph"):
                REFUSED[name](index, x)
            total = wb.ops.sum(wb.ops.sum(x.reshape(2, 2), axis=0))
        finally:
            graph = stream.end_capture()
        graph.launch()
        assert float(total) == 4
