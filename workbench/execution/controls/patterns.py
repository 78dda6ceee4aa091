"""The byte patterns that fill fresh memory, and the guard bands around a buffer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.core.arrays import Array, on_device, on_device_of, to_host
from workbench.core.cuda import nvrtc

GUARD_BYTES = 4096


class Pattern(NamedTuple):
    """Eight bytes, repeated. An allocator cannot know what type they will be read as."""

    name: str
    word: int

    def bytes(self, count: int) -> np.ndarray:
        return np.full(-(-count // 8), self.word, np.uint64).view(np.uint8)[:count]


ZERO = Pattern("zero", 0)
NAN = Pattern("NaN", 0xFFFF_FFFF_FFFF_FFFF)
PATTERNS = (
    Pattern("small integers", 1),  # first, since it is harmless as an index
    NAN,
    Pattern("large numbers", 0x5A5A_5A5A_5A5A_5A5A),  # a maximum ignores NaN
)


@dataclass
class Buffers:
    """The buffers that a control filled or put bands around, by name."""

    names: dict[str, None] = field(default_factory=dict)
    overwritten: list[tuple[str, str]] = field(default_factory=list)
    """The buffer and side of each band that was written to."""

    def check(self, name: str, block: Array, guard: Pattern) -> None:
        """`block` is a buffer with its two bands."""
        for side, band in (("before", block[:GUARD_BYTES]), ("after", block[-GUARD_BYTES:])):
            if guard != ZERO and not np.array_equal(to_host(band), guard.bytes(GUARD_BYTES)):
                self.overwritten.append((name, side))


def paint(block: Array, fill: Pattern | None, guard: Pattern | None, stream: Any = None) -> None:
    """Fill the two ends of a block of bytes with `guard`, and what lies between them with `fill`."""
    band = 0 if guard is None else GUARD_BYTES
    inside = block.size - 2 * band
    if not on_device(block):
        if guard is not None:
            block[:band] = block[-band:] = guard.bytes(band)
        if fill is not None:
            block[band : band + inside] = fill.bytes(inside)
        return
    sizes = (band, inside, 0 if fill is None else inside, (fill or ZERO).word, (guard or ZERO).word)
    grid = min(max(sizes[2], band) // 4096 + 1, 4096)
    with on_device_of(block):
        nvrtc.kernel("diagnosis/paint.cu", "paint")((grid,), (256,), (block, *map(np.uint64, sizes)), stream=stream)
