"""Nsight Compute: `ncu --csv`, the details page (a row per metric) or the raw page (a column per metric)."""

from __future__ import annotations

import polars as pl

from workbench.formats.traces import tables
from workbench.formats.traces.readers import metrics
from workbench.formats.traces.readers.delimited import read_records
from workbench.formats.traces.readers.layout import CsvLayout
from workbench.formats.traces.readers.reader import TEXT, Reader, Reading, device_index, device_model
from workbench.formats.traces.readers.records import Records
from workbench.formats.traces.readers.source import TraceFile

_LAYOUT = CsvLayout(
    columns={
        "id": "id",
        "process": "process id",
        "name": "kernel name|function name|demangled name|mangled name",
        "stream": "stream",
        "grid": "grid size",
        "block": "block size",
        "device": "device",
        "part": "section name",
        "metric": "metric name",
        "unit": "metric unit",
        "metric_value": "metric value",
    },
    signature=("id", "name"),
    anchors=("id", "process", "stream"),
    keep_others=True,
    last_needed="metric_value",
)
_FROM_METRICS = {
    **{axis: [f"launch__{axis.replace('_', '_dim_')}"] for axis in (*tables.GRID, *tables.BLOCK)},
    "blocks": ["launch__grid_size", "grid size"],
    "threads": ["launch__block_size", "block size"],
    "duration_ns": ["gpu__time_duration.sum", "duration"],
    "instructions": ["smsp__inst_executed.sum", "sm__inst_executed.sum", "inst_executed", "executed instructions"],
}
_NOT_A_METRIC = r"(?i)^(?:(?:process|host|function|demangled|mangled).?name|kernel.?time|context|cc)$|:domain"
_OF_DEVICE = r"(?i)^device[_ ]+attribute"
_MODEL = rf"{_OF_DEVICE}.display.name$"
_NO_SECTION = "Command line profiler metrics"
# A program may print a table of its own with an id and a kernel's name.
_HAS_OWN_HEADING = TEXT.str.contains(r"(?i)process.?id|host.?name|metric.?name|__")


def read(source: TraceFile) -> Reading:
    records = read_records(source, _LAYOUT)
    measured = _measured(records)
    model = device_model(measured.filter(pl.col("counter").str.contains(_MODEL))["text"])
    # ncu groups thousands by the locale and never prints three decimals, so its own "1,234" is whole.
    rows = records.convert(("id", "process", "stream"), measured=measured, usual_mark=",")
    launches, positions = metrics.one_row_per_launch(rows, ("table", "process", "id"))  # joined runs repeat ids
    of_kernel = measured.filter(~pl.col("counter").str.contains(_OF_DEVICE))
    counters = metrics.counters(of_kernel, records.mark, positions)
    launches = launches.with_columns(device_index(), *_axes("grid"), *_axes("block"))
    launches = metrics.with_metrics(launches, counters, _FROM_METRICS)
    reading = records.reading(launches, counters=counters, device=model)
    reading.caveats.append("Nsight Compute lists only the launches that it profiled, and runs them one by one.")
    return reading


def _measured(records: Records) -> pl.DataFrame:
    if "metric" not in records.headings:
        return metrics.from_columns(records).filter(~pl.col("counter").str.contains(_NOT_A_METRIC))
    section = pl.when(pl.col("part") != _NO_SECTION).then("part")
    counter = pl.concat_str(section, "metric", separator=": ", ignore_nulls=True)
    return records.cells.drop_nulls("metric").select("line", counter=counter, unit="unit", text="metric_value")


def _axes(column: str) -> list[pl.Expr]:
    """The three numbers of a cell such as "(128, 1, 1)"."""
    sizes = pl.col(column).str.extract_groups(r"^\(?\s*([0-9]+)[,;]\s*([0-9]+)[,;]\s*([0-9]+)\s*\)?$")
    return [sizes.struct[at].cast(pl.Int64, strict=False).alias(f"{column}_{axis}") for at, axis in enumerate("xyz")]


READER = Reader(
    "ncu",
    "Nsight Compute CSV",
    read,
    line=_LAYOUT.is_header() & _HAS_OWN_HEADING,
    banner=_LAYOUT.is_header() | TEXT.str.contains("^==WARNING== No kernels were profiled"),
)
