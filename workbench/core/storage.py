"""The `.wb` file: a zip of a JSON manifest, Parquet tables and `.npy` arrays. See docs/interface.md."""

from __future__ import annotations

import io
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import replacing

FORMAT = "determinism-workbench"
FORMAT_VERSION = 1
MAX_MANIFEST_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 64 << 30
MAX_TABLE_CELLS = 1 << 30

_MANIFEST = "manifest.json"
_COMPRESS_UP_TO_BYTES = 16 << 20  # deflate saves little on floats and takes seconds on large arrays


def write(path: Path, kind: str, tree: Any) -> None:
    """Store a tree of dicts, lists, JSON scalars, DataFrames and NumPy arrays, if `read` can take it back."""
    problem = f"Nothing was written to {path}"
    parts = list(_tables_and_arrays(tree))
    _require_cells(sum(math.prod(part.shape) for part in parts if isinstance(part, pl.DataFrame)), problem)
    _require_bytes(0, sum(part.nbytes for part in parts if isinstance(part, np.ndarray)), problem)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        manifest = {"format": FORMAT, "version": FORMAT_VERSION, "kind": kind, "result": _pack(tree, archive)}
        archive.writestr(_entry(_MANIFEST), json.dumps(manifest, allow_nan=False))
        _check_sizes(archive, problem)


def read(path: Path) -> tuple[str, Any]:
    """The kind and the tree that `write` stored."""
    try:
        with path.open("rb") as file:
            return _read_archive(file, path)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def damaged(path: Path, cause: object) -> WorkbenchError:
    return WorkbenchError(
        f"{path} is damaged or is not a saved workbench result ({cause}). "
        "Copy the file again, or save the result anew with .save()."
    )


def _read_archive(file: io.BufferedReader, path: Path) -> tuple[str, Any]:
    try:
        with zipfile.ZipFile(file) as archive:
            _check_sizes(archive, problem := f"Cannot open {path}")
            manifest = json.loads(archive.read(_MANIFEST))
            _check_version(manifest, path)
            return str(manifest["kind"]), _unpack(manifest["result"], _Members(archive, problem))
    except WorkbenchError:
        raise
    except MemoryError as error:
        raise WorkbenchError(
            f"There is not enough memory to open {path}. Free some, or open it on a larger machine."
        ) from error
    # zipfile, zlib, json, NumPy and polars each have errors of their own for broken bytes.
    except (Exception, pl.exceptions.PanicException) as error:
        raise damaged(path, str(error)[:200] or type(error).__name__) from error


def _check_sizes(archive: zipfile.ZipFile, problem: str) -> None:
    _require_bytes(archive.getinfo(_MANIFEST).file_size, sum(entry.file_size for entry in archive.filelist), problem)


def _require_bytes(manifest: int, content: int, problem: str) -> None:
    for what, size, limit in (("manifest", manifest, MAX_MANIFEST_BYTES), ("content", content, MAX_UNPACKED_BYTES)):
        if size > limit:
            raise WorkbenchError(
                f"{problem}: its {what} unpacks to {size:,} bytes; the limit is {limit:,}. "
                "Save a study's .excerpt(), or repeat with a smaller keep= or shorter text outputs."
            )


def _require_cells(cells: int, problem: str) -> None:
    if cells > MAX_TABLE_CELLS:
        raise WorkbenchError(
            f"{problem}: its tables have {cells:,} cells; the limit is {MAX_TABLE_CELLS:,}. "
            "Save a result of fewer runs or launches."
        )


def _tables_and_arrays(node: Any) -> Iterator[pl.DataFrame | np.ndarray]:
    if isinstance(node, pl.DataFrame | np.ndarray):
        yield node
    elif isinstance(node, dict | list | tuple):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _tables_and_arrays(item)


def _check_version(manifest: Any, path: Path) -> None:
    if manifest["format"] != FORMAT:
        raise damaged(path, f"its format is {brief(manifest['format'])}")
    version = manifest["version"]
    if type(version) is not int or version < 1:
        raise damaged(path, f"its format version is {brief(version)}")
    if version > FORMAT_VERSION:
        raise WorkbenchError(
            f"{path} has format version {version}, and this release reads up to version {FORMAT_VERSION}. "
            "Upgrade determinism-workbench to open it."
        )


def _entry(name: str, compress: bool = True) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # no timestamp, so equal results give equal files
    entry.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    entry.external_attr = 0o644 << 16
    return entry


def _pack(node: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(node, pl.DataFrame):
        name, buffer = f"tables/{len(archive.filelist)}.parquet", io.BytesIO()
        node.write_parquet(buffer, statistics=False)
        archive.writestr(_entry(name), buffer.getvalue())
        return {"$table": name}
    if isinstance(node, np.ndarray):
        name = f"arrays/{len(archive.filelist)}.npy"
        small = node.nbytes <= _COMPRESS_UP_TO_BYTES
        with archive.open(_entry(name, small), "w", force_zip64=not small) as member:
            np.lib.format.write_array(member, node, allow_pickle=False)
        return {"$array": name}
    if isinstance(node, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in node):
            return {key: _pack(value, archive) for key, value in node.items()}
        return {"$pairs": [[key, _pack(value, archive)] for key, value in node.items()]}
    if isinstance(node, list | tuple):
        return [_pack(item, archive) for item in node]
    if isinstance(node, np.generic):
        return _pack(node.item(), archive)
    if isinstance(node, float) and not math.isfinite(node):
        return {"$float": str(node)}
    return node


class _Members:
    """Gives out each member once, so that a small file cannot unpack to more than its sizes say."""

    def __init__(self, archive: zipfile.ZipFile, problem: str) -> None:
        self._archive, self._problem = archive, problem
        self._unread = set(archive.namelist())
        self._cells = 0

    def table(self, name: str) -> pl.DataFrame:
        with self._open(name) as member:
            table = pl.scan_parquet(io.BytesIO(member.read()))
        self._cells += table.select(pl.len()).collect().item() * len(table.collect_schema())
        _require_cells(self._cells, self._problem)
        return table.collect()

    def array(self, name: str) -> np.ndarray:
        with self._open(name) as member:
            try:
                array = np.lib.format.read_array(member, allow_pickle=False)
            except MemoryError as error:
                if math.prod(getattr(error, "shape", ())) > self._archive.getinfo(name).file_size:
                    raise ValueError(f"{name} is shorter than its header says") from error
                raise
            if member.read(1):  # reaching the end also checks the CRC
                raise ValueError(f"{name} is longer than its header says")
        return array

    def _open(self, name: str) -> IO[bytes]:
        if name not in self._unread:
            raise ValueError(f"{brief(name)} is missing, or is named twice")
        self._unread.remove(name)
        return self._archive.open(name)


def _unpack(node: Any, members: _Members) -> Any:
    match node:
        case {"$table": str(name)}:
            return members.table(name)
        case {"$array": str(name)}:
            return members.array(name)
        case {"$pairs": list(pairs)}:
            return {key: _unpack(value, members) for key, value in pairs}
        case {"$float": str(text)}:
            return float(text)
        case dict():
            return {key: _unpack(value, members) for key, value in node.items()}
        case list():
            return [_unpack(item, members) for item in node]
    return node
