"""Phrases that several results share."""

from __future__ import annotations

import math
from collections.abc import Iterable

from workbench.core.folds.statistics import LeafStatistics
from workbench.core.phrases import counted
from workbench.core.provenance import Provenance
from workbench.measure.comparing.gaps import Gaps
from workbench.measure.rates import CONFIDENCE, excluded_rate


def percent(share: float) -> str:
    """Two significant digits, and never 0% or 100% for a share that is neither."""
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def identical_in(runs: int) -> str:
    if runs == 1:
        return "one run, which shows nothing about variation"
    rate = percent(excluded_rate(runs))
    return f"identical in {runs:,} runs (a rate above {rate} is excluded at {CONFIDENCE:.0%})"


def environment_changes(before: Provenance, after: Provenance) -> str:
    """Such as "driver 570.86 → 580.95"; empty if there are none. A library that only one side loaded is no change."""
    old, new = ({"device": side.device} | side.versions for side in (before, after))
    return "; ".join(f"{name} {old[name]} → {new[name]}" for name in old if new.get(name, old[name]) != old[name])


def extent(changed: int, elements: int, max_ulp: int, nans: int, outputs: Iterable[LeafStatistics]) -> str:
    """How much of an output changed, and by how much."""
    where = "the value" if elements == 1 else f"{changed:,} of {elements:,} elements"
    ranged = [leaf for leaf in outputs if leaf.spread.ulp_histogram.any()]
    phrase = f"{where} changed"
    if ranged:
        widest = max(ranged, key=lambda leaf: leaf.spread.max_ulp)
        if not max_ulp:
            phrase += ", in the sign of zero"
        else:
            phrase += f", by up to {max_ulp:,}{' ULP' if widest.format.kind == 'float' else ''}"
        if widest.near_zero and not widest.narrow:
            at_scale = f"{widest.ulps_at_scale:.3g} ULP at the output's scale"
            phrase += f" (on values near zero, as after cancellation; {at_scale})"
        phrase += _in_narrow_ulps(ranged)
    return phrase + (f", with {counted(nans, 'NaN mismatch')}" if nans else "")


def relative_error(gaps: Gaps | None, outputs: Iterable[LeafStatistics], between: str = "") -> str:
    """A sentence to follow the extent, with a space before it. Without `gaps`, it goes by each leaf's largest value."""
    if gaps is not None:
        return f" Relative error{between}: up to {gaps.max_relative:.2g}." if gaps.max_relative else ""
    errors = [leaf.spread.max_absolute / leaf.spread.scale for leaf in outputs if _has_scale(leaf)]
    return f" Error{between} relative to the largest value: up to {max(errors):.2g}." if errors else ""


def _has_scale(leaf: LeafStatistics) -> bool:
    return leaf.format.kind == "float" and leaf.spread.scale > 0 and 0 < leaf.spread.max_absolute < math.inf


def _in_narrow_ulps(ranged: list[LeafStatistics]) -> str:
    """Of several such leaves, the one that moved most."""
    leaf = max(ranged, key=lambda leaf: leaf.spread.max_ulp if leaf.narrow else 0)
    if leaf.narrow is None:
        return ""
    dtype, where = leaf.narrow.dtype, f" in {leaf.name}" if len(ranged) > 1 else ""
    return f" (all values seen{where} are {dtype} values, up to {leaf.narrow.max_ulp:,} {dtype} ULP apart)"
