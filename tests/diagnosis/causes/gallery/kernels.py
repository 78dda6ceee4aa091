"""What the GPU programs share. CuPy is imported only when one of them is built."""

import re

import numpy as np

BLOCK = 256


def kernel(source):
    """A launcher that takes the number of threads and then the arguments. Python ints and floats become 32-bit."""
    import cupy

    compiled = cupy.RawKernel(f'extern "C" __global__ {source}', re.match(r"void (\w+)", source)[1])

    def launch(threads, *args):
        narrow = [{int: np.int32, float: np.float32}.get(type(each), lambda same: same)(each) for each in args]
        compiled((-(-threads // BLOCK),), (BLOCK,), tuple(narrow))

    return launch


def normal(*shape, dtype=np.float32, seed=0):
    import cupy

    return cupy.asarray(np.random.default_rng(seed).standard_normal(shape).astype(dtype))


def indices(high, count, seed=0):
    import cupy

    return cupy.asarray(np.random.default_rng(seed).integers(0, high, count, np.int32))
