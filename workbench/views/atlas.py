"""Views of an `Atlas`. They draw no figure, which keeps the shipped report small."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from workbench.catalogue.atlas.atlas import FIXED, IDENTICAL, NOT_RUN, STILL_VARIES, Atlas
from workbench.measure import wording
from workbench.views.page import Bullets, Code, Page, Section, Table, Tone
from workbench.views.run_charts import duration

_CARD_ROWS = 12
_URGENCY = (STILL_VARIES, FIXED, NOT_RUN, IDENTICAL)
_COLUMNS = (
    "`verdict` is “identical” if no run differed, “fixed” if runs differed only outside `wb.deterministic()`, "
    "and “still varies” if they differed inside it too.",
    "`varies from` is the smallest size, in input elements, at which runs differed; `tested to` is the largest tried.",
    "`spread` is the widest range of an element over the runs, as a share of the output's largest value.",
    "`cost` is the time with the switch on over that with it off, at the largest size, in float32. "
    "It is blank where the switch leaves the call alone or has no fix.",
)


def page(atlas: Atlas) -> Page:
    sizes, calls = atlas.measurements["size"].unique().sort(), _calls(atlas)
    return Page(
        title="The CuPy atlas",
        verdict=atlas.summary,
        tone=_tone(atlas),
        provenance=atlas.provenance,
        facts={
            "CuPy": atlas.provenance.versions.get("cupy", "none"),
            "sizes": " · ".join(f"{size:,}" for size in sizes),
            "dtypes": ", ".join(atlas.measurements["dtype"].unique().sort()),
        },
        notes=[_caveat(atlas)],
        highlights=[Table(calls, monospace=["call"])] if calls.height <= _CARD_ROWS else [],
        sections=lambda: _sections(atlas),
    )


def text(atlas: Atlas) -> str:
    calls = _calls(atlas).drop("family")
    rows = [calls.columns, *([_cell(value) for value in row] for row in calls.rows())]
    line = "  ".join(
        f"{{:{'>' if dtype.is_numeric() else '<'}{max(map(len, column))}}}"
        for dtype, column in zip(calls.dtypes, zip(*rows, strict=True), strict=True)
    )
    lines = [line.format(*row).rstrip() for row in rows]
    return "\n".join([*lines, "", f"{atlas.summary} [{atlas.provenance.describe()}]", _caveat(atlas)])


def _cell(value: str | int | None) -> str:
    return f"{value:,}" if isinstance(value, int) else value or ""


def _caveat(atlas: Atlas) -> str:
    return (
        f"“Identical” and “fixed” mean {wording.identical_in(atlas.runs)} at each size and dtype. "
        "Other inputs, sizes, versions or GPUs may differ."
    )


def _tone(atlas: Atlas) -> Tone:
    if atlas.unfixed:
        return "differs"
    return "caution" if atlas.varying or atlas.stopped or atlas.measurements["error"].count() else "same"


def _sections(atlas: Atlas) -> Iterator[Section]:
    yield Section("Calls", [Bullets(_COLUMNS), _whole(_calls(atlas))])
    varied = atlas.measurements.filter(pl.max_horizontal("distinct", "distinct_on") > 1)
    if varied.height:
        caption = f"Distinct results in {atlas.runs:,} runs, and the median time of a call, with the switch off and on."
        yield Section("Each size and dtype that varied", [_whole(_details(varied), caption)])
    failed = atlas.measurements.drop_nulls("error")
    if failed.height:
        yield Section("Could not be measured", [_whole(failed.select("call", "dtype", "size", "error"))])
    yield Section("To measure your own GPU", [Code("workbench atlas --html atlas.html")])


def _whole(frame: pl.DataFrame, caption: str = "") -> Table:
    return Table(frame, caption, max_rows=frame.height, monospace=["call"], searchable=True)


def _calls(atlas: Atlas) -> pl.DataFrame:
    table = atlas.table.sort(pl.col("verdict").cast(pl.Enum(_URGENCY)), maintain_order=True)
    return table.select(
        "call",
        "family",
        "verdict",
        pl.col("varies_from").alias("varies from"),
        pl.col("largest").alias("tested to"),
        pl.col("varies_in").list.join(", ").alias("varies in"),
        _spreads(table),
        pl.Series("cost", ["" if cost is None else f"{cost:.1f}×" for cost in table["cost"]]),
    )


def _details(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(
        "call",
        "dtype",
        "size",
        pl.col("distinct").alias("results off"),
        pl.col("distinct_on").alias("results on"),
        _spreads(rows),
        pl.col("max_ulp").alias("spread, ULP"),
        pl.Series("time off", [duration(seconds) for seconds in rows["seconds"]]),
        pl.Series("time on", [duration(seconds) for seconds in rows["seconds_on"]]),
    )


def _spreads(rows: pl.DataFrame) -> pl.Series:
    shares = rows["relative_spread"]
    return pl.Series(
        "spread", ["" if not share else f"{share:.2f}" if share >= 0.1 else f"{share:.0e}" for share in shares]
    )
