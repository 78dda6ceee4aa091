"""Words that kernels leave in host memory reach the call that waits for them, and no other."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench.core.cuda import nvrtc
from workbench.ops.launch import posted

pytestmark = pytest.mark.gpu


def test_a_mailbox_that_was_abandoned_is_not_handed_out_again():
    import cupy

    stale, fresh, late = cupy.array([7], np.uint64), cupy.array([8], np.uint64), cupy.cuda.Stream(non_blocking=True)
    assert posted(fresh.data, 1).collect(1) == [8]
    with late:
        nvrtc.kernel("diagnosis/delay.cu", "delay")((1,), (1,), (np.uint64(50_000_000),))
        posted(stale.data, 1)
    waiting = posted(fresh.data, 1)
    late.synchronize()
    assert waiting.collect(1) == [8]


def test_threads_on_streams_of_their_own_each_get_their_own_counts():
    import cupy

    def counts(runs):
        with cupy.cuda.Stream(non_blocking=True):
            keys, ones = cupy.arange(100 * runs) // 100, cupy.ones(100 * runs)
            found = {wb.ops.reduce_by_key(keys, ones)[0].size for _ in range(200)}
            return found | {wb.compare(keys, keys * (cupy.arange(keys.size) % 100 > 0)).differing + 1}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(counts, [2, 30, 500, 7000])) == [{2}, {30}, {500}, {7000}]


def test_an_op_can_be_a_threads_first_use_of_the_gpu():
    import cupy

    ones = cupy.ones(1000, np.int32)
    wb.ops.scan(ones, optimize="compute")  # leaves its memory in the pool, so that no allocation makes a context
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(wb.ops.scan, ones, optimize="compute").result().tolist() == list(range(1, 1001))


AFTER_A_FAULT = """
import os, cupy, numpy as np, workbench as wb

keys, values = cupy.zeros(1000, np.int32), cupy.ones(1000, np.float32)
{call}  # loads the kernels and fills the pool, either of which would notice the fault first
source = 'extern "C" __global__ void late(int* p) {{ for (auto t = clock64(); clock64() - t < 1e9;); *p = 1; }}'
cupy.RawKernel(source, "late")((1,), (1,), (np.uint64(8),))
try:
    {call}
except Exception as error:
    print(error, flush=True)
os._exit(0)
"""


@pytest.mark.parametrize("call", ["wb.ops.reduce_by_key(keys, values)", "wb.ops.scatter_add(keys, values, 3)"])
def test_an_op_that_waits_behind_a_faulting_kernel_raises(call):
    program = [sys.executable, "-c", AFTER_A_FAULT.format(call=call)]
    done = subprocess.run(program, capture_output=True, text=True, timeout=120)
    assert "ILLEGAL_ADDRESS" in done.stdout, done.stdout + done.stderr
