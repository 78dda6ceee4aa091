"""One leaf over several runs, as a table of runs by elements, and what its numbers look like."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.core.arrays import Array, array_module, on_device, on_device_of, to_host
from workbench.core.bits import Format
from workbench.core.cuda import nvrtc
from workbench.core.folds.narrowing import narrow_format
from workbench.core.leaf import Leaf
from workbench.execution.outcome import Outcome

_MOST_COLUMNS = 1 << 13
_FLOAT32_MANTISSA = 23


@dataclass(frozen=True)
class Samples:
    format: Format
    bits: np.ndarray
    """A row per run. Of a large leaf, each stretch of elements is represented by the one that changed most."""
    changed_share: float
    """Of all elements, not only of those in the table."""

    @classmethod
    def of(cls, outcomes: list[Outcome], path: str) -> Samples | None:
        """None unless every run has numbers of one type and shape there."""
        leaves = [outcome.leaves[path] for outcome in outcomes if path in outcome.leaves]
        return cls.of_leaves(leaves) if len(leaves) == len(outcomes) else None

    @classmethod
    def of_leaves(cls, leaves: list[Leaf]) -> Samples | None:
        first = leaves[0]
        if first.dtype == "text" or not first.size or any(leaf.layout != first.layout for leaf in leaves):
            return None
        if first.bits.size <= _MOST_COLUMNS:
            bits = np.stack([to_host(leaf.bits) for leaf in leaves])
            return cls(first.format, bits, float((bits != bits[0]).any(axis=0).mean()))
        if not all(on_device(leaf.bits) for leaf in leaves):
            leaves = [leaf.on_host() for leaf in leaves]
        with on_device_of(leaves[0].bits):
            columns, share = _most_varying(list({id(leaf.bits): leaf for leaf in leaves}.values()))
            return cls(first.format, np.stack([to_host(leaf.bits[columns]) for leaf in leaves]), share)

    def rows(self, which: slice) -> Samples:
        return Samples(self.format, self.bits[which], self.changed_share)

    @property
    def is_float(self) -> bool:
        return self.format.kind == "float"

    @cached_property
    def values(self) -> np.ndarray:
        """As float64, with NaN for whatever is not finite."""
        values = self.format.lane_values(self.bits)
        return np.where(np.isfinite(values), values, np.nan)

    @cached_property
    def varies(self) -> np.ndarray:
        return (self.bits != self.bits[0]).any(axis=0)

    @cached_property
    def low(self) -> np.ndarray:
        return np.fmin.reduce(self.values)

    @cached_property
    def high(self) -> np.ndarray:
        return np.fmax.reduce(self.values)

    @cached_property
    def spread(self) -> np.ndarray:
        """Each element's range; infinite where it is a number in some runs only."""
        missing = np.isnan(self.values)
        return np.where(missing.any(axis=0) != missing.all(axis=0), np.inf, np.nan_to_num(self.high - self.low))

    @property
    def scale(self) -> float:
        return float(np.nan_to_num(np.abs(self.values)).max())

    @cached_property
    def mantissa_bits(self) -> int:
        """That of float32 for a float64 which holds nothing more, as `.item()` returns it."""
        with np.errstate(over="ignore"):
            fits = np.array_equal(self.values.astype(np.float32), self.values, equal_nan=True)
        return min(self.format.mantissa_bits, _FLOAT32_MANTISSA) if fits else self.format.mantissa_bits

    @cached_property
    def granularity(self) -> np.ndarray:
        """For each element, the largest power of two that divides its value in every run."""
        fractions, exponents = np.frexp(np.nan_to_num(self.values))
        whole = (np.abs(fractions) * 2.0**53).astype(np.int64)
        return np.where(whole == 0, np.inf, np.ldexp((whole & -whole).astype(np.float64), exponents - 53)).min(axis=0)

    def beyond_rounding(self, addend: float = 0.0, mantissa_bits: int = 52) -> np.ndarray:
        """Which elements vary in more than the lower half of their digits, at the scale of the whole leaf.

        Cancellation leaves a small result on the coarse granularity of the large sums behind it. Given the size of a
        typical `addend`, a granularity far finer than that is taken for such a trace.
        """
        if not self.is_float:
            return self.varies
        narrow = narrow_format(self.values.ravel()) if self.format.name == "float64" else None
        bits = min(self.mantissa_bits, mantissa_bits, (narrow or self.format).mantissa_bits)
        bits = max(bits, 2)  # with fewer, the whole scale would count as rounding
        ulp = np.maximum(self.scale * 2.0**-bits, np.where(self.granularity <= addend / 256, self.granularity, 0))
        return self.spread > ulp * 2 ** (bits / 2)

    def changes_in_whole_steps(self, least_step: float) -> bool:
        """Whether the values that vary have spare low digits, so that no addition behind them was rounded."""
        magnitude = np.fmax(np.abs(self.low), np.abs(self.high))
        exact = self.granularity >= np.maximum(4 * magnitude * 2.0**-self.mantissa_bits, least_step)
        moved = self.varies & (self.spread > 0)
        return bool(moved.any() and exact[moved].mean() >= 0.9)

    @property
    def share_of_new_values(self) -> float:
        """The share of runs in which a typical varying element takes a value that it had not had."""
        ordered = np.sort(self.bits[:, self.varies], axis=0)
        return float(np.median((ordered[1:] != ordered[:-1]).mean(axis=0))) if ordered.size else 0.0


