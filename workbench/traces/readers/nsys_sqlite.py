"""Nsight Systems: the SQLite export. Only kernels and the GPU's model are read; the rest can be personal."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from workbench.traces import tables
from workbench.traces.readers.reader import NotThisFormat, Reader, Reading, by_start, shared_names
from workbench.traces.readers.source import TraceFile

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
    if _KERNELS not in found:
        return Reading(tables.LAUNCHES.to_frame())
    present = {row[1].lower() for row in database.execute(f"PRAGMA table_info({_KERNELS})")}
    names = [column for column in _NAMES if column in present]
    if not names or "start" not in present:
        raise source.error("has a table of kernels without names or start times. Export it again.")
    source.check_launches(database.execute(f"SELECT count(*) FROM {_KERNELS}").fetchone()[0])

    wanted = {ours: f'"{theirs}"' for ours, theirs in _COLUMNS.items() if theirs in present}
    wanted["name"] = name_id = f"coalesce({', '.join(names)}, NULL)"
    cursor = database.execute(
        f"SELECT {', '.join(f'CAST({column} AS INTEGER)' for column in wanted.values())} FROM {_KERNELS}"
    )
    schema = dict.fromkeys(wanted, pl.Int64)
    batches = (pl.DataFrame(rows, schema, orient="row") for rows in iter(lambda: cursor.fetchmany(_BATCH), []))
    launches = tables.conform(pl.concat([pl.DataFrame(schema=schema), *batches]), tables.LAUNCHES)
    used = f"id IN (SELECT {name_id} FROM {_KERNELS})"
    strings = dict(database.execute(f"SELECT CAST(id AS TEXT), CAST(value AS TEXT) FROM StringIds WHERE {used}"))
    text = launches["name"].replace_strict(strings, default=None, return_dtype=pl.String)
    process = pl.col("process") // 2**24 % 2**24  # a global id packs the machine, the process and the thread
    launches = launches.with_columns(shared_names(text), process)
    return Reading(by_start(launches), device=_only_model(database) if "target_info_gpu" in found else None)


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
