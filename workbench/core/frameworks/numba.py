"""Numba's device arrays, kernels and streams."""

from __future__ import annotations

import sys
from typing import Any

from workbench.core.arrays import Array
from workbench.core.devices import require_cupy
from workbench.core.frameworks.framework import Framework, Parts, Rebuilder


class Numba(Framework):
    has_gpu_support = True

    def view(self, array: Any) -> Array:
        return require_cupy("Reading a Numba device array", "Install it beside Numba.").asarray(array)

    def rebuilder(self, array: Any) -> Rebuilder | None:
        return _rebuilt if _is(array, "cuda.cudadrv.devicearray", "DeviceNDArray") else None

    def parts(self, value: Any) -> Parts | None:
        return [("", list(value))] if _is(value, "typed.typedlist", "List") else None

    def is_kernel(self, value: Any) -> bool:
        return _is(value, "cuda.dispatcher", "CUDADispatcher")

    def is_handle(self, value: Any) -> bool:
        return _is(value, "cuda.cudadrv.driver", "Stream") or _is(value, "cuda.cudadrv.driver", "Event")


def _is(value: Any, module: str, name: str) -> bool:
    """Host code does not import `numba.cuda`, and neither must we."""
    return isinstance(value, getattr(sys.modules.get(f"numba.{module}"), name, ()))


def _rebuilt(view: Array, _: Array) -> Any:
    from numba import cuda

    return cuda.as_cuda_array(view)


FRAMEWORK = Numba()
