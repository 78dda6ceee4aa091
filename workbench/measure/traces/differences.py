"""Where the opcode counts or counters of paired launches differ."""

from __future__ import annotations

import polars as pl

_PAIR = ("reference_position", "position")


def of_opcodes(reference: pl.DataFrame, own: pl.DataFrame, alignment: pl.DataFrame) -> pl.DataFrame:
    """NVBit leaves out zeros, so an opcode that only one of two counted launches has differs too."""
    left, right = _sides(
        reference.select("position", "opcode", "count"), own.select("position", "opcode", "count"), alignment
    )
    both = left.join(right, on=[*_PAIR, "opcode"], how="full", coalesce=True)
    both = both.with_columns(pl.col("reference_count", "count").fill_null(0))
    different = both.filter(pl.col("count") != pl.col("reference_count")).with_columns(pl.col("opcode").cast(pl.String))
    return _finish(different.sort("opcode"), "opcode", "count", alignment)


def of_counters(reference: pl.DataFrame, own: pl.DataFrame, alignment: pl.DataFrame) -> pl.DataFrame:
    """A simulator's counters are compared as printed, since a float would merge large neighbours."""
    left, right = _sides(reference.drop("run"), own.drop("run"), alignment)
    both = left.join(right, on=[*_PAIR, "counter"], maintain_order="left")
    differs = pl.col("value").ne_missing(pl.col("reference_value")) | (pl.col("text") != pl.col("reference_text"))
    return _finish(
        both.filter(differs, pl.col("value").is_not_nan() | pl.col("reference_value").is_not_nan()),
        "counter",
        "value",
        alignment,
    )


def _sides(reference: pl.DataFrame, own: pl.DataFrame, alignment: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both tables with both positions, for the pairs that have rows in both."""
    reference, own = (table.with_columns(pl.col("position").cast(pl.Int64)) for table in (reference, own))
    reference = reference.rename(lambda name: name if name in ("opcode", "counter") else f"reference_{name}")
    pairs = alignment.select(_PAIR).join(reference, on=_PAIR[0], how="semi").join(own, on=_PAIR[1], how="semi")
    return reference.join(pairs, on=_PAIR[0], maintain_order="left"), own.join(pairs, on=_PAIR[1])


def _finish(rows: pl.DataFrame, key: str, value: str, alignment: pl.DataFrame) -> pl.DataFrame:
    named = rows.join(alignment.select(*_PAIR, "name", "status"), on=_PAIR, maintain_order="left")
    difference = pl.col(value) - pl.col(f"reference_{value}")
    table = named.select(*_PAIR, "status", "name", key, f"reference_{value}", value, difference=difference)
    return table.sort("reference_position", maintain_order=True)
