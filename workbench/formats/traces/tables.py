"""The tables of a trace. Every format fills the same columns, and leaves null what it lacks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

GRID = ("grid_x", "grid_y", "grid_z")
BLOCK = ("block_x", "block_y", "block_z")
SHAPE = (*GRID, *BLOCK, "blocks", "threads")
STREAM = ("process", "device", "stream")
TIMES = ("start_ns", "end_ns", "duration_ns")

LAUNCHES = pl.Schema(
    {"name": pl.String(), **dict.fromkeys((*SHAPE, "instructions", "cycles", *STREAM, *TIMES), pl.Int64())}
)
OPCODES = pl.Schema({"position": pl.UInt32(), "opcode": pl.Categorical(), "count": pl.Int64()})
COUNTERS = pl.Schema(
    {
        "position": pl.UInt32(),
        "counter": pl.String(),
        "value": pl.Float64(),
        "unit": pl.String(),
        "text": pl.String(),
    }
)


def conform(table: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The schema's columns, in its order and of its types."""
    absent = [name for name in schema if name not in table.columns]
    nulls = (pl.repeat(None, table.height, dtype=schema[name]).alias(name) for name in absent)
    return table.with_columns(nulls).select(pl.col(name).cast(dtype) for name, dtype in schema.items())


def launch_table(table: pl.DataFrame) -> pl.DataFrame:
    """Conform to `LAUNCHES`, and fill in the columns that follow from others."""
    x, y, z = (pl.col(name) for name in GRID)
    i, j, k = (pl.col(name) for name in BLOCK)
    start, end, duration = (pl.col(name) for name in TIMES)
    return conform(table, LAUNCHES).with_columns(
        pl.col("blocks").fill_null(x * y * z),
        pl.col("threads").fill_null(i * j * k),
        end.fill_null(start + duration),
        duration.fill_null(end - start),
    )


def has(table: pl.DataFrame, column: str) -> bool:
    """Whether any row has a value in this column."""
    return table[column].null_count() < table.height


def filled(table: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that are wholly null."""
    return table.select(column for column in table.columns if has(table, column))


def stack(runs: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One table of each run, one below the other, with the column `run` in front."""
    numbers = np.repeat(np.arange(len(runs), dtype=np.int32), [table.height for table in runs])
    return pl.concat(runs, rechunk=True).select(pl.Series("run", numbers), pl.all())