def numbers_of(leaf: Leaf) -> Array:
    """The lanes as numbers that both NumPy and CuPy can compute with. A float8 stays its bits, as neither has one."""
    fmt = leaf.format
    if fmt.name == "bfloat16":
        return (leaf.bits.astype(np.uint32) << 16).view(np.float32)
    if fmt.kind == "float" and fmt.width > 8:
        return leaf.bits.view(f"float{fmt.width}")
    return leaf.bits.view(f"int{fmt.width}") if fmt.kind == "signed" else leaf.bits


def _values_of(leaf: Leaf) -> Array:
    if leaf.format.kind != "float" or leaf.format.width > 8:
        return numbers_of(leaf)
    table = leaf.format.lane_values(np.arange(256, dtype=np.uint8)).astype(np.float32)
    return array_module(leaf.bits).asarray(table)[leaf.bits]


def _most_varying(leaves: list[Leaf]) -> tuple[Array, float]:
    """The element of each stretch that changed most, and the share of all elements that changed."""
    first = leaves[0].bits
    low = high = _values_of(leaves[0])
    changed = np.zeros_like(first, dtype=bool)
    with np.errstate(all="ignore"):
        for leaf in leaves[1:]:
            values = _values_of(leaf)
            low, high = np.minimum(low, values), np.maximum(high, values)
            changed |= leaf.bits != first
        spread = (high - low).astype(np.float32)
    stretch = -(-first.size // _MOST_COLUMNS)
    starts = np.arange(0, first.size, stretch)
    if not on_device(first):
        score = np.full(starts.size * stretch, -1, np.int32)
        np.copyto(score[: first.size], spread.view(np.int32) & 0x7FFF_FFFF, where=changed)  # NaN sorts last
        return starts + score.reshape(-1, stretch).argmax(axis=1), np.count_nonzero(changed) / first.size
    cupy = sys.modules["cupy"]
    found = cupy.zeros(starts.size + 1, np.uint64)
    arguments = (spread, changed, np.uint64(first.size), np.uint64(stretch), found, found[-1:])
    nvrtc.kernel("diagnosis/most_varying.cu", "most_varying")((starts.size,), (64,), arguments)
    lower_halves, total = found.get()[:-1].astype(np.uint32), int(found.get()[-1])
    return cupy.asarray(starts + lower_halves), total / first.size
