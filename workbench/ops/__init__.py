"""Reductions, scans and scatters with the same bits on every run, every GPU and the CPU. See docs/ops.md.

Arrays on a GPU (CuPy, PyTorch, JAX) run our kernels on CuPy's current stream and give CuPy arrays.
Host arrays run the CPU reference and give NumPy arrays.
"""

from workbench.ops.guarantee_table import guarantees
from workbench.ops.histogram import histogram_even
from workbench.ops.operators import Operator
from workbench.ops.reductions import max, min, sum
from workbench.ops.scans import cumsum, scan
from workbench.ops.scatter import scatter_add
from workbench.ops.segments import reduce, reduce_by_key, segmented_reduce, segmented_sum

__all__ = [
    "Operator",
    "cumsum",
    "guarantees",
    "histogram_even",
    "max",
    "min",
    "reduce",
    "reduce_by_key",
    "scan",
    "scatter_add",
    "segmented_reduce",
    "segmented_sum",
    "sum",
]
