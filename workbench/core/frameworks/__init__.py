"""The libraries that users' code runs on, one file each. Each is imported only after its library."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterable
from typing import Any

from workbench.core.arrays import Array
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks.framework import Framework, OpaqueState

PACKAGES = {
    "numpy": "numpy",
    "random": "random",
    "cupy": "cupy",
    "cupyx": "cupy",
    "cupy_backends": "cupy",
    "torch": "torch",
    "jax": "jax",
    "jaxlib": "jax",
    "scipy": "scipy",
    "pandas": "pandas",
    "polars": "polars",
    "numba": "numba",
    "numba_cuda": "numba",
}
"""The file here for each top-level package. It is named for the module whose import shows that it is in use."""

_ANY_OTHER = Framework()


def framework_of(value: Any) -> Framework:
    cls: Any = type(value)
    return _of_class(cls)


def loaded_frameworks(modules: Iterable[str] = PACKAGES) -> list[Framework]:
    """The frameworks of these modules, as far as the user has imported them."""
    names = dict.fromkeys(PACKAGES.get(module.partition(".")[0], "") for module in modules)
    return [_load(name) for name in names if sys.modules.get(name) is not None]


def is_array(value: Any) -> bool:
    return framework_of(value).is_array(value)


def view_of(array: Any) -> Array:
    """Any library's array as a NumPy or CuPy array, without moving it."""
    try:
        return framework_of(array).view(array)
    except (BufferError, ImportError, RuntimeError, TypeError, ValueError) as error:
        raise WorkbenchError(
            f"Cannot read this {type(array).__name__} of dtype {getattr(array, 'dtype', 'unknown')}: {error}. "
            "Give a dense array of floats, complex numbers, integers or booleans, on the host or on one GPU."
        ) from error


def global_sources() -> dict[str, OpaqueState]:
    return {name: source for framework in loaded_frameworks() for name, source in framework.global_sources().items()}


@functools.lru_cache(maxsize=1024)
def _of_class(cls: Any) -> Framework:
    return next(iter(loaded_frameworks(str(base.__module__) for base in cls.__mro__)), _ANY_OTHER)


@functools.cache
def _load(name: str) -> Framework:
    return importlib.import_module(f"{__name__}.{name}").FRAMEWORK
