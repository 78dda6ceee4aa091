"""Names a program's variation by its values alone, since a program cannot be tried on other inputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core import printed_numbers
from workbench.core.digest import short_hash
from workbench.core.leaf import Leaf
from workbench.diagnosis.causes import Cause
from workbench.diagnosis.reasoning.comparing import same_items
from workbench.diagnosis.reasoning.samples import Samples
from workbench.harness.outcome import Outcome, varying_paths

_ROUNDING = Cause.ROUNDING_ORDER, "Only the last digits differ."
_ORDER = Cause.OUTPUT_ORDER, "It holds the same items, in other places."
_CANNOT_TELL = "The evidence cannot tell a race from rounding that later steps magnify."
_WORDING, _WORDS = "its text around the numbers", "its words in any order"
_FLOAT32_MANTISSA = 23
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


def facets_of(text: str) -> dict[str, Any]:
    """To stand beside the hash of a program's text. By them a small change is told from a large one, or from order."""
    numbers = printed_numbers.as_output(printed_numbers.NUMBER.findall(text), "float64")
    facets = {_WORDING: printed_numbers.NUMBER.sub("0", text), _WORDS: " ".join(sorted(text.split()))}
    return {"its numbers": numbers} | {
        name: short_hash(each.encode(errors="surrogateescape")).hex() for name, each in facets.items()
    }


def cause_of_outputs(outcomes: list[Outcome]) -> tuple[Cause, str]:
    paths = varying_paths(outcomes)
    if not all(path in each.leaves for path in paths for each in outcomes):
        return Cause.UNKNOWN, _CANNOT_TELL
    versions = ([each.leaves[path] for each in outcomes] for path in paths)
    numeric = [leaves for leaves in versions if leaves[0].text is None]

    def is_steady(facet: str) -> bool:
        return len(numeric) == len(paths) or (facet in outcomes[0].leaves and facet not in paths)

    if numeric and is_steady(f"[{_WORDING!r}]") and all(map(_is_rounding, numeric)):
        return _ROUNDING
    if is_steady(f"[{_WORDS!r}]") and all(same_items(leaves) is not None for leaves in numeric):
        return _ORDER
    return Cause.UNKNOWN, _CANNOT_TELL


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
