"""Nsight Systems: the SQLite export. Only launches and the GPU's model are kept; the rest can be personal."""

from __future__ import annotations

import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from workbench.formats.traces import tables
from workbench.formats.traces.readers.reader import NotThisFormat, Reader, Reading, by_start, shared_names
from workbench.formats.traces.readers.source import TraceFile

_KERNELS = "cupti_activity_kind_kernel"
_NAMES = ("demangledname", "name", "shortname", "mangledname")
_COLUMNS = {
    "start_ns": "start",
    "end_ns": "end",
    **{axis: axis.replace("_", "") for axis in (*tables.GRID, *tables.BLOCK)},
    "process": "globalpid",
    "device": "deviceid",
    "stream": "streamid",
}
_BATCH = 100_000


def read(source: TraceFile) -> Reading:
    try:
        with _unpacked(source) as path, closing(_connect(path)) as database:
            return _read(source, database)
    except (sqlite3.Error, OSError) as error:
        raise source.error(
            f"is an SQLite file that was cut short or is damaged ({error}). Copy or export it again."
        ) from error


@contextmanager
def _unpacked(source: TraceFile) -> Iterator[Path]:
    if not source.is_packed:
        yield source.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "export.sqlite"
        with path.open("wb") as file:
            file.writelines(source.blocks())
        yield path


def _connect(path: Path) -> sqlite3.Connection:
    # As immutable, SQLite takes no lock and makes no file beside it, but would overlook a write-ahead log.
    immutable = not Path(f"{path}-wal").exists()
    database = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable={immutable:d}", uri=True)
    database.text_factory = lambda data: data.decode(errors="replace")
    return database


def _read(source: TraceFile, database: sqlite3.Connection) -> Reading:
    found = {name for (name,) in database.execute("SELECT lower(name) FROM sqlite_master WHERE type = 'table'")}
    if "stringids" not in found:
        raise NotThisFormat
    # With --cuda-graph-trace=graph, the default, a graph's launch is one row there, and its kernels have none.
    graph_tables = sorted(name for name in found if re.fullmatch(r"cupti_activity_kind_\w*graph_trace", name))
    counts = (database.execute(f"SELECT count(*) FROM {name}") for name in found & {_KERNELS, *graph_tables})
    source.check_launches(sum(count.fetchone()[0] for count in counts))
    kernels = _kernels(source, database) if _KERNELS in found else tables.LAUNCHES.to_frame()
    graphs = [_graphs(source, database, name) for name in graph_tables]
    process = pl.col("process") // 2**24 % 2**24  # a global id packs the machine, the process and the thread
    reading = Reading(
        by_start(pl.concat([kernels, *graphs]).with_columns(process)),
        device=_only_model(database) if "target_info_gpu" in found else None,
        whole_graphs=sum(map(len, graphs)),
    )
    if reading.whole_graphs:
        reading.caveats.append(
            "CUDA graphs were recorded whole, so each is known only by its rank among the launched graphs' ids. "
            "To record the kernels inside, use `nsys profile --cuda-graph-trace=node`."
        )
    if _has_warned(database, "%CUPTI events dropped%"):
        reading.excerpt = True
        reading.caveats.append("Nsight Systems dropped CUDA events, so launches may be missing.")
    elif _has_warned(database, "%Not all CUDA events%"):  # it also says this of many runs that are whole
        reading.caveats.append("Nsight Systems warned that it may not have collected all CUDA events.")
    return reading


def _kernels(source: TraceFile, database: sqlite3.Connection) -> pl.DataFrame:
    present = _columns(database, _KERNELS)
    names = [column for column in _NAMES if column in present]
    if not names or "start" not in present:
        raise source.error("has a table of kernels without names or start times. Export it again.")
    name_id = f"coalesce({', '.join(names)}, NULL)"
    launches = tables.conform(_select(database, _KERNELS, name=name_id), tables.LAUNCHES)
    used = f"id IN (SELECT {name_id} FROM {_KERNELS})"
    strings = dict(database.execute(f"SELECT CAST(id AS TEXT), CAST(value AS TEXT) FROM StringIds WHERE {used}"))
    text = launches["name"].replace_strict(strings, default=None, return_dtype=pl.String)
    return launches.with_columns(shared_names(text))


def _graphs(source: TraceFile, database: sqlite3.Connection, table: str) -> pl.DataFrame:
    """A graph has no name, and its ids are labels within one process, so it is named by their order."""
    present = _columns(database, table)
    if "start" not in present:
        raise source.error("has a table of CUDA graphs without start times. Export it again.")
    ids = {column: column if column in present else "0" for column in ("globalpid", "graphid", "graphexecid")}
    rank = pl.struct("graphid", "graphexecid").rank("dense").over("globalpid")
    launches = _select(database, table, **ids).with_columns(name=pl.format("CUDA graph {}", rank))
    return tables.conform(launches, tables.LAUNCHES)


def _columns(database: sqlite3.Connection, table: str) -> set[str]:
    return {row[1].lower() for row in database.execute(f"PRAGMA table_info({table})")}


def _select(database: sqlite3.Connection, table: str, **more: str) -> pl.DataFrame:
    """The table's columns that describe a launch, and `more` expressions, all as integers."""
    present = _columns(database, table)
    wanted = {ours: f'"{theirs}"' for ours, theirs in _COLUMNS.items() if theirs in present} | more
    cursor = database.execute(
        f"SELECT {', '.join(f'CAST({column} AS INTEGER)' for column in wanted.values())} FROM {table}"
    )
    schema = dict.fromkeys(wanted, pl.Int64)
    batches = (pl.DataFrame(rows, schema, orient="row") for rows in iter(lambda: cursor.fetchmany(_BATCH), []))
    return pl.concat([pl.DataFrame(schema=schema), *batches])


def _has_warned(database: sqlite3.Connection, pattern: str) -> bool:
    if "text" not in _columns(database, "DIAGNOSTIC_EVENT"):
        return False
    return database.execute("SELECT 1 FROM DIAGNOSTIC_EVENT WHERE text LIKE ?", (pattern,)).fetchone() is not None


def _only_model(database: sqlite3.Connection) -> str | None:
    """The table lists every GPU of the machine, and numbers them unlike CUDA."""
    try:
        models = database.execute("SELECT DISTINCT CAST(name AS TEXT) FROM TARGET_INFO_GPU").fetchall()
    except sqlite3.OperationalError:
        return None
    return models[0][0] if len(models) == 1 else None


READER = Reader(
    "nsys", "Nsight Systems SQLite", read, opens=lambda source: source.head.startswith(b"SQLite format 3\0")
)
