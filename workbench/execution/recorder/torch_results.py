"""Finds the results that are no dense tensors, in what a model returns or a script saves."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from workbench.core.frameworks import is_array
from workbench.core.values.nested import children
from workbench.execution.recorder.torch_tensors import MOST_DEPTH, holds_only_scalars, is_dense
from workbench.formats.logs.columns import is_a_timing

_MOST_DEPTH_OF_CONTAINERS = 12
_GENERATOR_STATES = {("uint8", 16), ("uint8", 816), ("uint8", 5056), ("uint32", 624)}
"""The types and lengths of those of CUDA, of PyTorch on the CPU, and of NumPy."""


def other_results(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Give what `tensors_in` and `memory_of` leave out or read only in part, but for timings."""
    if isinstance(value, torch.Tensor):
        if depth > MOST_DEPTH or not is_dense(value):
            yield path, value
    elif isinstance(value, np.number | int | float | str) or holds_only_scalars(value):
        if not is_a_timing(path.rpartition("[")[2].rpartition(".")[2]):
            yield path, value
    elif (items := children(value)) is not None:
        for step, item in items if depth < _MOST_DEPTH_OF_CONTAINERS else ():
            yield from other_results(item, path + step, depth + 1)
    elif is_array(value) and not (isinstance(value, np.ndarray) and value.dtype.hasobject):
        yield path, value


def is_generator_state(array: Any) -> bool:
    """Scripts save those that were never seeded or drawn from too."""
    kind = str(array.dtype).removeprefix("torch.")
    return kind.startswith("uint") and array.ndim == 1 and (kind, len(array)) in _GENERATOR_STATES
