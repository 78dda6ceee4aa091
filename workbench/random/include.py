"""Hands out the CUDA header that draws the same numbers inside users' own kernels."""

from pathlib import Path

from workbench.core import nvrtc
from workbench.core.bundled import bundled


def include_dir() -> Path:
    """The folder to give a compiler with `-I`, so that `#include <workbench_random.cuh>` works."""
    return bundled("kernels") / "random"


def header() -> str:
    """The text of `workbench_random.cuh`, which defines `wb::Random`. Put it in front of a kernel's source.

    Examples
    --------
    >>> kernel = cupy.RawKernel(header() + source, "simulate")  # doctest: +SKIP
    """
    return nvrtc.source("random/workbench_random.cuh")
