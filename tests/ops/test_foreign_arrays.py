"""An op returns before its kernel has run. What the array's owner does next must not reach that kernel."""

import numpy as np
import pytest

import workbench as wb
from workbench.core.cuda import nvrtc

pytestmark = pytest.mark.gpu

SIZE = 1 << 12
CALLS = {
    "sum": lambda x: wb.ops.sum(x) / SIZE,
    "strided": lambda x: wb.ops.cumsum(x[::2])[0],
}


def behind_a_delay(call, owner_goes_on, make):
    """What `call` reads from an array of ones when CuPy's stream is late."""
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as late:
        for nanoseconds in (0, 200_000_000):  # the first pass loads the kernels, which waits for the whole GPU
            array = make()
            nvrtc.kernel("diagnosis/delay.cu", "delay")((1,), (1,), (np.uint64(nanoseconds),))
            result = call(array)
            owner_goes_on(array)
            late.synchronize()
        return float(result.max())


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("side_stream", [False, True])
def test_pytorch_waits_before_it_overwrites_an_input(name, side_stream):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        assert behind_a_delay(CALLS[name], torch.Tensor.zero_, lambda: torch.ones(SIZE, device="cuda")) == 1


def test_pytorch_waits_before_it_reuses_a_temporary():
    torch = pytest.importorskip("torch")

    def of_a_temporary(ones):
        return wb.ops.max(ones.bfloat16()).astype(np.float32)

    def reuse(ones):
        return [torch.zeros_like(ones, dtype=torch.bfloat16) for _ in range(4)]

    with torch.cuda.stream(torch.cuda.Stream()):
        assert behind_a_delay(of_a_temporary, reuse, lambda: torch.ones(SIZE, device="cuda")) == 1


def test_an_owner_that_names_no_stream_gets_its_array_back_once_it_is_read():
    import cupy

    class Foreign:
        def __init__(self):
            self.stream = cupy.cuda.Stream(non_blocking=True)
            with self.stream:
                self.ones = cupy.ones(SIZE)
            self.stream.synchronize()

        def __dlpack__(self, **options):
            return self.ones.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.ones.__dlpack_device__()

        def clear(self):
            self.ones.data.memset_async(0, self.ones.nbytes, self.stream)

    assert behind_a_delay(wb.ops.max, Foreign.clear, Foreign) == 1
