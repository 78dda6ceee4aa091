"""`cumsum` and `cumprod`, and all that CuPy builds on them.

Without an axis CuPy calls CUB, whose tiles combine in an order that timing decides. With an axis it uses a
kernel of its own that has a fixed order, so those calls are left alone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench import ops
from workbench.core.arrays import Array, array_module, is_cupy
from workbench.core.cuda import nvrtc
from workbench.ops.switch.bins import by_parts
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Probe, Route

_PLACE = "cupy._core._routines_math:scan_core"
_SUM, _PRODUCT = 0, 1  # CuPy's scan_op


def running_sum(items: Array) -> Array:
    return by_parts(ops.cumsum, items)


def running_product(items: Array) -> Array:
    if items.dtype.kind == "c":
        pairs = array_module(items).ascontiguousarray(items).view(items.real.dtype).reshape(-1, 2)
        return ops.scan(pairs, _complex_product()).view(items.dtype).reshape(-1)
    wide = items.astype(np.promote_types(items.dtype, np.float32), copy=False)
    return ops.scan(wide, _product()).astype(items.dtype, copy=False)


def flat_scan(scan: Callable[[Array], Array], a: Array, dtype: Any, out: Array | None) -> Array:
    """CuPy's rules: `out` overrides `dtype`, and keeps its shape."""
    dtype = out.dtype if out is not None else a.dtype if dtype is None else np.dtype(dtype)
    if dtype.kind not in "fc" or not a.size:
        return UNCHANGED
    if out is not None and (out.flags.c_contiguous or out.flags.f_contiguous):
        a = array_module(a).broadcast_to(a, out.shape)
    result = scan(a.astype(dtype, copy=False).reshape(-1))
    if out is None:
        return result
    out[...] = result.reshape(out.shape)
    return out


def _replacement(kind: int, scan: Callable[[Array], Array]) -> AnyCallable:
    def scan_core(original: AnyCallable, a: Any, axis: Any, op: int, dtype: Any = None, out: Any = None) -> Array:
        if op != kind or axis is not None or not is_cupy(a) or not (out is None or is_cupy(out)):
            return UNCHANGED
        return flat_scan(scan, a, dtype, out)

    return scan_core


@functools.cache
def _product() -> ops.Operator:
    return ops.Operator(nvrtc.source("switch/product.cuh"), np.multiply, identity=1)


@functools.cache
def _complex_product() -> ops.Operator:
    def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.stack([a[:, 0] * b[:, 0] - a[:, 1] * b[:, 1], a[:, 0] * b[:, 1] + a[:, 1] * b[:, 0]], axis=1)

    return ops.Operator(nvrtc.source("switch/complex_product.cuh"), multiply, identity=[1, 0])


ROUTES = (
    Route("cumsum", _PLACE, _replacement(_SUM, running_sum), Probe(lambda cp: cp.array([2.0, 3.0]).cumsum(), [2, 5])),
    Route(
        "cumprod",
        _PLACE,
        _replacement(_PRODUCT, running_product),
        Probe(lambda cp: cp.array([2.0, 3.0]).cumprod(), [2, 6]),
    ),
)
