"""Arrays of random numbers."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.core.arrays import Array
from workbench.core.devices import Device
from workbench.core.errors import WorkbenchError, brief, require_integer
from workbench.random.distributions import Integers, Normal, Uniform
from workbench.random.stretch import Stretch

_FLOATS = tuple(map(np.dtype, ("float32", "float64")))
_INTEGERS = tuple(np.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64))


def uniform(
    seed: int, n: int, offset: int = 0, dtype: DTypeLike = "float32", device: Device = "auto", *, item: int = 0
) -> Array:
    """`n` numbers in [0, 1). Element i is the draw at position `offset + i`, whatever `n` and the device.

    Parameters
    ----------
    seed
        From 0 to 2**64 - 1.
    offset
        The first position. A sequence has 2**64 of them, and any is reached at once.
    dtype
        float32 or float64: every multiple of 2**-24 or of 2**-53 is equally likely.
    device
        "gpu" gives a CuPy array, queued on the current stream without waiting; "cpu" gives a NumPy array with
        the same bits; "auto" takes the GPU if there is one.
    item
        Which of the seed's 2**64 independent sequences to read: that of `wb::Random(seed, item)` in a kernel.

    Examples
    --------
    >>> bool(uniform(7, 100)[42] == uniform(7, 1, offset=42)[0])
    True
    """
    return Stretch.checked(Uniform(_dtype_among(_FLOATS, dtype)), seed, n, offset, item).on(device)


def normal(
    seed: int, n: int, offset: int = 0, dtype: DTypeLike = "float32", device: Device = "auto", *, item: int = 0
) -> Array:
    """`n` normal numbers of mean 0 and variance 1. The parameters are those of `uniform`.

    The tails reach 7.5 standard deviations in float32 and 9.3 in float64.
    The numbers are independent of those that `uniform` and `integers` give for the same seed.

    Examples
    --------
    >>> bool(normal(7, 100)[42] == normal(7, 1, offset=42)[0])
    True
    """
    return Stretch.checked(Normal(_dtype_among(_FLOATS, dtype)), seed, n, offset, item).on(device)


def integers(
    seed: int,
    n: int,
    low: int = 0,
    high: int | None = None,
    offset: int = 0,
    dtype: DTypeLike | None = None,
    device: Device = "auto",
    *,
    item: int = 0,
) -> Array:
    """`n` whole numbers from `low` to `high - 1`, all equally likely. The other parameters are those of `uniform`.

    Parameters
    ----------
    high
        Must be given. It may be one past the largest value of `dtype`.
    dtype
        Any integer type that holds the range; it does not change the values.
        By default int64, or uint64 where `high` is above 2**63.

    Examples
    --------
    >>> dice = integers(7, 1000, low=1, high=7)
    >>> int(dice.min()), int(dice.max())
    (1, 6)
    """
    if high is None:
        raise WorkbenchError("integers needs high, the bound that no value reaches, as in integers(seed, n, high=10).")
    low, high = require_integer("low", low, -(2**63), 2**64 - 1), require_integer("high", high, -(2**63), 2**64)
    if high <= low:
        raise WorkbenchError(f"No number is at least low={low:,} and below high={high:,}. Give a high above low.")
    chosen = _dtype_among(_INTEGERS, ("int64" if high <= 2**63 else "uint64") if dtype is None else dtype)
    limits = np.iinfo(chosen)
    if low < limits.min or high - 1 > limits.max:
        raise WorkbenchError(
            f"low={low:,} and high={high:,} do not fit {chosen}, which holds {limits.min:,} to {limits.max:,}. "
            "Narrow the range, or choose a dtype that holds it."
        )
    return Stretch.checked(Integers(chosen, low, high - low), seed, n, offset, item).on(device)


def _dtype_among(choices: tuple[np.dtype, ...], dtype: Any) -> np.dtype:
    with suppress(TypeError, ValueError, SyntaxError):  # NumPy parses a string with commas as Python
        if dtype is not None and np.dtype(dtype) in choices:
            return np.dtype(dtype)
    raise WorkbenchError(f"dtype={brief(dtype)} is not allowed: choose one of {', '.join(map(str, choices))}.")
