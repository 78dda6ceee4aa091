"""A kernel of a source, unmodified and with exact atomics."""

import functools
from pathlib import Path

import numpy as np

from workbench.core.cuda import cuda_source, ptx
from workbench.core.cuda.exact_atomics.exact_kernel import ExactKernel

FILE = Path(__file__).with_name("kernels.cu")
DEPOSITS = {np.float32: "deposit", np.float64: "deposit_float64"}


def unmodified_and_exact(text, name):
    """Its 64-bit parameters must all be pointers."""
    import cupy

    source = cuda_source.CudaSource(text)
    compiled = cuda_source.compiled(source, cupy.cuda.Device().compute_capability).ptx
    module = cuda_source.module(source)
    arrays = [at for at, parameter in enumerate(ptx.parameters(compiled, name)) if parameter.nbytes == 8]
    return module.get_function(name), ExactKernel(name, module, compiled, name, arrays)


@functools.cache
def exact(name):
    return unmodified_and_exact(FILE.read_text(), name)[1]
