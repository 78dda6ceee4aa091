"""Hands out the CUDA header that draws the same numbers inside users' own kernels."""

from pathlib import Path

from workbench.core.cuda import nvrtc
from workbench.core.installation import bundled


def include_dir() -> Path:
    """The folder to give a compiler with `-I`, so that `#include <workbench_random.cuh>` works."""
    return bundled("kernels") / "random"


def header() -> str:
    """The text of `workbench_random.cuh`, which defines `wb::Random`. Put it in front of a kernel's source.

    Examples
    --------
    >>> source = 'extern "C" __global__ void draw(float* x) { *x = wb::Random(7, 0, 0).normal(); }'
    >>> x = cupy.empty(1, "float32")
    >>> cupy.RawKernel(header() + source, "draw")((1,), (1,), (x,))
    >>> bool(x[0] == normal(7, 1)[0])
    True
    """
    return nvrtc.source("random/workbench_random.cuh")
