"""A profiler's metrics: from cells to the `counters` table, in base units.

"Measured" tables have the columns `line`, `counter`, `unit` and `text`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import polars as pl

from workbench.formats import printed_numbers
from workbench.formats.traces.readers import notation
from workbench.formats.traces.readers.layout import spelling_key
from workbench.formats.traces.readers.records import Records

_MEASURED = pl.Schema({"line": pl.Int64(), "counter": pl.String(), "unit": pl.String(), "text": pl.String()})


def from_columns(records: Records) -> pl.DataFrame:
    """The measured table of a file with a column for each metric."""
    headings = {column: text for text, column in records.metrics.items() if column in records.cells.columns}
    if not headings:
        return _MEASURED.to_frame()
    units = pl.DataFrame(
        [(at, column, found.get(column)) for at, found in enumerate(records.units) for column in headings],
        schema={"section": pl.Int32, "column": pl.String, "unit": pl.String},
        orient="row",
    )
    return (
        records.cells.unpivot(list(headings), index=["line", "section"], variable_name="column")
        .drop_nulls("value")
        .join(units, on=["section", "column"], how="left", maintain_order="left")
        .select("line", counter=pl.col("column").replace_strict(headings), unit="unit", text="value")
    )


def counters(measured: pl.DataFrame, mark: str, positions: pl.DataFrame) -> pl.DataFrame:
    """The measured values that are numbers, each at the `position` that its `line` has in `positions`."""
    bases = pl.DataFrame(
        [(unit, *notation.base_unit(unit)) for unit in measured["unit"].drop_nulls().unique()],
        schema={"unit": pl.String, "factor": pl.Float64, "base": pl.String},
        orient="row",
    )
    return (
        measured.with_columns(value=printed_numbers.plain(measured["text"], mark).cast(pl.Float64, strict=False))
        .drop_nulls(["counter", "value"])
        .join(bases, on="unit", how="left", maintain_order="left")
        .join(positions.select("line", "position"), on="line", maintain_order="left")
        .select("position", "counter", pl.col("value") * pl.col("factor").fill_null(1), unit="base")
        .sort("position", maintain_order=True)
    )


def with_metrics(launches: pl.DataFrame, counters: pl.DataFrame, sources: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """Fill columns of `launches`, which has `position`, from the first of their source metrics that exists."""
    spellings = {spelling_key(counter.rpartition(": ")[2]): counter for counter in counters["counter"].unique().sort()}
    for column, names in sources.items():
        found = [spellings[key] for key in map(spelling_key, names) if key in spellings]
        if found:
            values = counters.filter(pl.col("counter") == found[0]).unique("position", keep="first")
            whole = pl.col("value").round().cast(pl.Int64, strict=False)
            launches = launches.join(values.select("position", whole), on="position", how="left")
            known = [column] if column in launches.columns else []
            launches = launches.with_columns(pl.coalesce(*known, "value").alias(column)).drop("value")
    return launches.sort("position")


def one_row_per_launch(rows: pl.DataFrame, key: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first row of each launch, in the order of `rows`; and the `position` of every `line`."""
    launches = rows.unique(key, keep="first", maintain_order=True).with_row_index("position")
    lines = rows.select(dict.fromkeys(("line", *key)).keys())
    positions = lines.join(launches.select("position", *key), on=key, nulls_equal=True)
    return launches, positions
