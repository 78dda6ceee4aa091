"""Philox4x32-10, the keyed bijection on 128 bits that every draw comes from."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device
from workbench.core.cuda import nvrtc
from workbench.core.cuda.graph_capture import refuse_capture
from workbench.core.errors import WorkbenchError, brief
from workbench.core.frameworks import is_array
from workbench.core.values.borrowing import borrow

_ROUNDS = 10
_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)
_BLOCK = 256


def philox4x32(counter: Any, key: Any) -> Array:
    """Philox4x32-10 of each counter under its key: uint32[..., 4] and uint32[..., 2] give uint32[..., 4].

    The leading axes broadcast. Lists and other integer types will do if their values fit 32 unsigned bits.
    The result is a CuPy array if either argument is on a GPU, and a NumPy array otherwise.

    Examples
    --------
    >>> [f"{word:08x}" for word in philox4x32([0, 0, 0, 0], [0, 0])]
    ['6627e8d5', 'e169c58d', 'bc57ac4c', '9b00dbd8']
    """
    counters, keys = _as_words("counter", counter, 4), _as_words("key", key, 2)
    try:
        shape = np.broadcast_shapes(counters.shape[:-1], keys.shape[:-1])
    except ValueError:
        raise WorkbenchError(
            f"Counters of shape {counters.shape} and keys of shape {keys.shape} do not broadcast. "
            "Give one key, or one for each counter."
        ) from None
    if on_device(counters) or on_device(keys):
        return _on_gpu(counters, keys, shape)
    return encrypt(counters, keys)


def encrypt(counters: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The CPU reference for `philox` in workbench_random.cuh, on uint32 arrays that are known to fit."""
    w0, w1, w2, w3 = np.moveaxis(counters, -1, 0)
    for _ in range(_ROUNDS):
        p0, p1 = w0 * _MULTIPLIERS[0], w2 * _MULTIPLIERS[1]
        w0, w1 = (p1 >> 32).astype(np.uint32) ^ w1 ^ keys[..., 0], p1.astype(np.uint32)
        w2, w3 = (p0 >> 32).astype(np.uint32) ^ w3 ^ keys[..., 1], p0.astype(np.uint32)
        keys = keys + _KEY_STEPS
    return np.stack([w0, w1, w2, w3], axis=-1)


def _on_gpu(counters: Array, keys: Array, shape: tuple[int, ...]) -> Array:
    import cupy

    anchor = counters if on_device(counters) else keys
    with anchor.device:
        if on_device(counters) != on_device(keys):
            refuse_capture(anchor, "philox4x32 copies an argument from the host")
        out = cupy.empty((*shape, 4), np.uint32)
        if n := out.size // 4:
            inputs = [
                cupy.ascontiguousarray(cupy.broadcast_to(cupy.asarray(words), (*shape, words.shape[-1])))
                for words in (counters, keys)
            ]
            nvrtc.kernel("random/philox.cu", "philox4x32")((-(-n // _BLOCK),), (_BLOCK,), (*inputs, np.uint64(n), out))
    return out


def _as_words(name: str, value: Any, count: int) -> Array:
    try:
        words = borrow(value) if is_array(value) else np.asarray(value)
    except ValueError:
        raise WorkbenchError(f"{name}={brief(value)} has rows of unequal length. Give {count} words a row.") from None
    if words.shape[-1:] != (count,):
        raise WorkbenchError(f"{name} has the shape {words.shape}. Give it a last axis of {count} 32-bit words.")
    if words.dtype == np.uint32:
        return words
    refuse_capture(words, f"philox4x32 waits for the GPU to check a {name} that is not uint32")
    if words.dtype.kind not in "iu" or ((words < 0) | (words.astype(np.uint64) >= 1 << 32)).any():
        raise WorkbenchError(f"{name}={brief(value)} is not allowed: give whole numbers from 0 to 2**32 - 1.")
    return words.astype(np.uint32)
