"""The two kinds of array that the workbench computes on: NumPy's on the host, and CuPy's on a GPU."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

Array = Any
"""A NumPy or CuPy array."""

_HOST_TYPES = (np.ndarray, np.generic)


def is_cupy(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def on_device(array: Array) -> bool:
    return not isinstance(array, _HOST_TYPES)


def on_device_of(array: Array) -> AbstractContextManager[Any]:
    return array.device if on_device(array) else nullcontext()


def array_module(array: Array) -> Any:
    return sys.modules["cupy"] if on_device(array) else np


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_device(array) else array
