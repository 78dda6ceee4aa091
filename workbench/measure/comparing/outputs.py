"""Two outputs, bit by bit."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.errors import WorkbenchError, brief
from workbench.core.frameworks import is_array
from workbench.core.leaf import Leaf
from workbench.core.provenance import Provenance
from workbench.core.result import Result
from workbench.core.values.borrowing import borrow
from workbench.core.values.outputs import flatten
from workbench.measure.comparing.diff import Diff
from workbench.measure.comparing.saved import compare_results


def compare(a: Any, b: Any) -> Diff:
    """Two outputs, studies or sweeps. The public `compare` adds files to these."""
    if isinstance(a, Result) or isinstance(b, Result):
        return compare_results(a, b)
    left, right = flatten(a), flatten(b)
    gpu = any(on_device(leaf.bits) for leaf in left + right)
    return Diff.between(left, right, Provenance.here(gpu=gpu))


def ulp_distance(a: Any, b: Any) -> Array:
    """The number of representable values between `a` and `b`, elementwise, as uint64.

    For integers it is the absolute difference; for complex numbers, the larger of the two parts' distances.
    The two zeros are 0 apart, as are NaNs with equal bits; any other pair with a NaN gives the largest uint64.
    Shapes broadcast, and a Python number takes the other side's dtype. The result is on the GPU if either is.

    Examples
    --------
    >>> ulp_distance([0.1 + 0.2, 0.0], [0.3, -0.0]).tolist()
    [1, 0]
    """
    left, right = _broadcast(*_as_arrays(a, b))
    fmt = left.format
    if not (on_device(left.bits) or on_device(right.bits)):
        return fmt.distance(left.bits, right.bits).reshape(left.shape)[()]
    import cupy

    from workbench.core.folds.device_fold import beside, lane_kernel

    anchor: Array = left.bits if on_device(left.bits) else right.bits
    with anchor.device:
        distances = cupy.empty(left.shape, np.uint64)
        arguments = (beside(left.bits, anchor), beside(right.bits, anchor), np.uint64(left.size), distances)
        lane_kernel("ulp_distance", fmt)((min(left.size // 256 + 1, 1 << 16),), (256,), arguments)
    return distances


def _as_arrays(a: Any, b: Any) -> list[Array]:
    arrays = [borrow(side) if is_array(side) else side for side in (a, b)]
    if any(isinstance(side, np.ma.MaskedArray) for side in arrays):
        raise WorkbenchError("A ULP distance would ignore the mask of a masked array. Use .filled() first.")
    try:
        arrays = [side if is_array(side) or type(side) in (int, float) else np.asarray(side) for side in arrays]
        dtype = np.result_type(*(getattr(side, "dtype", side) for side in arrays))
        return [side if is_array(side) else np.asarray(side, dtype) for side in arrays]
    except (OverflowError, TypeError, ValueError) as error:
        raise WorkbenchError(f"Cannot read {brief(a)} and {brief(b)} as numbers of one dtype: {error}.") from error


def _broadcast(a: Array, b: Array) -> tuple[Leaf, Leaf]:
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise WorkbenchError(f"The shapes {a.shape} and {b.shape} do not broadcast. Reshape them to match.") from None
    (left, *more), (right, *others) = (flatten(np.broadcast_to(side, shape)) for side in (a, b))
    if more or others or left.dtype != right.dtype or left.text is not None:
        raise WorkbenchError(
            f"A ULP distance needs numbers of one dtype, not {a.dtype} and {b.dtype}. Cast both to the same."
        )
    return left, right
