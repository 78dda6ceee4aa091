"""The digest of an output. Users keep digests, so this never changes; docs/interface.md defines it."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Iterable

import numpy as np

Layout = tuple[str, str, tuple[int, ...]]

_STEP = 0x9E3779B97F4A7C15
_CHUNK_WORDS = 1 << 14  # stays in the cache across the passes below
_WRAP = 1 << 64


def array_digest(bits: np.ndarray, first_word: int = 0) -> int:
    """The CPU version of the digest in kernels/fold.cu: a sum of mixed 64-bit words, each keyed by position.

    The digests of an array's parts, each with the position of its `first_word`, add up to that of the whole.
    """
    data = bits.view(np.uint8)
    total = 0
    for start in range(0, -(-data.size // 8), _CHUNK_WORDS):
        chunk = data[start * 8 : (start + _CHUNK_WORDS) * 8]
        if chunk.size % 8:
            chunk = np.concatenate([chunk, np.zeros(-chunk.size % 8, np.uint8)])
        words = chunk.view(np.uint64)
        mixed = _position_keys()[: words.size] + np.uint64((first_word + start) * _STEP % _WRAP)
        mixed ^= words
        mixed ^= mixed >> 30
        mixed *= 0xBF58476D1CE4E5B9
        mixed ^= mixed >> 27
        mixed *= 0x94D049BB133111EB
        mixed ^= mixed >> 31
        total += int(mixed.sum())
    return total % _WRAP


def output_digest(parts: Iterable[tuple[Layout, int]]) -> str:
    """Sixteen hex digits for a whole output, from each leaf's layout and array digest."""
    rows = sorted((*layout, f"{digest:016x}") for layout, digest in parts)
    return short_hash(json.dumps(rows, separators=(",", ":")).encode()).hex()


def short_hash(data: bytes) -> bytes:
    """Eight bytes, for text and whatever else the device never holds."""
    return hashlib.blake2b(data, digest_size=8).digest()


@functools.cache
def _position_keys() -> np.ndarray:
    return np.arange(1, _CHUNK_WORDS + 1, dtype=np.uint64) * np.uint64(_STEP)
