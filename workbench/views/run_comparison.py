"""Views of a `RunComparison`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import polars as pl

from workbench.measure.runs.result import RunComparison
from workbench.views.distance_charts import plot, plot_step, shown_step
from workbench.views.location import source_of
from workbench.views.page import Code, Page, Plot, Section, StaticBlock, Table

__all__ = ["page", "plot", "plot_step"]

_MOST_VALUES = 30


def page(gap: RunComparison) -> Page:
    is_rounding = gap.first is not None and gap.beyond_rounding is None and bool(gap.rounding)
    return Page(
        title=" against ".join(gap.labels) if len(gap.labels) == 2 else f"The ranks of {gap.labels[0]}",
        verdict=gap.summary,
        tone="same" if gap.equal else "caution" if gap.inconclusive or is_rounding else "differs",
        provenance=gap.provenance,
        explains=gap.first is not None,
        notes=gap.notes,
        highlights=list(_highlights(gap)),
        sections=lambda: _sections(gap),
    )


def _highlights(gap: RunComparison) -> Iterator[StaticBlock]:
    where = gap.beyond_rounding or gap.first
    if where is not None and where.text:
        yield source_of(where)
    if gap.settings.height:
        a, b = gap.labels if len(gap.labels) == 2 else ("first rank", "another rank")
        settings = gap.settings.fill_null("not set").rename({"a": f"in {a}", "b": f"in {b}"})
        yield Table(settings, "Versions and settings that differ.")
    if gap.next_commands:
        yield Code("\n".join(gap.next_commands), "To find the operation, record that step finely and compare again.")


def _sections(gap: RunComparison) -> Iterator[Section]:
    if gap.table["equal"].all():
        return
    caption = (
        "A step runs from top to bottom, and ∇ marks gradients. "
        "Each cell has the widest relative distance among its values; a blank one has none."
    )
    yield Section("Layers against steps", [Plot(partial(plot, gap), caption)])
    rows = gap.table.filter(~pl.col("equal"), step=(step := shown_step(gap)))
    distance = pl.col("distance").map_elements("{:.1e}".format, pl.String).fill_null("no estimate")
    ranks = ["rank"] if rows["rank"].count() else []
    values = rows.select(*ranks, "name", distance, pl.col("kind").str.replace_all("_", " "), "phase")
    table = Table(values, f"The values that differ in step {step:,}, in order.", _MOST_VALUES, monospace=["name"])
    yield Section("Along the model", [Plot(partial(plot_step, gap)), table])
