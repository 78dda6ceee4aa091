"""A CSV file, or another log whose rows are alike, as a frame."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.core.phrases import numbered
from workbench.formats import printed_numbers
from workbench.formats.logs import json_records, reading, tables
from workbench.formats.logs.blocks import BlockReader


def read_table(path: Path) -> pl.DataFrame:
    """The commonest kind of row. A warning names the other lines."""
    text, is_cut = reading.text_of(path)
    reading.count_numbers(text, 0, path.name)
    if is_cut or json_records.is_cut(text):
        raise WorkbenchError(f"{path} is cut short or damaged. Copy it again.")
    found = _rows(json_records.as_records(text if "\n" in text else text.replace("\r", "\n")))
    kinds = Counter(names for _, names, _ in found if names)
    names = max(kinds, key=lambda names: (kinds[names], len(names)), default=())
    rows = [values for _, its_names, values in found if its_names == names]
    cells, doubtful = printed_numbers.in_plain_notation(
        pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    )
    if not printed_numbers.values_in(cells).count():
        raise WorkbenchError(f"{path} holds no table of numbers. Give arrays, a checkpoint, Parquet or CSV.")
    if others := sorted({line for line, its_names, _ in found if its_names != names}):
        warnings.warn(f"Left out {numbered('line', others)} of {path}, outside its table.", stacklevel=3)
    if doubtful:
        warnings.warn(reading.doubt(str(path), doubtful), stacklevel=3)
    columns: dict[str, pl.Series] = {}
    for place, name in enumerate(names):
        column = cells.gather_every(len(names), place).replace("", None)
        typed = column.cast(pl.Int64, strict=False), printed_numbers.values_in(column), column
        while name in columns:
            name += " (again)"
        columns[name] = next(each for each in typed if each.count() == column.count())
    return pl.DataFrame(columns)


def _rows(text: str) -> list[tuple[int, tuple[str, ...], Sequence[str]]]:
    """Each line that is no header and holds something: its number, the names of its cells, and those as printed."""
    blocks = [*BlockReader().read([text])]
    headers = {layout.header.shape for block in blocks for layout in block.layouts if layout.header}
    found: list[tuple[int, tuple[str, ...], Sequence[str]]] = []
    for block in blocks:
        for layout, rows in zip(block.layouts, block.rows_of, strict=True):
            lines = block.lines[rows]
            if header := layout.header:
                for line, row in lines.select("line", "text").rows():
                    cells = tables.cells_of(row, header.separator)
                    fits = len(cells) >= len(header.names) and not any(cells[len(header.names) :])
                    found.append((line, header.names if fits else (), cells[: len(header.names)]))
            elif layout.shape not in headers and (layout.values or layout.words):
                names = tuple(block.tokens.fill(value.name, rows[:1])[0] for value in layout.values)
                values = [block.tokens.fill(value.text, rows) for value in layout.values]
                found += [(line, names, cells) for line, *cells in zip(lines["line"], *values, strict=True)]
    return sorted(found, key=lambda row: row[0])
