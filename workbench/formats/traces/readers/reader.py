"""What a reader is, and what it returns."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from workbench.formats.traces import tables
from workbench.formats.traces.names import without_folders
from workbench.formats.traces.readers.source import TraceFile

TEXT = pl.col("text")
"""The content of a row of `TraceFile.lines`."""


class NotThisFormat(Exception):
    """A file began like a reader's format, but is something else."""


@dataclass
class Reading:
    """What a file holds. `launches` is in order, and needs only the columns that the format has."""

    launches: pl.DataFrame
    opcodes: pl.DataFrame = field(default_factory=tables.OPCODES.to_frame)
    counters: pl.DataFrame = field(default_factory=tables.COUNTERS.to_frame)
    settings: dict[str, str] = field(default_factory=dict)
    device: str | None = None
    cut: bool = False
    excerpt: bool = False
    whole_graphs: int = 0
    caveats: list[str] = field(default_factory=list)
    format: str | None = None
    """Where several tools write the reader's format."""


@dataclass(frozen=True, eq=False)
class Reader:
    format: str
    title: str
    """How an error message names the format."""
    read: Callable[[TraceFile], Reading]
    opens: Callable[[TraceFile], bool] = lambda source: False
    """Whether the file is of this format, judged by its beginning. For formats that are not lines."""
    line: pl.Expr = field(default_factory=lambda: pl.lit(False))
    """True for a line that only this format has."""
    banner: pl.Expr = field(default_factory=lambda: pl.lit(False))
    """True for a line that the tool prints even when no kernel runs. It counts if no format has a `line`."""


def shared_names(names: pl.Series) -> pl.Series:
    """The names without folders, each stored once: a million launches have few names, but long ones."""
    distinct = names.drop_nulls().unique()
    if distinct.is_empty():
        return names
    clean = [without_folders(name) if "/" in name or "\\" in name else name for name in distinct]
    return names.replace_strict(distinct, pl.Series(clean), return_dtype=pl.String)


def device_index() -> pl.Expr:
    """The number in "0", "Agent 1" or "NVIDIA L20 (0)"."""
    return pl.col("device").str.extract(r"(?i)(?:^|^agent\s*|\()(\d+)(?:\.0)?\)?$").cast(pl.Int64, strict=False)


def device_model(cells: pl.Series) -> str | None:
    """The model in the first of a column of cells such as "NVIDIA L20 (0)"."""
    model = re.sub(r" ?\(\d+\)$", "", str(cells.drop_nulls().first() or ""))
    return model if re.search("[A-Za-z]", model) else None


def by_start(launches: pl.DataFrame) -> pl.DataFrame:
    """Launches in start order; ties, and files without times, keep the file's order."""
    return launches.sort("start_ns", maintain_order=True, nulls_last=True)
