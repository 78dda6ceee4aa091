"""Views of a `Diff`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import polars as pl
from plotly.graph_objects import Figure

from workbench.measure import Diff, Study
from workbench.measure.statistics import LeafStatistics
from workbench.views import bit_charts, leaves, spread_charts
from workbench.views.chart import Chart, draw
from workbench.views.page import Page, Plot, Section, Table

_CARD_ELEMENTS = 8
_LISTED = 1000


def page(diff: Diff) -> Page:
    changes, table = diff.structure_changes, diff.table
    ranking = [_ranking(diff, table, _CARD_ELEMENTS)] if table.height > 1 else []
    return Page(
        title=" against ".join(diff.labels),
        verdict=diff.summary,
        tone="same" if diff.equal else "differs",
        provenance=diff.provenance,
        facts=leaves.facts(diff.outputs, "difference") if diff.outputs and not ranking else {},
        notes=[*diff.notes, *(f"{change}." for change in changes[:_CARD_ELEMENTS] if len(changes) > 1)],
        highlights=[*ranking, first_elements(diff, 3 if ranking else _CARD_ELEMENTS)] if diff.differing else [],
        sections=lambda: _sections(diff, table),
    )


def plot_bits(result: Diff | Study, output: str | None = None) -> Figure:
    return draw(result.provenance, bit_charts.flips(leaves.choose(result.outputs, output)))


def plot_positions(result: Diff | Study, output: str | None = None) -> Figure:
    return draw(result.provenance, positions_chart(result, leaves.choose(result.outputs, output)))


def plot_ulp(diff: Diff, output: str | None = None) -> Figure:
    leaf = leaves.choose(diff.outputs, output)
    charts = spread_charts.ulp_by_element(leaf, "difference"), spread_charts.absolute(leaf, "difference")
    return draw(diff.provenance, *charts)


def positions_chart(result: Diff | Study, leaf: LeafStatistics) -> Chart:
    """A diff of recordings covers only their kept excerpts; a study's statistics cover the whole output."""
    held = result.a if isinstance(result, Diff) and result.is_excerpt else []
    return bit_charts.positions(leaf, next((part for part in held if part.path == leaf.path and part.is_excerpt), None))


def first_elements(diff: Diff, count: int) -> Table:
    scope = " in the kept excerpt" if diff.is_excerpt else ""
    caption = f"The first {count} of {diff.differing:,} differing elements{scope}." * (diff.differing > count)
    return side_by_side(diff, diff.elements(0, count), caption)


def side_by_side(diff: Diff, elements: pl.DataFrame, caption: str = "") -> Table:
    """Rows of `diff.elements`, with the digits that differ marked."""
    a, b = diff.labels if len(set(diff.labels)) == 2 else (diff.labels[0], f"{diff.labels[1]} again")
    names = {"element": "element", "a": a, "b": b, "a_hex": f"{a}, hex", "b_hex": f"{b}, hex"}
    frame = elements.select(*names, "ulp", leaves.rounded(elements["absolute"])).rename(names | {"ulp": "ULP"})
    pairs = [(a, b), (names["a_hex"], names["b_hex"])]
    if elements.height and not elements["a_hex"].count():  # text has neither bits nor distances to show
        frame, pairs = frame.select("element", a, b), pairs[:1]
    return Table(frame, caption, max_rows=frame.height, monospace=list(names.values()), contrast=pairs)


def _sections(diff: Diff, table: pl.DataFrame) -> Iterator[Section]:
    if diff.differing:
        positions = [plot_positions] if leaves.choose(diff.outputs, None).size > 1 else []
        plots = [Plot(partial(plot, diff)) for plot in (plot_bits, *positions, plot_ulp)]
        yield Section("Bitwise differences", plots)
    if table.height > _CARD_ELEMENTS:
        yield Section("Ranking", [_ranking(diff, table, _LISTED)])
    if diff.structure_changes:
        yield Section(
            "Differences in structure", [Table(pl.DataFrame({"finding": diff.structure_changes}), "", _LISTED)]
        )
    if diff.outputs:
        yield Section("Outputs", [leaves.table(diff.outputs)])


def _ranking(diff: Diff, table: pl.DataFrame, rows: int) -> Table:
    frame = table.select(
        ("output" + pl.col("path")).alias("output"),
        leaves.rounded(table["relative_to_largest"].alias("relative gap")),
        pl.Series("changed", [f"{row['differing']:,} of {row['elements']:,}" for row in table.iter_rows(named=True)]),
        *[pl.col("nan_mismatches").alias("NaN mismatches")] * bool(diff.nan_mismatches),
        pl.col("max_ulp").alias("max ULP"),
        leaves.rounded(table["max_absolute"].alias("max absolute")),
    )
    return Table(frame, "Ranked by the widest gap, relative to the largest value in that array.", rows, ["output"])
