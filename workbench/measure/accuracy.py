"""Error against the right answer, which is another matter than spread between runs."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from workbench.core.bits import ULP_BUCKETS, Format, ulp_histogram
from workbench.core.errors import WorkbenchError, brief
from workbench.core.leaf import Leaf
from workbench.core.values.outputs import flatten

_ARGUMENTS = ("['args[", '["args[', '["kwargs[')
_CHUNK_ELEMENTS = 1 << 18


@dataclass(frozen=True, eq=False)
class Accuracy:
    """One leaf against the reference: each element's worst error over all runs."""

    path: str
    max_ulp: int
    """From the reference rounded to the output's dtype."""
    max_absolute: float
    """From the reference at its own precision."""
    scale: float
    """The reference's largest finite magnitude."""
    nan_mismatches: int
    """At least this many elements were NaN in some run or in the reference, but not in both."""
    ulp_histogram: np.ndarray
    """Elements by error: bucket 0 is 0, bucket k is 2^(k-1) to 2^k - 1."""


def match_reference(output: list[Leaf], reference: list[Leaf]) -> dict[str, np.ndarray]:
    """The flat reference values of each numeric leaf. They may have a wider dtype than the output."""
    by_path = {leaf.path: leaf for leaf in reference}
    matched = {}
    if len(output) == 1 and list(by_path) == [""]:  # such as a kernel's one output, against a bare array
        by_path = {output[0].path: reference[0]}
    # For a function that returns None, a reference need not cover what else it changes.
    prefixes = _ARGUMENTS if all(path.startswith(_ARGUMENTS) for path in by_path) else ""
    for leaf in output:
        if leaf.text is not None or (output[0].path.startswith(_ARGUMENTS) and not leaf.path.startswith(prefixes)):
            continue
        right = by_path.get(leaf.path) or _gathered(leaf.path, by_path)
        if right is None or (right.shape != leaf.shape and not right.size == leaf.size == 1):
            raise WorkbenchError(
                f"output{leaf.path} is {leaf.describe()}, but in the reference it is "
                f"{right.describe() if right else 'absent'}. Give a reference with the output's structure and shapes."
            )
        if right.format.lanes > leaf.format.lanes:
            raise WorkbenchError(f"output{leaf.path} is real, but the reference is complex. Give its .real part.")
        matched[leaf.path] = _numbers(right).reshape(-1)
    return matched


def accuracy(first: Leaf, low: Leaf, high: Leaf, reference: np.ndarray, nans_between_runs: int) -> Accuracy:
    """The worst error of an element is at its minimum or its maximum, so those stand for all runs."""
    fmt = first.format
    histogram = np.zeros(ULP_BUCKETS, np.int64)
    max_ulp = nan_mismatches = 0
    max_absolute = scale = 0.0
    for start in range(0, first.size, _CHUNK_ELEMENTS):
        right = reference[start : start + _CHUNK_ELEMENTS]
        firsts, *extremes = (leaf.excerpt(start, right.size).on_host().bits for leaf in (first, low, high))
        with np.errstate(all="ignore"):
            exact = right.astype(np.complex128).view(np.float64) if fmt.lanes == 2 else right
            ulps, absolute = np.zeros(firsts.size, np.uint64), np.zeros(firsts.size)
            for bits in extremes:
                its_ulps, its_absolute = _errors(first, bits, exact)
                ulps, absolute = np.maximum(ulps, its_ulps), np.fmax(absolute, its_absolute)
            sizes = np.abs(exact.astype(np.float64))
        mismatch = fmt.per_element(fmt.is_nan(firsts) != np.isnan(sizes))
        ulps = fmt.per_element(ulps)
        histogram += ulp_histogram(ulps[~mismatch])
        max_ulp = max(max_ulp, int(ulps.max()))
        max_absolute = max(max_absolute, float(absolute.max()))
        scale = max(scale, float(sizes.max(initial=0, where=np.isfinite(sizes))))
        nan_mismatches += int(np.count_nonzero(mismatch))
    return Accuracy(first.path, max_ulp, max_absolute, scale, max(nan_mismatches, nans_between_runs), histogram)


def _errors(like: Leaf, bits: np.ndarray, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per lane: the error in ULPs (0 beside a NaN) and the absolute error."""
    fmt = like.format
    if fmt.kind != "float":
        # Casting the reference to the output's type would hide an overflow; long doubles hold 64-bit integers.
        gap = np.abs(bits.view(fmt.dtype).astype(np.longdouble) - exact.astype(np.longdouble))
        steps = np.minimum(np.nan_to_num(np.rint(gap)), np.longdouble(np.iinfo(np.uint64).max))
        return steps.astype(np.uint64), gap.astype(np.float64)
    rounded = _rounded(exact, fmt)
    steps = fmt.key_distance(fmt.order_keys(bits), fmt.order_keys(rounded))
    steps[fmt.is_nan(bits) | fmt.is_nan(rounded)] = 0
    return steps, np.abs(fmt.lane_values(bits) - exact.astype(np.float64))


def _rounded(exact: np.ndarray, fmt: Format) -> np.ndarray:
    """The nearest bits. A float8 without infinities saturates, where a cast would give NaN and so hide the error."""
    if fmt.width == 8:
        exact = exact.astype(np.float64)
    if fmt.encoding != "ieee":
        values = fmt.lane_values(np.arange(256, dtype=np.uint8))
        exact = exact.clip(np.nanmin(values), np.nanmax(values))
    return exact.astype(fmt.dtype if fmt.lanes == 1 else f"float{fmt.width}").view(fmt.unsigned)


def _gathered(path: str, by_path: dict[str, Leaf]) -> Leaf | None:
    """A tuple or list of numbers at `path`, nested or of mixed types, as one array."""
    parts: list[np.ndarray] = []
    while part := by_path.get(inner := f"{path}[{len(parts)}]") or _gathered_below(inner, by_path):
        parts.append(_numbers(part))
    if not parts or len({part.shape for part in parts}) > 1:
        return None
    return flatten(np.stack(parts))[0]


def _gathered_below(path: str, by_path: dict[str, Leaf]) -> Leaf | None:
    return _gathered(path, by_path) if any(other.startswith(path) for other in by_path) else None


def _numbers(leaf: Leaf) -> np.ndarray:
    if leaf.text is None:
        return leaf.value()
    try:  # a Fraction, a Decimal, or an integer wider than 64 bits
        return np.array(float(int(leaf.text, 16) if "0x" in leaf.text else Fraction(leaf.text)))
    except (ValueError, OverflowError, ZeroDivisionError):
        raise WorkbenchError(
            f"The reference for output{leaf.path} is {brief(leaf.text)}. Give the right answer as numbers."
        ) from None
