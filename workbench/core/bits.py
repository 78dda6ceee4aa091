"""Number formats, and exact arithmetic on their bit patterns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np

from workbench.core.errors import WorkbenchError

NAN_DISTANCE = np.iinfo(np.uint64).max
ULP_BUCKETS = 65
"""Bucket 0 holds a distance of 0; bucket k holds 2^(k-1) to 2^k - 1."""

_FEW_LANES = 1 << 11  # below this, the number of NumPy calls matters more than their work
_FEW_BUCKETS = 6


@dataclass(frozen=True)
class Format:
    """How one dtype lays out its bits. A complex number is two lanes; anything else is one."""

    name: str
    width: int
    """Bits in a lane."""
    kind: Literal["float", "signed", "unsigned", "text"]
    mantissa_bits: int = 0
    bias: int = 0
    lanes: int = 1
    encoding: Literal["ieee", "fn", "fnuz", "fnu"] = "ieee"
    """The float8 suffixes. None has infinities. The NaN of "fn" has all bits set below the sign, that of "fnuz"
    takes the place of -0.0, and "fnu" is "fn" without a sign bit."""

    @property
    def is_ml_dtype(self) -> bool:
        """Whether NumPy knows it only through ml_dtypes."""
        return self.name.startswith(("bfloat", "float8"))

    @property
    def is_signed_float(self) -> bool:
        return self.kind == "float" and self.encoding != "fnu"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.is_ml_dtype:
            import ml_dtypes  # takes most of a second, so only where it is needed

            if not hasattr(ml_dtypes, self.name):
                raise WorkbenchError(f"ml_dtypes {ml_dtypes.__version__} has no {self.name}. Upgrade it.")
            return np.dtype(getattr(ml_dtypes, self.name))
        return self.unsigned if self.kind == "text" else np.dtype(self.name)

    @cached_property
    def unsigned(self) -> np.dtype[Any]:
        return np.dtype(f"uint{self.width}")

    @property
    def exponent_bits(self) -> int:
        sign_bits = 1 if self.is_signed_float else 0
        return self.width - sign_bits - self.mantissa_bits if self.kind == "float" else 0

    @property
    def least_exponent(self) -> int:
        """That of the smallest normal number. Without a mantissa there are no subnormals to make room for."""
        return (1 if self.mantissa_bits else 0) - self.bias

    @cached_property
    def sign(self) -> Any:
        return self.unsigned.type(1 << (self.width - 1))

    @cached_property
    def infinity(self) -> Any:
        return self.unsigned.type(((1 << self.exponent_bits) - 1) << self.mantissa_bits)

    @cached_property
    def _signed(self) -> np.dtype[Any]:
        return np.dtype(f"int{self.width}")

    def is_nan(self, bits: np.ndarray) -> np.ndarray:
        if self.kind != "float":
            return np.zeros(bits.shape, bool)
        if self.encoding == "ieee":
            return (bits & ~self.sign) > self.infinity
        if self.encoding == "fnuz":
            return bits == self.sign
        return (bits | self.sign if self.encoding == "fn" else bits) == 0xFF

    def order_keys(self, bits: np.ndarray) -> np.ndarray:
        """Unsigned integers that sort as the values do, with -0.0 just below 0.0."""
        if self.is_signed_float:
            negative = (bits.view(self._signed) >> (self.width - 1)).view(self.unsigned)
            return bits ^ (negative | self.sign)
        return bits ^ self.sign if self.kind == "signed" else bits

    def key_distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """ULPs between order keys. The two zeros have different keys, but no value lies between them."""
        steps = np.maximum(a, b) - np.minimum(a, b)
        if self.is_signed_float:
            steps -= (a ^ b) >> (self.width - 1)
        return steps

    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """ULPs between flat bit patterns, per element, as uint64; NAN_DISTANCE for a NaN mismatch."""
        steps = self.key_distance(self.order_keys(a), self.order_keys(b)).astype(np.uint64)
        steps[self.nan_mismatch(a, b)] = NAN_DISTANCE
        return self.per_element(steps)

    def nan_mismatch(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a != b) & (self.is_nan(a) | self.is_nan(b))

    def per_element(self, lanes: np.ndarray) -> np.ndarray:
        """The larger of each element's lanes; for booleans, whether either is set."""
        return lanes if self.lanes == 1 else np.maximum(lanes[0::2], lanes[1::2])

    def lane_values(self, bits: np.ndarray) -> np.ndarray:
        """The value of each lane as float64; exact for floats."""
        lane = self.dtype if self.lanes == 1 else np.dtype(f"float{self.width}")
        with np.errstate(invalid="ignore"):  # a signalling NaN is data here
            return bits.view(lane).astype(np.float64)


