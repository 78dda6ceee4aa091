"""CuPy."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
from cupy import cuda
from cupy.random import _generator

from workbench.core.arrays import Array
from workbench.core.bits import format_of, has_format
from workbench.core.frameworks.framework import Framework, OpaqueState, Parts, Rebuilder
from workbench.core.frameworks.numpy import has_chosen_seed
from workbench.core.frameworks.scipy import sparse_parts
from workbench.core.leaf import LazyLeaf

_KERNELS = (cupy.RawKernel, cupy.RawModule, cuda.Function, cuda.Module)
_COMPILING = (cupy.ElementwiseKernel, cupy.ReductionKernel, cupy.ufunc)


class CuPy(Framework):
    has_gpu_support = True
    seeders = tuple((cupy.random, name) for name in ("seed", "default_rng", "RandomState"))
    stream_switches = tuple((cuda.Stream, name) for name in ("__enter__", "__exit__", "use"))

    def view(self, array: Any) -> Array:
        return array

    def lazy_leaves(self, paths: list[str], values: list[Any]) -> list[LazyLeaf] | None:
        if cupy.ndarray.__dictoffset__ or set(map(type, values)) != {cupy.ndarray}:
            return None
        device, found = cuda.runtime.getDevice(), []
        for path, array in zip(paths, values, strict=True):
            name, data = _format_name(array.dtype), array.data
            if not (name and array._c_contiguous and data.device_id == device and array.size):
                return None
            found.append(LazyLeaf(path, (path, name, array.shape), data.ptr, device, data))
        return found

    def rebuilder(self, array: Any) -> Rebuilder:
        return _rebuilt

    def parts(self, value: Any) -> Parts | None:
        sparse = sys.modules.get("cupyx.scipy.sparse")
        return sparse_parts(value) if sparse is not None and sparse.issparse(value) else None

    def held_by(self, value: Any) -> Parts:
        return [(".bit_generator", value.bit_generator)] if isinstance(value, cupy.random.Generator) else []

    def is_kernel(self, value: Any) -> bool:
        jit = sys.modules.get("cupyx.jit._interface")
        return isinstance(value, (*_KERNELS, getattr(jit, "_JitRawKernel", ())))

    def is_code(self, value: Any) -> bool:
        return isinstance(value, _COMPILING) or self.is_kernel(value)

    def is_handle(self, value: Any) -> bool:
        is_portable = value is cuda.Stream.null or type(value) is cuda.Device
        return type(value).__module__.startswith(("cupy.cuda", "cupy_backends")) and not is_portable

    def reduce(self, value: Any) -> Any:
        if type(value) is cuda.Stream:
            return cuda.Stream, (value.ptr == 0, value.ptr > 2 and value.is_non_blocking, value.ptr == 2)
        if type(value) is cuda.Device:
            return cuda.Device, (value.id,)
        if type(value) is cuda.Event:
            return cuda.Event, ()
        if type(value) is cupy.random.RandomState:
            return type(value), (None, value.method)
        if isinstance(value, _COMPILING):  # its dicts cache what it has compiled
            make, arguments, state = value.__reduce__()
            options = getattr(value, "kwargs", None)
            return make, arguments, tuple({} if type(part) is dict and part is not options else part for part in state)
        return None

    def state_of(self, value: Any) -> OpaqueState | None:
        """cuRAND's state cannot be read. A bit generator's is an array, which is saved like any other."""
        if isinstance(value, cupy.random.RandomState):
            return OpaqueState(value, lambda: None, lambda _: None, value.seed)
        if not isinstance(value, cupy.random.BitGenerator):
            return None

        def seed(number: int) -> None:
            value._state[...] = type(value)(number, size=value._size)._state
            value._state.device.synchronize()

        return OpaqueState(value, lambda: None, lambda _: None, seed, has_chosen_seed(value._seed_seq))

    @contextmanager
    def unsaved_sources_replaced(self) -> Iterator[None]:
        """CuPy seeds new ones from the system when it needs them."""
        saved, _generator._random_states = _generator._random_states, {}
        try:
            yield
        finally:
            _generator._random_states = saved

    def uses_gpu(self) -> bool:
        return True


@functools.cache
def _format_name(dtype: Any) -> str | None:
    return format_of(dtype).name if has_format(dtype) else None


def _rebuilt(view: Array, _: Array) -> Array:
    return view


FRAMEWORK = CuPy()
