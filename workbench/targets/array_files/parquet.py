"""Parquet, as a polars frame."""

from __future__ import annotations

from functools import partial
from typing import Any

import polars as pl

from workbench.frameworks import framework_of
from workbench.targets.array_files.file_format import FileFormat, NamedParts, Opening, Unread


def _open(opening: Opening) -> Any:
    table = pl.scan_parquet(opening.path, glob=False, hive_partitioning=False)
    schema = table.collect_schema()
    rows = table.select(pl.len()).collect().item()
    opening.check(tensors=len(schema), tensor_bytes=8 * rows)
    if not opening.in_parts:
        return table.collect()
    opening.metadata = pl.read_parquet_metadata(opening.stack.enter_context(opening.path.open("rb")))
    opening.metadata.pop("ARROW:schema", None)

    def column(place: int) -> Any:
        return _parts(table.select(pl.nth(place)).collect())[0][1]

    # The parts of a frame are its columns, and then their names and dtypes.
    parts = enumerate(_parts(schema.to_frame()))
    return NamedParts((step, Unread(partial(column, at)) if at < len(schema) else part) for at, (step, part) in parts)


def _parts(frame: pl.DataFrame) -> list[tuple[str, Any]]:
    return framework_of(frame).parts(frame) or []


FORMAT = FileFormat("Parquet", (".parquet",), lambda head: head.startswith(b"PAR1\x15"), _open)
