"""Bytes as the elements of a dtype, for the formats that store tensors raw."""

from __future__ import annotations

import os
from typing import IO, Any

import numpy as np

from workbench.core.bits import FORMATS

FLOAT4 = "float4_e2m1fn"


def read_bytes(file: IO[bytes], start: int, count: int) -> np.ndarray:
    if start < 0 or count < 0 or start + count > file.seek(0, os.SEEK_END):
        raise ValueError("it is cut short")
    data = np.empty(count, np.uint8)
    file.seek(start)
    if file.readinto(data) != count:  # type: ignore[attr-defined]
        raise ValueError("it is cut short")
    return data


def dtype_named(name: str) -> np.dtype[Any]:
    if name not in FORMATS:
        raise ValueError(f"it holds a tensor of {name}, which is not supported")
    return FORMATS[name].dtype


def unpack_float4(pairs: np.ndarray) -> np.ndarray:
    """Each byte holds two, the first in its low half. The last axis becomes twice as long."""
    import ml_dtypes

    halves = np.stack([pairs & 0xF, pairs >> 4], axis=-1)
    return halves.reshape(*pairs.shape[:-1], 2 * pairs.shape[-1] if pairs.ndim else 2).view(ml_dtypes.float4_e2m1fn)


def widen_float4(values: np.ndarray) -> np.ndarray:
    """To the narrowest type that can be compared, which holds each value exactly."""
    table = np.arange(16, dtype=np.uint8).view(values.dtype).astype(np.float32).astype(dtype_named("float8_e4m3fn"))
    return table[values.view(np.uint8)]
