"""A CSV file, or another log whose rows are alike, as a frame."""

from __future__ import annotations

import warnings
from collections import Counter
from pathlib import Path

import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.core.phrases import numbered
from workbench.logs import notation, reading


def read_table(path: Path) -> pl.DataFrame:
    """The commonest kind of row. A warning names the other lines."""
    text, is_cut = reading.text_of(path)
    reading.count_numbers(text, 0, path.name)
    log = reading.parse(text, path.name)
    if is_cut or log.is_cut:
        raise WorkbenchError(f"{path} is cut short or damaged. Copy it again.")
    kinds = Counter(tuple(row.fields.names) for row in log.rows)
    names = max(kinds, key=lambda names: (kinds[names], len(names)), default=())
    rows = [row.fields.values for row in log.rows if tuple(row.fields.names) == names]
    cells, doubtful = notation.in_plain_notation(pl.Series([cell for row in rows for cell in row], dtype=pl.String))
    if not notation.values_in(cells).count():
        raise WorkbenchError(f"{path} holds no table of numbers. Give arrays, a checkpoint, Parquet or CSV.")
    if others := [row.line for row in log.rows if tuple(row.fields.names) != names]:
        warnings.warn(f"Left out {numbered('line', others)} of {path}, outside its table.", stacklevel=3)
    if doubtful:
        warnings.warn(reading.doubt(str(path), doubtful), stacklevel=3)
    columns: dict[str, pl.Series] = {}
    for place, name in enumerate(names):
        column = cells.gather_every(len(names), place).replace("", None)
        typed = column.cast(pl.Int64, strict=False), notation.values_in(column), column
        while name in columns:
            name += " (again)"
        columns[name] = next(each for each in typed if each.count() == column.count())
    return pl.DataFrame(columns)
