"""JAX."""

from __future__ import annotations

from typing import Any, ClassVar

import jax
import numpy as np

from workbench.core.arrays import Array
from workbench.core.devices import gpu_available
from workbench.frameworks.framework import Framework


class Jax(Framework):
    child_environment: ClassVar = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def is_array(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def view(self, array: Any) -> Array:
        devices = array.block_until_ready().devices()
        if len(devices) > 1 or next(iter(devices)).platform != "gpu" or not gpu_available():
            return np.asarray(array)
        if array.dtype.name == "bfloat16":
            return self.view(array.view(np.int16)).view(array.dtype)
        return super().view(array)

    def is_writable_memory(self, array: Any) -> bool:
        return False

    def wait(self, output: Any) -> None:
        jax.block_until_ready(output)


FRAMEWORK = Jax()
