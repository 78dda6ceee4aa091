"""What a fingerprint holds, and the array that it is taken of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.core.bits import FORMATS, Format

BUCKETS = 32
FINGERPRINT = np.dtype(
    [("digest", "<u8"), ("non_finite", "<u8"), ("squares", "<f8"), ("is_done", "<u8"), ("sketch", "<f8", BUCKETS)]
)
"""As kernels/fingerprint.cu writes it."""
SKETCHED = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
"""The types, of an element or of half a complex one, that have a norm and a sketch. In the kernel's order."""
WITH_SKETCH = frozenset([*SKETCHED, "complex64", "complex128"])
HOST = -1
MOST_STRIDED = 4
"""The most arrays in a launch, if one of them is not contiguous."""
_DONE_AT = 24


class Memory(NamedTuple):
    """Where an array's elements are."""

    address: int
    format: Format
    size: int
    axes: tuple[tuple[int, int], ...] = ()
    """The size and the stride in elements of each, outermost first; none if it is contiguous."""
    device: int = HOST
    stream: int = 0
    """The one on which it is ready."""
    owner: Any = None
    """Keeps a temporary array alive."""


Slot = tuple[Any, int]
"""The bytes and the offset at which a fingerprint is, or will be once the GPU has got that far."""


def in_lanes(axes: Sequence[tuple[int, int]], lanes: int) -> list[tuple[int, int]]:
    """Give as few axes as describe the same array, with strides in lanes: a complex number has two."""
    merged: list[tuple[int, int]] = []
    for size, stride in [*((size, stride * lanes) for size, stride in axes), (lanes, 1)]:
        if size == 1:
            continue
        if merged and merged[-1][1] == size * stride:
            size *= merged.pop()[0]
        merged.append((size, stride))
    return merged or [(1, 1)]


def read(slot: Slot) -> Any:
    return np.frombuffer(slot[0], FINGERPRINT, 1, slot[1])[0].copy()


def is_done(buffer: Any, offset: int) -> bool:
    return bool(buffer[offset + _DONE_AT])


def lane_type(fmt: Format) -> str:
    return fmt.name if fmt.lanes == 1 else f"float{fmt.width}"


def of_digest(digest: int) -> Slot:
    """Give the fingerprint of something that is no array of floats."""
    return digest.to_bytes(8, "little") + _WITHOUT_DIGEST, 0


def total_of(slots: Sequence[Slot]) -> Slot:
    """Give the fingerprint of several arrays together, in whichever order. All must be done."""
    size = FINGERPRINT.itemsize
    parts = np.frombuffer(b"".join([buffer[offset : offset + size] for buffer, offset in slots]), FINGERPRINT)
    total = np.ones(1, FINGERPRINT)
    with np.errstate(all="ignore"):
        for name in ("digest", "non_finite", "squares", "sketch"):
            total[name] = parts[name].sum(axis=0)
    return total.tobytes(), 0


KERNEL_TYPES = {
    name: 4 + SKETCHED.index(lane_type(fmt)) if lane_type(fmt) in SKETCHED else (8, 16, 32, 64).index(fmt.width)
    for name, fmt in FORMATS.items()
}
"""The `Type` in kernels/fingerprint.h of each format's lanes."""
_WITHOUT_DIGEST = np.array([(0, 0, 0, 1, 0)], FINGERPRINT).tobytes()[8:]
