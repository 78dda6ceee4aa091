"""Which bits changed, and where in the output."""

from __future__ import annotations

import math

import numpy as np

from workbench.core.bits import FORMATS, Format
from workbench.core.folds.statistics import LeafStatistics
from workbench.core.leaf import Leaf, element_name
from workbench.core.phrases import counted
from workbench.views import palette, theme
from workbench.views.chart import Band, Chart, bars, count_axis
from workbench.views.leaves import titled


def flips(leaf: LeafStatistics) -> Chart:
    title, fmt = titled("Flips per bit", leaf), leaf.format
    if fmt.kind == "text":
        return Chart(title, remark="Text is compared as a whole, so it has no bits to show.")
    fields = _fields(fmt)
    if leaf.narrow:
        edge = fmt.mantissa_bits - FORMATS[leaf.narrow.dtype].mantissa_bits - 0.5
        spare = Band(f"not in {leaf.narrow.dtype}", edge, -0.5, palette.GREY)
        fields[-1:] = Band("mantissa", fields[-1].start, edge, palette.BLUE), spare
    owners = [next(band for band in fields if band.end < bit < band.start) for bit in range(fmt.width)]
    counts = leaf.flips.tolist()
    hover = [f"bit {bit} ({owners[bit].label}): {counted(n, 'flip')}" for bit, n in enumerate(counts)]
    ticks = sorted({*range(0, fmt.width, fmt.width // 8), fmt.width - 1})
    return Chart(
        title,
        [bars(np.arange(fmt.width), counts, hover, [band.colour for band in owners])],
        x={"title": f"bit of {leaf.dtype}", "range": [fmt.width - 0.5, -0.5], "tickvals": ticks},
        y=count_axis("flips", counts),
        bands=fields,
        remark="" if any(counts) else "No bit flipped.",
    )


def positions(leaf: LeafStatistics, excerpt: Leaf | None = None) -> Chart:
    """With `excerpt`, the statistics cover only that stretch of the output."""
    first, shape = (excerpt.start, excerpt.shape) if excerpt else (0, leaf.shape)
    title, spread = titled(f"Where the changes lie{' in the kept excerpt' if excerpt else ''}", leaf), leaf.spread
    if leaf.size <= 1:
        what = "a single value" if leaf.size else "empty"
        return Chart(title, remark=f"This output is {what}, and it {'changed' if spread.changed else 'held'}.")
    starts = np.arange(0, leaf.size, leaf.bin_size)
    sizes = np.minimum(leaf.bin_size, leaf.size - starts)
    rows = zip((first + starts).tolist(), sizes.tolist(), spread.bin_changed.tolist(), spread.bin_max_ulp, strict=True)
    hover = [
        f"from {theme.escape(element_name(leaf.path, shape, start), 60)}<br>"
        f"{changed:,} of {size:,} changed, by up to {ulp:,}{' ULP' if leaf.format.kind == 'float' else ''}"
        for start, size, changed, ulp in rows
    ]
    trace = bars(first + starts + (sizes - 1) / 2, spread.bin_changed.tolist(), hover, width=sizes)
    trace["marker"]["line"] = {"width": 0.5, "color": palette.BLUE}  # hides the seams between thin bars
    index = "flat index" if len(shape) > 1 else "index"
    return Chart(
        title,
        [trace],
        x={
            "title": index if leaf.bin_size == 1 else f"{index}, {leaf.bin_size:,} elements to a bar",
            "range": [first - 0.5, first + leaf.size - 0.5],
            "exponentformat": "SI",
            **({"dtick": math.ceil(leaf.size / 8)} if leaf.size < 16 else {}),
        },
        y=count_axis("elements changed", spread.bin_changed),
        remark="" if spread.changed else "No element changed.",
    )


def _fields(fmt: Format) -> list[Band]:
    """From the top bit down, as numbers are written."""
    top, bottom = fmt.width - 0.5, -0.5
    if fmt.kind == "unsigned":
        return [Band("value", top, bottom, palette.BLUE)]
    sign = Band("sign", top, top - 1, palette.PURPLE, upright=fmt.width > 8)
    if fmt.kind == "signed":
        return [sign, Band("value", top - 1, bottom, palette.BLUE)]
    edge = fmt.mantissa_bits - 0.5
    exponent = Band("exponent", edge + fmt.exponent_bits, edge, palette.ORANGE)
    mantissa = Band("mantissa", edge, bottom, palette.BLUE)
    return [*([sign] if fmt.is_signed_float else []), exponent, *([mantissa] if fmt.mantissa_bits else [])]
