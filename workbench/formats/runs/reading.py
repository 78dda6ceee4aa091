"""Opens a recording, which may be of a job that still runs or was killed. Rows are read a block at a time."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError, error_text
from workbench.formats.runs.layout import COLUMNS, ENTRIES, FORMAT, MANIFESTS, ROWS, VERSION, Kind, Level, Site, Window

KINDS = pl.Enum([kind.value for kind in Kind])
SCHEMA = pl.Schema(
    dict.fromkeys(COLUMNS, pl.Int64)
    | {"digest": pl.UInt64, "norm": pl.Float64, "value": pl.Float64, "sketch": pl.String}  # type: ignore[operator]
)
OF_OPERATIONS = (Kind.READ, Kind.ARGUMENTS, Kind.DRAWN_FROM, Kind.WRITTEN, Kind.ALLOCATED)

_BLOCK_BYTES = 8 << 20
_LEAST_ROW_BYTES = 50
_MOST_SITES = 1 << 24
_NO_SITE = Site(Kind.ALLOCATED, "")


@dataclass
class RecordedProcess:
    sites: dict[int, Site]
    read_blocks: Callable[[], Iterator[pl.DataFrame]]
    rows: int
    """An estimate, if it has not ended."""
    rank: int = -1
    worker: int = -1
    order: tuple[Any, ...] = ()
    """Sorts the processes of one rank alike in every run."""
    steps: int | None = None
    """How many it made. None if it has not ended, or was killed."""
    step_seconds: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    """The exception or the exit code that it ended with."""
    failure: str | None = None
    """Why its recording ended early."""
    unread: list[str] = field(default_factory=list)

    @functools.cached_property
    def kinds(self) -> set[Kind]:
        return {site.kind for site in self.sites.values()}

    @property
    def has_results(self) -> bool:
        """Whether it has more than operations: the values of a model, or those that the user added."""
        return bool(self.kinds - {*OF_OPERATIONS, Kind.GENERATOR})

    def blocks(self) -> Iterator[pl.DataFrame]:
        """Give its rows, each with its `kind`, a `key` that is the same in another run, and a hash of its `layout`."""
        for block in self.read_blocks():
            yield block.hstack(self._site_table.select("kind", "key", "layout")[block["site"]])

    def described(self, rows: pl.DataFrame, *columns: str, by: str = "site") -> pl.DataFrame:
        """Give these fields of the rows' sites."""
        return self._site_table.select(pl.col(*columns).gather(rows[by]))

    @functools.cached_property
    def _site_table(self) -> pl.DataFrame:
        """With a row for each number, since a forked process has only some of its parent's."""
        sites = [self.sites.get(number, _NO_SITE) for number in range(max(self.sites, default=0) + 1)]
        texts = ("kind", "name", "phase", "dtype", "module", "operation", "kernel", "inner_shape")
        table = pl.DataFrame(
            {name: [getattr(site, name) for site in sites] for name in texts}, dict.fromkeys(texts, str)
        )
        flags = {
            name: [getattr(site, name) for site in sites] for name in ("is_total", "is_replicated", "is_outermost")
        }
        table = table.with_columns(line=pl.Series([site.line for site in sites], dtype=pl.Int64))
        # A model's class may have been renamed, or wrapped in another.
        own_name = pl.when("is_outermost").then(pl.col("name").str.strip_prefix(pl.col("module"))).otherwise("name")
        module = pl.when("is_outermost").then(None).otherwise("module")
        key = pl.concat_str("kind", own_name, "phase", module, "kernel", separator="|", ignore_nulls=True).hash()
        layout = pl.concat_str("dtype", "inner_shape", separator="|").hash()
        return table.hstack(pl.DataFrame(flags)).with_columns(pl.col("kind").cast(KINDS), key=key, layout=layout)


@dataclass
class RecordedRun:
    folder: Path
    level: Level
    window: Window
    command: list[str] | None
    date: str
    processes: list[RecordedProcess]


def is_recording(path: Path) -> bool:
    """A user's own `recording.json` does not make one."""
    for manifest in path.glob(MANIFESTS) if path.is_dir() else ():
        if manifest.is_file():
            with manifest.open("rb") as file:
                if FORMAT.encode() in file.read(200):
                    return True
    return False


