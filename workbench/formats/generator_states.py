"""Recognises the saved state of a random generator, in a checkpoint and in what a recorded script saves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.formats.logs.columns import words_of

GENERATOR_BYTES = 5056
"""The size of the state of PyTorch's generator for the CPU, which is the largest that is saved as a tensor."""

_CUDA_GENERATOR_BYTES = (16, 816)
_GENERATOR_WORDS = {"rng", "rngs", "random", "seed", "generator", "gen", "cuda", "gpu", "xpu", "npu"}
_GENERATOR_MODULES = ("random", "numpy.random")


def is_generator_state(name: str, value: Any) -> bool:
    """By its form, since a `generator` may be a model. Unused generators are saved too, and are seldom seeded."""
    if isinstance(value, Mapping):
        return "bit_generator" in value and "state" in value and len(value) <= 6
    if isinstance(value, tuple | list):
        if len(value) == 5 and isinstance(value[0], str):
            return value[0] == "MT19937"
        return len(value) == 3 and type(value[0]) is int and isinstance(value[1], tuple | list) and len(value[1]) == 625
    if isinstance(value, np.ndarray):
        if value.dtype != np.uint8 or value.ndim != 1:
            return False
        if value.size == GENERATOR_BYTES:
            left, is_seeded = np.frombuffer(value[8:16].tobytes(), "<i4")
            return bool(0 < left <= 624 and is_seeded == 1)
        return value.size in _CUDA_GENERATOR_BYTES and not _GENERATOR_WORDS.isdisjoint(words_of(name))
    module = getattr(type(value), "saved_module", type(value).__module__)
    is_torch = (module, type(value).__name__) == ("torch._C", "Generator")
    return is_torch or module in _GENERATOR_MODULES or module.startswith("numpy.random.")
