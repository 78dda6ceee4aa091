"""JAX."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.devices import gpu_available
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks.framework import Framework, Parts


class Jax(Framework):
    has_gpu_support = chooses_layout = True
    child_environment: ClassVar = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def is_array(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def view(self, array: Any) -> Array:
        devices = array.block_until_ready().devices()
        if len(devices) > 1 or next(iter(devices)).platform != "gpu" or not gpu_available():
            return np.asarray(array)
        if array.dtype.name.startswith(("bfloat16", "float8")):
            return self.view(array.view(f"int{8 * array.dtype.itemsize}")).view(array.dtype)
        return super().view(array)

    def is_writable_memory(self, array: Any) -> bool:
        return False

    def can_be_rearranged(self, array: Any) -> bool:
        return self.can_be_donated(array)

    def array_like(self, array: Any, view: Array, raw: Array) -> Any:
        if on_device(view):  # as bytes, since DLPack lacks some of the dtypes
            view = jax.numpy.from_dlpack(raw[: view.nbytes]).view(array.dtype).reshape(view.shape)
        return jax.device_put(view, array.sharding, may_alias=False).block_until_ready()

    def can_be_donated(self, array: Any) -> bool:
        return not isinstance(array, jax.core.Tracer) and not array.is_deleted()

    def copy(self, array: Any, memo: dict[int, Any]) -> Any:
        return jax.device_put(array, may_alias=False).block_until_ready() if self.can_be_donated(array) else None

    def parts(self, value: Any) -> Parts | None:
        if isinstance(value, jax.core.Tracer):  # under `grad` it has a value, and under `jit` none
            if (concrete := value.to_concrete_value()) is None:
                raise WorkbenchError("A JAX tracer has no value to compare. Call this outside jit and vmap.")
            return [("", concrete)]
        is_key = self.is_array(value) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        return [("", jax.random.key_data(value))] if is_key else None

    def is_code(self, value: Any) -> bool:
        """Such as a jitted function. A `Partial` holds arguments, and a user's subclass may hold anything."""
        return callable(value) and type(value).__module__.startswith("jax") and not isinstance(value, partial)

    def wait(self, output: Any) -> None:
        jax.block_until_ready(output)


FRAMEWORK = Jax()