FORMATS = {
    fmt.name: fmt
    for fmt in (
        Format("bool", 8, "unsigned"),
        *(Format(f"int{width}", width, "signed") for width in (8, 16, 32, 64)),
        *(Format(f"uint{width}", width, "unsigned") for width in (8, 16, 32, 64)),
        Format("float8_e3m4", 8, "float", 4, bias=3),
        Format("float8_e4m3", 8, "float", 3, bias=7),
        Format("float8_e4m3fn", 8, "float", 3, bias=7, encoding="fn"),
        Format("float8_e4m3fnuz", 8, "float", 3, bias=8, encoding="fnuz"),
        Format("float8_e4m3b11fnuz", 8, "float", 3, bias=11, encoding="fnuz"),
        Format("float8_e5m2", 8, "float", 2, bias=15),
        Format("float8_e5m2fnuz", 8, "float", 2, bias=16, encoding="fnuz"),
        Format("float8_e5m3fnu", 8, "float", 3, bias=15, encoding="fnu"),
        Format("float8_e8m0fnu", 8, "float", 0, bias=127, encoding="fnu"),
        Format("float16", 16, "float", 10, bias=15),
        Format("bfloat16", 16, "float", 7, bias=127),
        Format("float32", 32, "float", 23, bias=127),
        Format("float64", 64, "float", 52, bias=1023),
        Format("complex64", 32, "float", 23, bias=127, lanes=2),
        Format("complex128", 64, "float", 52, bias=1023, lanes=2),
        # Strings and the like are compared by a 64-bit hash. They differ or not, but have no distance.
        Format("text", 64, "text"),
    )
}


@cache
def has_format(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and dtype.name in FORMATS


@cache
def format_of(dtype: np.dtype[Any]) -> Format:
    return FORMATS[dtype.name]


@cache
def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether it is a float to compute with. Complex numbers count; float8, which CuPy can only hold, does not."""
    return has_format(dtype) and format_of(dtype).kind == "float" and dtype.itemsize > 1


def ulp_histogram(distances: np.ndarray) -> np.ndarray:
    """Count unsigned distances into ULP_BUCKETS buckets by their bit length."""
    # Clearing the bit below the top one keeps the conversion from rounding up to the next power of two.
    cleared = distances & ~(distances >> 1)
    if distances.size < _FEW_LANES:
        return np.bincount(np.frexp(cleared.astype(np.float32))[1], minlength=ULP_BUCKETS)
    longest = int(distances.max()).bit_length()
    if longest <= _FEW_BUCKETS:
        at_least = [np.count_nonzero(distances >= 1 << bit) for bit in range(longest)]
        return -np.diff([distances.size, *at_least, *[0] * (ULP_BUCKETS - longest)])
    if longest < 8 * distances.itemsize:  # signed integers convert faster
        cleared = cleared.view(f"int{8 * distances.itemsize}")
    exponents = np.bincount(cleared.astype(np.float32).view(np.int32) >> 23, minlength=126 + ULP_BUCKETS)
    exponents[126] = exponents[0]
    return exponents[126:]


def bit_counts(lanes: np.ndarray) -> np.ndarray:
    """How many of these contiguous unsigned integers, fewer than 2^24, have each bit set; bit 0 first."""
    data = lanes.view(np.uint8)
    if lanes.size <= _FEW_LANES:
        bits = np.unpackbits(data, bitorder="little").reshape(lanes.size, 8 * lanes.itemsize)
        return (np.ones(lanes.size, np.float32) @ bits.astype(np.float32)).astype(np.int64)
    # Every fourth bit of 15 words is summed within half a byte, and 16 such sums within a byte.
    padding = -data.size % (15 * 16 * 8)
    words = (np.r_[data, np.zeros(padding, np.uint8)] if padding else data).view(np.uint64).reshape(15, -1)
    halves = np.empty((4, words.shape[1]), np.uint64)
    for bit in range(4):
        picked = words >> bit
        picked &= 0x1111111111111111
        picked.sum(axis=0, out=halves[bit])
    sums = (np.concatenate([halves, halves >> 4]) & 0x0F0F0F0F0F0F0F0F).reshape(8, 16, -1).sum(axis=1)
    by_byte = sums.view(np.uint8).reshape(8, -1, lanes.itemsize).astype(np.float32)
    return (np.ones(by_byte.shape[1], np.float32) @ by_byte).T.reshape(-1).astype(np.int64)
