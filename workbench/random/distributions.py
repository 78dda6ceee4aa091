"""How Philox blocks become values: the CPU references for the distributions in workbench_random.cuh."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from workbench.random import box_muller
from workbench.random.philox import encrypt

MAX_NARROW_SPAN = 1 << 24
"""Wider spans take 64-bit lanes, since they would reject too many 32-bit ones."""


@dataclass(frozen=True)
class Distribution(ABC):
    """Turns each 32-bit or 64-bit lane of a block into one value of `dtype`."""

    kernel_name: ClassVar[str]
    salts: ClassVar[dict[int, int]]
    """What is XORed into the seed, by bytes in a lane, so that no two distributions see the same blocks."""

    dtype: np.dtype

    @property
    def lane_bytes(self) -> int:
        return self.dtype.itemsize

    @property
    def lanes(self) -> int:
        """Values from one block."""
        return 16 // self.lane_bytes

    @property
    def kernel_arguments(self) -> tuple[int, ...]:
        """The 64-bit arguments that its kernel takes after those that all take."""
        return ()

    @abstractmethod
    def values(self, blocks: np.ndarray, key: np.ndarray) -> np.ndarray:
        """A row of `lanes` values for each row of uint32[:, 4], which Philox made under `key`."""

    def _words(self, blocks: np.ndarray) -> np.ndarray:
        return blocks.view(f"u{self.lane_bytes}")


@dataclass(frozen=True)
class Uniform(Distribution):
    kernel_name = "random_uniform"
    salts: ClassVar = {4: 0, 8: 0x6A09E667F3BCC908}

    def values(self, blocks: np.ndarray, key: np.ndarray) -> np.ndarray:
        digits = np.finfo(self.dtype).nmant + 1
        return (self._words(blocks) >> (8 * self.lane_bytes - digits)).astype(self.dtype) * 2.0**-digits


@dataclass(frozen=True)
class Normal(Distribution):
    """Two neighbouring lanes share a radius and an angle."""

    kernel_name = "random_normal"
    salts: ClassVar = {4: 0xBB67AE8584CAA73B, 8: 0x3C6EF372FE94F82B}

    def values(self, blocks: np.ndarray, key: np.ndarray) -> np.ndarray:
        halves = blocks.view(np.uint64)
        if self.dtype == np.float32:
            radius, turn = box_muller.radius(halves >> 23 | 1, 41, self.dtype), halves & 0xFFFFFF
        else:
            radius, turn = box_muller.radius(halves[:, 1] >> 1 | 1, 63, self.dtype), halves[:, 0] >> 11
        cos, sin = box_muller.circle(turn, self.dtype)
        return np.stack([radius * cos, radius * sin], axis=-1).reshape(-1, self.lanes)


@dataclass(frozen=True)
class Integers(Distribution):
    """Lemire's multiply-and-reject. A rejected lane is read again from the Philox of its block."""

    kernel_name = "random_integers"
    salts: ClassVar = {4: 0xA54FF53A5F1D36F1, 8: 0x510E527FADE682D1}

    low: int
    span: int

    @property
    def lane_bytes(self) -> int:
        return 4 if self.span <= MAX_NARROW_SPAN else 8

    @property
    def kernel_arguments(self) -> tuple[int, ...]:
        return self.low % 2**64, self.span % 2**64

    def values(self, blocks: np.ndarray, key: np.ndarray) -> np.ndarray:
        words = self._words(blocks)
        scaled = words if self.span == 2**64 else self._scaled(self._accepted(blocks, key))
        return (scaled + np.uint64(self.low % 2**64)).astype(self.dtype)

    def _accepted(self, blocks: np.ndarray, key: np.ndarray) -> np.ndarray:
        """Each lane's first word that is not among the few that would favour some values."""
        surplus = 2 ** (8 * self.lane_bytes) % self.span
        words = self._words(blocks).copy()
        places = np.flatnonzero(words * self.span < surplus)
        pending = blocks.take(places // self.lanes, axis=0)
        while places.size:
            pending = encrypt(pending, key)
            again = self._words(pending).take(np.arange(places.size) * self.lanes + places % self.lanes)
            words.put(places, again)
            rejected = np.flatnonzero(again * self.span < surplus)
            places, pending = places[rejected], pending.take(rejected, axis=0)
        return words

    def _scaled(self, words: np.ndarray) -> np.ndarray:
        """The upper half of the double-width product of each word and the span."""
        if self.lane_bytes == 4:
            return words * np.uint64(self.span) >> 32
        word_high, word_low = words >> 32, words & 0xFFFFFFFF
        span_high, span_low = divmod(self.span, 2**32)
        middle = word_high * span_low + (word_low * span_low >> 32)
        carry = (word_low * span_high + (middle & 0xFFFFFFFF)) >> 32
        return word_high * span_high + (middle >> 32) + carry
