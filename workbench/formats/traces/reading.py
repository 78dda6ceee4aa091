"""`read_trace`: recognise a profiler's file by its content, and read it."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import polars as pl

from workbench.core.errors import WorkbenchError, require_choice
from workbench.core.files import PathLike, as_path
from workbench.core.privacy import anonymous, scrub
from workbench.core.provenance import Provenance
from workbench.formats.traces import limits, tables
from workbench.formats.traces.exports import how_to_export
from workbench.formats.traces.readers import READERS
from workbench.formats.traces.readers.reader import NotThisFormat, Reader, Reading
from workbench.formats.traces.readers.source import TraceFile
from workbench.formats.traces.trace import Trace

_LOG = logging.getLogger(__name__)
_HOST_IN_NAME = re.compile(r"^.+_\d+(?=\.\d+\.pt\.trace\.)")  # PyTorch names its traces HOST_PID.TIME.pt.trace.json


class NotATrace(WorkbenchError):
    """No profiler that we know wrote the file."""

    is_binary = False


def read_trace(path: PathLike, *, decimal: Literal[".", ","] | None = None) -> Trace:
    """Read the kernel launches in a profiler's or simulator's file, which may be compressed.

    The format is recognised by content: NVBit, GPGPU-Sim, Accel-Sim, the PyTorch profiler, TensorFlow, JAX,
    Nsight Systems, Nsight Compute, nvprof or rocprof.
    `decimal` names a CSV file's decimal mark, where its numbers leave it open.

    Examples
    --------
    >>> line = "kernel 0 - fill - #thread-blocks 8,  kernel instructions 900, total instructions 900"
    >>> _ = Path("nvbit.log").write_text(line + "\\n")
    >>> read_trace("nvbit.log").launches.select("name", "blocks").rows()
    [('fill', 8)]
    """
    source = TraceFile(as_path(path), None if decimal is None else require_choice("decimal", decimal, (".", ",")))
    try:
        for reader in _candidates(source):
            with suppress(NotThisFormat):
                _LOG.debug("Reading %s as %s", source.path.name, reader.format)
                reading = reader.read(source)
                # A tool's banner may stand above kernels in a form that we do not read.
                if reading.launches.is_empty() and (advice := how_to_export(source)):
                    raise source.error(advice)
                return _trace(source, reader, reading)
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
    if advice := how_to_export(source):
        return source.error(advice)
    if source.archive_was_cut:
        cause = "was cut short before anything that we recognise"
    elif not source.head:
        cause = "is empty"
    elif source.head.startswith(b"PK\3\4"):
        cause = "is a zip archive or a workbook: unpack it, save it as CSV, or open a .wb file with load"
    formats = "; ".join(dict.fromkeys(reader.title for reader in READERS))
    error = NotATrace(f"{source.path} {cause}. The formats are: {formats}. They may be packed with gzip, xz or bzip2.")
    error.is_binary = source.is_binary()
    return error


def _trace(source: TraceFile, reader: Reader, reading: Reading) -> Trace:
    truncated = reading.cut or source.archive_was_cut
    caveats = ["The file was cut short; what was whole has been read."] if truncated else []
    if reading.launches.is_empty():
        caveats.append("The file holds no kernel launch.")
    return Trace(
        provenance=Provenance("recorded", scrub(reading.device or "an unnamed GPU")),
        format=reading.format or reader.format,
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
