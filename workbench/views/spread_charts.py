"""How far values moved: in ULPs, in absolute terms, and against the right answer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from workbench.core.bits import FORMATS
from workbench.core.folds.statistics import EXPONENTS, LeafStatistics
from workbench.core.phrases import counted
from workbench.measure.accuracy import Accuracy
from workbench.views import palette
from workbench.views.chart import Chart, bars, count_axis
from workbench.views.leaves import titled

_MOST_BARS = 40
_UNCHANGED = "#b9c0c9"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def ulp_by_element(leaf: LeafStatistics, word: str = "spread") -> Chart:
    title, spread = titled(f"{_unit(leaf)} {word}", leaf), leaf.spread
    if remark := _why_no_distance(leaf):
        return Chart(title, remark=remark)
    counts = (leaf.narrow or spread).ulp_histogram.copy()
    counts[0] += leaf.size - spread.changed
    unit = f"{leaf.narrow.dtype} ULPs" if leaf.narrow else _unit(leaf, "s")
    return _bucket_chart(title, f"{word} of an element, in {unit}", "element", counts)


def ulp_by_run(leaf: LeafStatistics, distances: pl.Series) -> Chart:
    """For an output of one value, whose spread is a single number. `distances` are those from run 0."""
    title = titled(f"{_unit(leaf)} spread", leaf)
    if remark := _why_no_distance(leaf):
        return Chart(title, remark=remark)
    steps, unit = distances.to_numpy(), _unit(leaf, "s")
    if leaf.narrow:
        spare_bits = leaf.format.mantissa_bits - FORMATS[leaf.narrow.dtype].mantissa_bits
        if leaf.spread.max_ulp == leaf.narrow.max_ulp << spare_bits:  # not so across zero or subnormals
            steps, unit = steps >> np.uint64(spare_bits), f"{leaf.narrow.dtype} ULPs"
    width = int(steps.max()) // _MOST_BARS + 1
    counts = np.bincount((steps // np.uint64(width)).astype(np.int64)).tolist()
    starts = [place * width for place in range(len(counts))]
    spans = [f"{start:,}" if width == 1 else f"{start:,} to {start + width - 1:,}" for start in starts]
    hover = [f"{span} {unit}: {counted(n, 'run')}" for span, n in zip(spans, counts, strict=True)]
    centres = np.array(starts, float) + (width - 1) / 2
    few = {"dtick": 1, "range": [-0.6, 5.6]} if steps.max() < 6 else {}
    return Chart(
        title,
        [bars(centres, counts, hover, width=0.85 * width)],
        x={"title": f"distance from run 0, in {unit}", **few},
        y=count_axis("runs", counts),
    )


def absolute(leaf: LeafStatistics, word: str = "spread") -> Chart:
    title, spread = titled(f"Absolute {word}", leaf), leaf.spread
    if not spread.max_absolute:
        return Chart(title, remark=_why_no_distance(leaf) or "Only the sign of zero changed.")
    if spread.changed == 1:
        sizes = {"largest value": spread.scale, word: spread.max_absolute}
        return _magnitudes(title, "absolute size", sizes)
    seen = np.flatnonzero(spread.absolute_histogram[:-1])
    low, high = (int(seen[0]), int(seen[-1])) if seen.size else (1, 0)
    step = (high - low) // _MOST_BARS + 1
    starts = range(low, high + 1, step or 1)
    counts = [int(spread.absolute_histogram[:-1][start : start + step].sum()) for start in starts]
    labels = [_lower_edge(start) for start in starts]
    hover = [f"{_lower_edge(start)} to {_lower_edge(start + step)}" for start in starts]
    if infinite := int(spread.absolute_histogram[-1]):
        counts, labels, hover = [*counts, infinite], [*labels, "∞"], [*hover, "infinite"]
    hover = [f"{span}: {counted(count, 'element')}" for span, count in zip(hover, counts, strict=True)]
    return Chart(
        title,
        [bars(np.arange(len(counts)), counts, hover, palette.GREEN)],
        x=_labelled_axis(f"absolute {word}; values reach {spread.scale:.3g}", labels, most=6),
        y=count_axis("elements", counts),
    )


def error_sizes(leaf: LeafStatistics, accuracy: Accuracy) -> Chart:
    sizes = {"largest value": accuracy.scale, "error": accuracy.max_absolute, "spread": leaf.spread.max_absolute}
    return _magnitudes(titled("Absolute error and spread", leaf), "largest absolute size", sizes)


def error_ulps(leaf: LeafStatistics, accuracy: Accuracy) -> Chart:
    title, unit = titled(f"{_unit(leaf)} error against the reference", leaf), _unit(leaf, "s")
    if leaf.size == 1:
        return _magnitudes(title, unit, {"error": accuracy.max_ulp, "spread": leaf.spread.max_ulp})
    return _bucket_chart(title, f"worst error of an element, in {unit}", "element", accuracy.ulp_histogram)


def _unit(leaf: LeafStatistics, plural: str = "") -> str:
    if leaf.format.kind == "float":
        return f"ULP{plural}"
    if leaf.format.kind == "text":
        return "Text"
    return "integer steps" if plural else "Integer"


def _why_no_distance(leaf: LeafStatistics) -> str:
    if not leaf.spread.changed:
        return "No value changed."
    if leaf.format.kind == "text":
        return "Text changed. It has no distance. For the numbers that a program prints, give it numbers=."
    return "" if leaf.spread.ulp_histogram.any() else "Every change involves a NaN, which has no distance."


def _bucket_chart(title: str, axis: str, noun: str, histogram: np.ndarray) -> Chart:
    """Bucket 0 holds a distance of 0, and bucket k those from 2^(k-1) to 2^k - 1."""
    counts = histogram[: max(int(np.flatnonzero(histogram).max(initial=0)) + 1, 5)].tolist()
    edges = [(1 << bucket >> 1, (1 << bucket) - 1) for bucket in range(len(counts))]
    spans = [f"{low:,}" if low == high else f"{low:,}–{high:,}" for low, high in edges]
    hover = [f"{span}: {counted(count, noun)}" for span, count in zip(spans, counts, strict=True)]
    labels = spans if len(counts) <= 7 else [_power_of_two(low) for low, _ in edges]
    colours = [_UNCHANGED] + [palette.BLUE] * (len(counts) - 1)
    trace = bars(np.arange(len(counts)), counts, hover, colours)
    return Chart(title, [trace], x=_labelled_axis(axis, labels, most=9), y=count_axis(f"{noun}s", counts))


def _magnitudes(title: str, axis: str, sizes: Mapping[str, float]) -> Chart:
    """A few labelled bars on a logarithmic axis."""
    powers = [math.log10(size) for size in sizes.values() if 0 < size < math.inf] or [0.0]
    left, span = math.floor(min(powers)) - 1, max(powers) - min(powers) + 2
    right = min(left + 1.4 * span, 308)
    lengths = [float(min(max(size, 10.0 ** max(left, -323)), 10.0**right)) for size in sizes.values()]
    texts = [f"{size:,}" if isinstance(size, int) else f"{size:.3g}" for size in sizes.values()]
    colours = [{"largest value": _UNCHANGED, "error": palette.ORANGE}.get(name, palette.BLUE) for name in sizes]
    labelled = {"orientation": "h", "width": 0.55, "text": texts, "textposition": "outside", "cliponaxis": False}
    return Chart(
        title,
        [bars(lengths, list(sizes), [repr(size) for size in sizes.values()], colours, **labelled)],
        x={"title": f"{axis} (log scale)", "type": "log", "range": [left, right], "dtick": math.ceil(span / 4)},
        y={"autorange": "reversed", "showgrid": False, "ticksuffix": " "},
    )


def _labelled_axis(title: str, labels: list[str], most: int) -> dict[str, Any]:
    step = math.ceil(len(labels) / most)
    ticks = {"tickvals": list(range(0, len(labels), step)), "ticktext": labels[::step], "tickangle": 0}
    return {"title": title, "range": [-0.6, max(len(labels), 4) - 0.4], **ticks}


def _lower_edge(bucket: int) -> str:
    if bucket >= EXPONENTS - 1:
        return "∞"
    return f"{math.ldexp(1, bucket - 1023):.2g}" if bucket else "0"


def _power_of_two(value: int) -> str:
    return str(value) if value < 1024 else f"2{str(value.bit_length() - 1).translate(_SUPERSCRIPTS)}"
