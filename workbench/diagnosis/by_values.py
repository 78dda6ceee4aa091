"""Names a program's variation by its values alone, since a program cannot be tried on other inputs."""

from __future__ import annotations

import math

import numpy as np

from workbench.core.leaf import Leaf
from workbench.diagnosis.known_causes import Cause
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.programs.outcome import NUMBERS, TEXTS, WORDING, WORDS
from workbench.execution.samples import Samples
from workbench.execution.separation import same_items

_ROUNDING = Cause.ROUNDING_ORDER, "Only the last digits differ."
_ORDER = Cause.OUTPUT_ORDER, "It holds the same items, in other places."
_CANNOT_TELL = "The evidence cannot tell a race from rounding that later steps magnify."
_FLOAT32_MANTISSA, _FLOAT32_DIGITS = 23, 9
_USUAL_FLOATS = (1e-30, 1e30)  # small integers and pointers, read as floats, lie outside


def cause_of_replay(values: tuple[Leaf, Leaf] | None, *, has_type: bool) -> tuple[Cause, str]:
    """From two versions of what one kernel or operation wrote. Without a type they are bytes."""
    if values is None:
        return Cause.UNKNOWN, "It does so too rarely for two results to be set side by side."
    readings = [values] if has_type else [_read_as(values, "uint32")]
    if same_items(list(readings[0])) is not None and not _is_rounding(readings[0]):
        return _ORDER
    if not has_type:
        readings = [
            each for dtype in ("float32", "float64") if _look_like_floats(each := _changed(_read_as(values, dtype)))
        ]
    if any(map(_is_rounding, readings)):
        return _ROUNDING
    if has_type:
        return Cause.RACE, "The change is far beyond rounding."
    return Cause.UNKNOWN, "Its name does not tell the type of what it writes, so a race cannot be told from rounding."


def cause_of_outputs(outcomes: list[Outcome]) -> tuple[Cause, str]:
    paths = varying_paths(outcomes)
    if not all(path in each.leaves for path in paths for each in outcomes):
        return Cause.UNKNOWN, _CANNOT_TELL
    versions = {path: [each.leaves[path] for each in outcomes] for path in paths}
    numeric = {path: leaves for path, leaves in versions.items() if leaves[0].text is None}

    def has_other_text_than(*facets: str) -> bool:
        allowed = tuple(f"[{facet!r}]" for facet in facets)
        return any(path not in numeric and not path.startswith(allowed) for path in paths)

    gaps = [_relative_gap(leaves, is_printed=path.startswith(f"[{NUMBERS!r}]")) for path, leaves in numeric.items()]
    if gaps and not has_other_text_than(TEXTS, WORDS):
        widest = max(gap for gap, _ in gaps)
        if all(gap <= limit for gap, limit in gaps):
            return Cause.ROUNDING_ORDER, f"Only the last digits differ: the relative gap is at most {widest:.2g}."
    if not has_other_text_than(TEXTS, WORDING) and all(same_items(each) is not None for each in numeric.values()):
        return _ORDER
    return Cause.UNKNOWN, _CANNOT_TELL


def _relative_gap(leaves: list[Leaf], *, is_printed: bool) -> tuple[float, float]:
    """The widest gap, and the widest that rounding explains: that of the last third of the digits.

    An array's gap is relative to its largest value. Printed numbers have no common scale, so each is its own.
    """
    samples = Samples.of_leaves(leaves)
    if samples is None or not samples.is_float:
        return math.inf, 0.0
    values, bits = samples.values[:, samples.varies], samples.mantissa_bits
    if is_printed and all(float(f"{value:.{_FLOAT32_DIGITS}g}") == value for value in values.ravel()):
        bits = min(bits, _FLOAT32_MANTISSA)
    scale = np.nan_to_num(np.abs(values)).max(axis=0) if is_printed else samples.scale
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(samples.spread[samples.varies] / scale, posinf=math.inf)
    return float(gaps.max(initial=0.0)), 2.0 ** (-2 * bits / 3)


def _is_rounding(leaves: tuple[Leaf, Leaf] | list[Leaf]) -> bool:
    samples = Samples.of_leaves(list(leaves))
    return samples is not None and samples.is_float and not samples.beyond_rounding(0, _FLOAT32_MANTISSA).any()


def _read_as(values: tuple[Leaf, Leaf], dtype: str) -> tuple[Leaf, Leaf]:
    size = np.dtype(dtype).itemsize
    count = values[0].size // size
    one, other = (Leaf("", dtype, (count,), each.bits[: count * size].view(f"u{size}")) for each in values)
    return one, other


def _changed(values: tuple[Leaf, Leaf]) -> tuple[Leaf, Leaf]:
    """The bytes around them may belong to other arrays, of any scale."""
    differs = values[0].bits != values[1].bits
    one, other = (Leaf("", each.dtype, (int(differs.sum()),), each.bits[differs]) for each in values)
    return one, other


def _look_like_floats(values: tuple[Leaf, Leaf]) -> bool:
    sizes = np.abs(values[0].format.lane_values(values[0].bits))
    return bool(sizes.size) and _USUAL_FLOATS[0] < np.median(sizes) < _USUAL_FLOATS[1]
