"""nvprof: `--print-gpu-trace --csv`, with times or, under `--metrics` and `--events`, with counters."""

from __future__ import annotations

from workbench.formats.traces import tables
from workbench.formats.traces.readers import metrics
from workbench.formats.traces.readers.delimited import read_records
from workbench.formats.traces.readers.layout import CsvLayout
from workbench.formats.traces.readers.reader import Reader, Reading, by_start, device_index, device_model
from workbench.formats.traces.readers.source import TraceFile

_CORRELATION_ID = r" \[[0-9]+\]$"  # older versions append it to the name
_TIMED = CsvLayout(
    columns={
        "name": "name",
        "start_ns": "start",
        "duration_ns": "duration",
        **{f"grid_{axis}": f"grid {axis}" for axis in "xyz"},
        **{f"block_{axis}": f"block {axis}" for axis in "xyz"},
        "device": "device",
        "stream": "stream",
    },
    signature=("start_ns", "grid_x", "block_x"),
    anchors=("start_ns", "duration_ns", "stream"),
    name_suffix=_CORRELATION_ID,
)
_COUNTED = CsvLayout(
    columns={
        "name": "kernel",
        "device": "device",
        "context": "context",
        "stream": "stream",
        "correlation": "correlation id",
    },
    signature=("name", "device", "context", "stream"),
    anchors=("context", "stream"),
    keep_others=True,
    name_suffix=_CORRELATION_ID,
)


def read_timed(source: TraceFile) -> Reading:
    records = read_records(source, _TIMED)
    records.keep_kernels()
    launches = records.convert((*tables.GRID, *tables.BLOCK, "stream"), ("start_ns", "duration_ns"))
    return records.reading(by_start(launches.with_columns(device_index())), device=device_model(launches["device"]))


def read_counted(source: TraceFile) -> Reading:
    records = read_records(source, _COUNTED)
    measured = metrics.from_columns(records)
    launches = records.convert(("stream",), measured=measured).with_row_index("position")
    counters = metrics.counters(measured, records.mark, launches)
    launches = metrics.with_metrics(launches, counters, {"instructions": ["inst_executed"]})
    return records.reading(
        launches.with_columns(device_index()), counters=counters, device=device_model(launches["device"])
    )


TIMED_READER = Reader("nvprof", "nvprof CSV (--print-gpu-trace)", read_timed, line=_TIMED.is_header())
COUNTED_READER = Reader("nvprof", "nvprof CSV (--print-gpu-trace)", read_counted, line=_COUNTED.is_header())
