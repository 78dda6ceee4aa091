"""Parquet, as a polars frame."""

from __future__ import annotations

from functools import partial
from typing import Any

import polars as pl

from workbench.core.frameworks import framework_of
from workbench.formats.checkpoints.file_format import SAVED_TWICE, FileFormat, NamedParts, Opening, Unread

_START = b"PAR1\x15"
_SEAM = b"\0PAR1" + _START  # the end of one file's footer, and the start of another
_BLOCK_BYTES = 1 << 20


def _open(opening: Opening) -> Any:
    table = pl.scan_parquet(opening.path, glob=False, hive_partitioning=False)
    schema = table.collect_schema()
    rows = table.select(pl.len()).collect().item()
    opening.check(tensors=len(schema), tensor_bytes=8 * rows)
    _require_one_table(opening)
    if not opening.in_parts:
        return table.collect()
    opening.metadata = pl.read_parquet_metadata(opening.stack.enter_context(opening.path.open("rb")))
    opening.metadata.pop("ARROW:schema", None)

    def column(place: int) -> Any:
        return _parts(table.select(pl.nth(place)).collect())[0][1]

    # The parts of a frame are its columns, and then their names.
    parts = enumerate(_parts(schema.to_frame()))
    return NamedParts((step, Unread(partial(column, at)) if at < len(schema) else part) for at, (step, part) in parts)


def _require_one_table(opening: Opening) -> None:
    """In joined files, the last footer points at the first table's values."""
    with opening.path.open("rb") as file:
        block = b""
        while more := file.read(_BLOCK_BYTES):
            if _SEAM in (block := block[-len(_SEAM) :] + more):
                raise ValueError(SAVED_TWICE)


def _parts(frame: pl.DataFrame) -> list[tuple[str, Any]]:
    return framework_of(frame).parts(frame) or []


FORMAT = FileFormat("Parquet", (".parquet",), lambda head: head.startswith(_START), _open)
