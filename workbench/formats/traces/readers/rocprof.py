"""rocprof: v1's results, rocprofiler-compute's timestamps, and v3's kernel trace and counter collection."""

from __future__ import annotations

import re

import polars as pl

from workbench.formats.traces import tables
from workbench.formats.traces.readers import metrics
from workbench.formats.traces.readers.delimited import read_records
from workbench.formats.traces.readers.layout import CsvLayout
from workbench.formats.traces.readers.reader import Reader, Reading, by_start, device_index
from workbench.formats.traces.readers.source import TraceFile

_LAYOUT = CsvLayout(
    columns={
        "name": "kernel name",
        "dispatch": "dispatch id|index|correlation id",
        "process": "process id|pid",
        "device": "agent id|gpu id",
        "stream": "stream id",
        "queue": "queue id",
        "start_ns": "start timestamp|begin ns",
        "end_ns": "end timestamp|end ns",
        "items": "grid size|grd",
        "threads": "workgroup size|wgr",
        **{f"items_{axis}": f"grid size {axis}" for axis in "xyz"},
        **{f"block_{axis}": f"workgroup size {axis}" for axis in "xyz"},
        "counter": "counter name",
        "counter_value": "counter value",
    },
    signature=("name", "device|queue|start_ns"),
    anchors=("dispatch", "start_ns", "end_ns", "items", "items_x", "threads"),
    keep_others=True,
)
_WHOLE = ("process", "stream", "queue", "items", "items_x", "items_y", "items_z", "threads", *tables.BLOCK)
# In v1 each hardware counter is a column. These are the other columns: addresses, clocks and resources.
_NOT_A_COUNTER = re.compile(
    r"(?:^(?:kind|tid|sig|obj|lds|scr|fbar)|[ _-](?:id|index|workgroup|workitem)|gpr(?:.count)?"
    r"|(?:wave|block|scratch|segment).size|(?:dispatch|complete|duration).?ns)$",
    re.IGNORECASE,
)


def read(source: TraceFile) -> Reading:
    records = read_records(source, _LAYOUT)
    row_per_counter = "counter" in records.headings
    if row_per_counter:
        measured = records.cells.select("line", "counter", unit=pl.lit(None, pl.String), text="counter_value")
    else:
        records.metrics = {text: at for text, at in records.metrics.items() if not _NOT_A_COUNTER.search(text)}
        measured = metrics.from_columns(records)
    rows = records.convert(_WHOLE, ("start_ns", "end_ns"), default_unit="ns", measured=measured)
    key = ("process", "device", "dispatch") if row_per_counter else ("line",)
    launches, positions = metrics.one_row_per_launch(by_start(rows), key)
    launches = launches.with_columns(
        device_index(),
        stream=pl.coalesce(pl.col("stream", "queue").cast(pl.Int64)),
        blocks=_workgroups("items", "threads"),
        **{f"grid_{axis}": _workgroups(f"items_{axis}", f"block_{axis}") for axis in "xyz"},
    )
    return records.reading(launches, counters=metrics.counters(measured, records.mark, positions))


def _workgroups(items: str, size: str) -> pl.Expr:
    """ROCm's grid counts work-items where CUDA's counts blocks; the last workgroup may be partial."""
    return -(-pl.col(items).cast(pl.Int64) // pl.col(size).cast(pl.Int64))


READER = Reader("rocprof", "rocprof CSV", read, line=_LAYOUT.is_header())
