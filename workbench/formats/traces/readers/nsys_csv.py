"""Nsight Systems: the `cuda_gpu_trace` report (formerly `gputrace`) as CSV."""

from __future__ import annotations

from workbench.formats.traces import tables
from workbench.formats.traces.readers.delimited import read_records
from workbench.formats.traces.readers.layout import CsvLayout
from workbench.formats.traces.readers.reader import Reader, Reading, by_start, device_index, device_model
from workbench.formats.traces.readers.source import TraceFile

_LAYOUT = CsvLayout(
    columns={
        "name": "name|kernel name",
        "start_ns": "start",
        "duration_ns": "duration",
        **{f"grid_{axis}": f"grd {axis}" for axis in "xyz"},
        **{f"block_{axis}": f"blk {axis}" for axis in "xyz"},
        "device": "device",
        "stream": "strm",
    },
    signature=("grid_x", "block_x"),
    anchors=("start_ns", "duration_ns", "stream"),
)


def read(source: TraceFile) -> Reading:
    records = read_records(source, _LAYOUT)
    records.keep_kernels()
    if records.cells.height:
        records.caveats.append("Kernels inside CUDA graphs show only after `nsys profile --cuda-graph-trace=node`.")
    launches = records.convert((*tables.GRID, *tables.BLOCK, "stream"), ("start_ns", "duration_ns"), default_unit="ns")
    return records.reading(by_start(launches.with_columns(device_index())), device=device_model(launches["device"]))


READER = Reader("nsys", "Nsight Systems CSV (cuda_gpu_trace)", read, line=_LAYOUT.is_header())
