"""`read_trace`: recognise a profiler's file by its content, and read it."""

from __future__ import annotations

import csv
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import polars as pl

from workbench.core.errors import WorkbenchError, require_choice
from workbench.core.files import PathLike, as_path
from workbench.core.privacy import anonymous, scrub
from workbench.core.provenance import Provenance
from workbench.traces import limits, tables
from workbench.traces.readers import READERS
from workbench.traces.readers.reader import NotThisFormat, Reader, Reading
from workbench.traces.readers.source import TraceFile
from workbench.traces.trace import Trace

# Closed formats: their first bytes, their file endings, the tool, and the command that exports them.
_REPORTS = (
    (b"NVIDIA Tegra Profiler", (".nsys-rep", ".qdrep"), "Nsight Systems", "nsys export --type sqlite {}"),
    (b"NVR\0", (".ncu-rep",), "Nsight Compute", "ncu --import {} --csv --page raw > trace.csv"),
    (None, (".nvvp", ".nvprof"), "nvprof", "nvprof -i {} --print-gpu-trace --csv --log-file trace.csv"),
)
# Totals by kernel, which these tools print by default: their headings, the tool, and the command for a trace.
_SUMMARIES = (
    (r"Total Time.*Instances.*Name", "Nsight Systems", "nsys stats --report cuda_gpu_trace --format csv REPORT"),
    (r"Time\(%\).*Calls.*Avg.*Name", "nvprof", "nvprof --print-gpu-trace --csv --log-file trace.csv PROGRAM"),
    (r"Name.*Calls.*TotalDurationNs", "rocprof", "rocprofv3 --kernel-trace --output-format csv -- PROGRAM"),
)
_HOST_IN_NAME = re.compile(r"^.+_\d+(?=\.\d+\.pt\.trace\.)")  # PyTorch names its traces HOST_PID.TIME.pt.trace.json


def read_trace(path: PathLike, *, decimal: Literal[".", ","] | None = None) -> Trace:
    """Read the kernel launches in a profiler's or simulator's file, which may be compressed.

    The format is recognised by content: NVBit, GPGPU-Sim, Accel-Sim, the PyTorch profiler, Nsight Systems,
    Nsight Compute, nvprof or rocprof. `decimal` names a CSV file's decimal mark, where its numbers leave it open.
    """
    source = TraceFile(as_path(path), None if decimal is None else require_choice("decimal", decimal, (".", ",")))
    try:
        for reader in _candidates(source):
            with suppress(NotThisFormat):
                return _trace(source, reader, reader.read(source))
    except (csv.Error, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise source.error(f"looks like a trace, but is damaged ({cause}). Export it again.") from error
    raise _no_trace(source)


def _candidates(source: TraceFile) -> Iterator[Reader]:
    """What opens like one format may be a program's output above another."""
    yield from (reader for reader in READERS if reader.opens(source))
    if not source.is_binary() and (reader := _recognise_lines(source)):
        yield reader


def _recognise_lines(source: TraceFile) -> Reader | None:
    by_banner = None
    for lines in source.lines():
        if reader_found := _first_match(lines, [reader.line for reader in READERS]):
            return reader_found
        by_banner = by_banner or _first_match(lines, [reader.banner for reader in READERS])
        if source.offset > limits.MAX_PREAMBLE_BYTES:
            raise _no_trace(
                source, f"shows no trace in its first {limits.MAX_PREAMBLE_BYTES:,} bytes, which is the limit"
            )
    return by_banner


def _first_match(lines: pl.DataFrame, tests: list[pl.Expr]) -> Reader | None:
    """The reader whose test holds for the earliest line."""
    matches = pl.coalesce(pl.when(test).then(index) for index, test in enumerate(tests))
    index = lines.select(matches.drop_nulls().first()).item()
    return None if index is None else READERS[index]


def _no_trace(source: TraceFile, cause: str = "is no trace in a format that we read") -> WorkbenchError:
    for magic, endings, tool, command in _REPORTS:
        if (magic and source.head.startswith(magic)) or source.path.suffix.lower() in endings:
            export = command.format(shlex.quote(str(source.path.absolute())))
            return source.error(f"is a report in {tool}'s own format. Export it, and read the export: {export}")
    formats = "; ".join(dict.fromkeys(reader.title for reader in READERS))
    if source.archive_was_cut:
        cause = "was cut short before anything that we recognise"
    elif not source.head:
        cause = "is empty"
    elif summary := _summary_in(source):
        cause = "holds {}'s totals by kernel, which have no order. Get a row for each launch with `{}`".format(*summary)
    elif source.head.startswith(b"PK\3\4"):
        cause = "is a zip archive or a workbook: unpack it, save it as CSV, or open a .wb file with load"
    return source.error(f"{cause}. The formats are: {formats}. They may be packed with gzip, xz or bzip2.")


def _summary_in(source: TraceFile) -> tuple[str, str] | None:
    lines = pl.Series(next(source.text(), "").splitlines(), dtype=pl.String)
    found = ((tool, command) for headings, tool, command in _SUMMARIES if lines.str.contains(f"(?i){headings}").any())
    return next(found, None)


def _trace(source: TraceFile, reader: Reader, reading: Reading) -> Trace:
    truncated = reading.cut or source.archive_was_cut
    caveats = ["The file was cut short; what was whole has been read."] if truncated else []
    if reading.launches.is_empty():
        caveats.append("The file holds no kernel launch.")
    return Trace(
        provenance=Provenance("recorded", scrub(reading.device or "an unnamed GPU")),
        format=reader.format,
        label=_label(source.path.name),
        launches=tables.launch_table(reading.launches),
        opcodes=tables.conform(reading.opcodes, tables.OPCODES),
        counters=tables.conform(reading.counters, tables.COUNTERS),
        settings=reading.settings,
        truncated=truncated,
        excerpt=reading.excerpt,
        whole_graphs=reading.whole_graphs,
        caveats=caveats + reading.caveats,
    )


def _label(file_name: str) -> str:
    """Profilers put host and user names into the names of their files."""
    return anonymous(_HOST_IN_NAME.sub("…", file_name.encode(errors="replace").decode()))
