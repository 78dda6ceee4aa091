"""CuPy reads CUPY_CUDA_PER_THREAD_DEFAULT_STREAM on import, so each library's checks run this file as a script."""

import importlib.util
import itertools
import os
import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.core.cuda import nvrtc

X = np.random.default_rng(0).standard_normal(1 << 12, np.float32)
INDEX = np.arange(X.size, dtype=np.int32) // 512
OPS = (
    lambda index, x: wb.ops.sum(x),
    lambda index, x: wb.ops.cumsum(x),
    lambda index, x: wb.ops.scatter_add(index, x, 8),
    lambda index, x: wb.ops.reduce_by_key(index, x),
    lambda index, x: wb.ops.segmented_sum(x, [0, 5, X.size]),
    lambda index, x: wb.ops.histogram_even(x, 4, -1, 1),
)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch", "jax", "numba"])
def test_repeat_and_the_ops_take_each_librarys_arrays(library):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"needs {library}")
    environment = os.environ | {
        "CUPY_CUDA_PER_THREAD_DEFAULT_STREAM": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "PYTHONPATH": os.pathsep.join([str(Path(wb.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]),
    }
    program = [sys.executable, "-P", __file__, library]  # without -P, tests/random would hide Python's
    done = subprocess.run(program, env=environment, capture_output=True, text=True, timeout=240)
    assert done.stdout.split()[-1:] == ["checked"], done.stdout + done.stderr


def uploader(library):
    if library == "torch":
        import torch

        return lambda array: torch.from_numpy(array).cuda()
    return pkgutil.resolve_name(
        {"cupy": "cupy:array", "jax": "jax:device_put", "numba": "numba.cuda:to_device"}[library]
    )


def check_repeat(upload):
    steady = wb.repeat(lambda: {"x": upload(X), "index": upload(INDEX)}, runs=5, progress=False)
    on_host = wb.repeat(lambda: {"x": X, "index": INDEX}, runs=5, progress=False)
    assert steady.table["digest"].to_list() == on_host.table["digest"].to_list()
    outputs = itertools.cycle([X, np.nextafter(X, np.float32(np.inf))])
    varying = wb.repeat(lambda: upload(next(outputs)), runs=6, progress=False)
    assert (varying.distinct, varying.max_ulp) == (2, 1)


def check_ops(upload):
    import cupy

    assert cupy.cuda.get_current_stream() == cupy.cuda.Stream.ptds
    assert isinstance(wb.ops.cumsum(upload(X)), cupy.ndarray)
    for op in OPS:
        assert wb.compare(op(upload(INDEX), upload(X)), op(INDEX, X)).equal


def check_order_with_pytorch():
    """The op reads after PyTorch's late write, and before its next one, on PyTorch's default and side streams."""
    import cupy
    import torch

    delay = nvrtc.kernel("diagnosis/delay.cu", "delay")
    for stream, nanoseconds in itertools.product([torch.cuda.default_stream(), torch.cuda.Stream()], [0, 10**8]):
        with torch.cuda.stream(stream):
            x = torch.zeros(X.size, device="cuda", dtype=torch.bfloat16)
            torch.cuda._sleep(nanoseconds)  # it counts cycles, which are about as long
            after_a_late_write = wb.ops.max(x.fill_(1))
            delay((1,), (1,), (np.uint64(nanoseconds),))
            before_the_next = wb.ops.max(x)
            x.zero_()
        cupy.cuda.Device().synchronize()
        assert float(after_a_late_write.get()) == float(before_the_next.get()) == 1


def check(library):
    upload = uploader(library)
    for each in (check_repeat, check_ops):
        each(upload)
        with ThreadPoolExecutor(1) as thread:  # it has another default stream
            thread.submit(each, upload).result()
    if library == "torch":
        check_order_with_pytorch()


if __name__ == "__main__":
    check(sys.argv[1])
    print("checked")