def read_run(folder: Path) -> RecordedRun:
    if not folder.is_dir():
        problem = "is a file, not a folder" if folder.exists() else "does not exist"
        raise WorkbenchError(f"{folder} {problem}. Name a folder that `record` has written.")
    try:
        if not (manifests := sorted(folder.glob(MANIFESTS))):
            raise WorkbenchError(
                f"{folder} is no recording: it has no recording.json. Make one with `workbench record`."
            )
        manifest = json.loads(manifests[0].read_bytes())
        if manifest["format"] != FORMAT:
            raise ValueError(f"{manifests[0].name} is of another kind")
        if manifest["version"] > VERSION:
            raise WorkbenchError(
                f"{folder} is a recording of version {manifest['version']}, and this release reads up to {VERSION}. "
                "Upgrade determinism-workbench to open it."
            )
        stems = {path.stem for suffix in (ROWS, ENTRIES) for path in folder.glob(f"{'[0-9a-f]' * 12}{suffix}")}
        processes = sorted((_read_process(folder, stem) for stem in stems), key=lambda each: (each.rank, each.order))
        level, window = Level(manifest["level"]), Window.of(manifest["steps"])
        return RecordedRun(folder, level, window, manifest["command"], str(manifest["date"]), processes)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise _damaged(folder, error_text(error)) from error


def _read_process(folder: Path, stem: str) -> RecordedProcess:
    """A site is written before its rows, and the end after all of them. So this looks in the opposite order."""
    path, rows = folder / f"{stem}{ENTRIES}", folder / f"{stem}{ROWS}"
    end = next((entry for entry in _entries(path) if entry["entry"] == "end"), {})
    size = rows.stat().st_size if end or rows.exists() else 0
    sites: dict[int, Site] = {}
    process = RecordedProcess(sites, lambda: _blocks(rows, size, end.get("rows"), sites), size // _LEAST_ROW_BYTES)
    if end:
        process.steps, process.rows = int(end["steps"]), int(end["rows"])
        process.step_seconds = end.get("step_seconds") and float(end["step_seconds"])
        process.error = end.get("error") and str(end["error"])
    for entry in _entries(path):
        match entry["entry"]:
            case "site" if 0 <= entry["site"] < _MOST_SITES:
                fields: dict[str, Any] = {name: entry[name] for name in Site._fields if name in entry}
                fields |= {"kind": Kind(entry["kind"]), "name": entry.get("name", "")}
                sites[entry["site"]] = Site(**fields)
            case "process":  # by its end, it may have left its group
                process.rank = int(entry["rank"]) if entry["rank"] >= 0 else process.rank
                process.worker, process.order = int(entry["worker"]), (tuple(entry["order"]), float(entry["started"]))
            case "settings":
                process.settings = dict(entry["settings"]) | process.settings
            case "failure":
                process.failure = str(entry["reason"])
            case "unread":
                process.unread.append(str(entry["what"]))
    return process


def _entries(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        yield from (json.loads(line) for line in file if line.endswith(b"\n") and line.strip())


def _blocks(path: Path, size: int, expected: int | None, sites: dict[int, Site]) -> Iterator[pl.DataFrame]:
    if not size and not expected:
        return
    count, known = 0, pl.Series(list(sites), dtype=pl.Int64).implode()
    try:
        with path.open("rb") as file:
            header = file.readline()
            if header.endswith(b"\n") and header.strip().decode().split(",") != list(COLUMNS):
                raise ValueError("its columns are not those of a recording")
            while (left := size - file.tell()) > 0:
                text = file.read(min(_BLOCK_BYTES, left))
                text += file.readline(size - file.tell())
                if not (text := text[: text.rfind(b"\n") + 1]).strip():  # the last line may have been cut off
                    break
                block = pl.read_csv(text, has_header=False, schema=SCHEMA, quote_char=None)
                block = block.filter(pl.col("step").is_not_null() | pl.col("site").is_not_null())
                is_whole = pl.col("site").is_in(known) & (pl.col("step") >= 0) & pl.col("digest").is_not_null()
                is_whole &= pl.col("source_site").is_null() | pl.col("source_site").is_in(known)
                if not block.select(is_whole.fill_null(False).all()).item():
                    raise ValueError("a row is incomplete, or names no known site")
                count += block.height
                yield block
        if expected is not None and count != expected:
            raise ValueError(f"it has {count:,} of the {expected:,} rows that were written")
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise _damaged(path.parent, f"{path.name}: {str(error).splitlines()[0]}") from error


def _damaged(folder: Path, reason: str) -> WorkbenchError:
    return WorkbenchError(f"The recording {folder} is damaged ({reason[:200]}). Copy it again, or record the run anew.")
