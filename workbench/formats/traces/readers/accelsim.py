"""Accel-Sim's tracer: its table of kernels (`stats.csv`) and its list of trace files (`kernelslist`)."""

from __future__ import annotations

import polars as pl

from workbench.formats.traces import tables
from workbench.formats.traces.readers.delimited import read_records
from workbench.formats.traces.readers.layout import CsvLayout
from workbench.formats.traces.readers.reader import TEXT, Reader, Reading
from workbench.formats.traces.readers.source import TraceFile

_LAYOUT = CsvLayout(
    columns={
        "name": "kernel mangled name",
        **{f"grid_{axis}": f"grid dim {axis}" for axis in "xyz"},
        **{f"block_{axis}": f"block dim {axis}" for axis in "xyz"},
        "instructions": "total insts",
        "device": "device id",
        "stream": "stream id",
    },
    signature=("name", "grid_x"),
    anchors=("grid_x", "block_x", "block_z"),
)
_TRACE_FILE = TEXT.str.contains(r'(?i)^[\s"]*(?:\S*/)?kernel-[0-9]+[\w-]*\.traceg?(?:\.(?:xz|gz|zst))?[\s",;]*$')
_COPY = TEXT.str.contains(r'^[\s"]*Memcpy[HD]to[HD][\s"]*[,;\t][\s"]*0x')


def read_stats(source: TraceFile) -> Reading:
    records = read_records(source, _LAYOUT)
    launches = records.convert((*tables.GRID, *tables.BLOCK, "instructions", "device", "stream"))
    count = pl.col("instructions").cast(pl.Int64)
    if launches.select((count < 0).any()).item():
        records.caveats.append("The tracer's 32-bit instruction counts wrapped, and are known only modulo 2^32.")
    return records.reading(launches.with_columns(pl.when(count < 0).then(count % 2**32).otherwise(count)))


def read_list(source: TraceFile) -> Reading:
    count, ends_in_stub = 0, False
    for lines in source.lines():
        count += lines.filter(_TRACE_FILE).height
        source.check_launches(count)
        for (text,) in lines.tail(1).select("text").iter_rows():
            begins_entry = "kernel-".startswith(text[:7]) or "Memcpy".startswith(text[:6])
            is_whole = _TRACE_FILE if source.ends_mid_line else _TRACE_FILE | _COPY
            ends_in_stub = begins_entry and lines.tail(1).filter(is_whole).is_empty()
    launches = pl.select(name=pl.repeat(None, count, dtype=pl.String))
    caveat = "A kernelslist names no kernels, so it only counts launches. The tracer's stats.csv names them."
    return Reading(launches, cut=ends_in_stub, caveats=[caveat])


_TITLE = "Accel-Sim tracer files (stats.csv, kernelslist)"
STATS_READER = Reader("accelsim", _TITLE, read_stats, line=_LAYOUT.is_header())
LIST_READER = Reader("accelsim", _TITLE, read_list, line=_TRACE_FILE, banner=_COPY)
