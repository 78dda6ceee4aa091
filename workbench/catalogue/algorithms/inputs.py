"""Seeded inputs. They come from `workbench.random`, so the CPU sees the same bits as the GPU did."""

from __future__ import annotations

from types import SimpleNamespace

import numpy as np

from workbench import random
from workbench.core.arrays import Array
from workbench.core.devices import Device

# Far-apart stretches of one seed's sequence serve as independent inputs.
_STRETCH = 1 << 40


def floats(p: SimpleNamespace, device: Device) -> Array:
    """`p.size` values of `p.dtype` from `p.distribution`."""
    if p.distribution == "uniform":
        return random.uniform(p.seed, p.size, dtype=p.dtype, device=device)
    if p.distribution == "whole":
        return whole_numbers(p, -8, 9, device, stretch=0).astype(p.dtype)
    values = random.normal(p.seed, p.size, dtype=p.dtype, device=device)
    return np.ldexp(values, whole_numbers(p, -20, 21, device, stretch=1)) if p.distribution == "wide" else values


def whole_numbers(p: SimpleNamespace, low: int, high: int, device: Device, stretch: int = 2) -> Array:
    """`p.size` int32 values from `low` up to `high`."""
    return random.integers(p.seed, p.size, low=low, high=high, offset=stretch * _STRETCH, dtype="int32", device=device)


def one_float_array(p: SimpleNamespace, device: Device) -> tuple[Array]:
    return (floats(p, device),)


def index_and_values(p: SimpleNamespace, device: Device) -> tuple[Array, Array]:
    return whole_numbers(p, 0, p.bins, device), floats(p, device)
