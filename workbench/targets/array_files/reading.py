"""Tells a file's format, and reads it whole or tensor by tensor."""

from __future__ import annotations

import dataclasses
import logging
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.core.leaf import Leaf
from workbench.frameworks import framework_of, is_array
from workbench.frameworks.framework import Parts
from workbench.targets.array_files import hdf5, numpy, parquet, safetensors, torch
from workbench.targets.array_files.file_format import FileFormat, NamedParts, Opening, Unread
from workbench.values.nested import children, walk
from workbench.values.objects import extra_attributes
from workbench.values.outputs import MAX_DEPTH, flatten

_LOG = logging.getLogger(__name__)
_FORMATS = (numpy.FORMAT, safetensors.FORMAT, torch.FORMAT, hdf5.FORMAT, parquet.FORMAT)
_HEAD_BYTES = 4096
_MAPPED_BYTES = 64 << 20


def kind_of(path: Path) -> Literal["arrays", "result", "other"]:
    if _format_of(path) is not None:
        return "arrays"
    return "result" if path.suffix == ".wb" or "manifest.json" in _members(path) else "other"


def read_arrays(path: Path) -> Any:
    """All that the file holds, as a nested output."""
    file_format, opening = _format_of(path) or numpy.FORMAT, Opening(path, in_parts=False)
    with _explained(path, file_format), opening.stack:
        return _read(file_format.open(opening))


class Tensors:
    """The parts of a nested output by their paths, to be flattened one at a time."""

    metadata: Mapping[str, str] = MappingProxyType({})

    def __init__(self, output: Any) -> None:
        self._parts = _parts_of(output)

    @property
    def paths(self) -> list[str]:
        return list(self._parts)

    def leaves(self, path: str) -> list[Leaf]:
        parts = {path: (value := _read(self._parts[path]))}
        if isinstance(value, np.ndarray) and value.dtype.kind in "mM":  # its leaf has the counts, without their unit
            parts[f"{path}.dtype"] = value.dtype.name
        return [dataclasses.replace(leaf, path=at + leaf.path) for at, part in parts.items() for leaf in flatten(part)]

    def close(self) -> None:
        self._parts = {}


class TensorsInFile(Tensors):
    def __init__(self, path: Path) -> None:
        self._format, self._opening = _format_of(path) or numpy.FORMAT, Opening(path, in_parts=True)
        _LOG.debug("Reading %s as %s", path.name, self._format.title)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def leaves(self, path: str) -> list[Leaf]:
        if self._format.is_mapped and self._bytes_read > _MAPPED_BYTES:  # closing gives the memory back
            self.close()
            self._open()
        with _explained(self._opening.path, self._format):
            try:
                leaves = super().leaves(path)
            except WorkbenchError as error:
                raise WorkbenchError(f"Cannot compare output{path} of {self._opening.path}. {error}") from error
        self._bytes_read += sum(leaf.nbytes for leaf in leaves)
        return leaves

    def close(self) -> None:
        super().close()
        self._opening.stack.close()

    def _open(self) -> None:
        with _explained(self._opening.path, self._format):
            output = self._format.open(self._opening)
            if isinstance(output, dict) and not output:
                raise ValueError("it holds nothing")
            self._parts, self._bytes_read = _parts_of(output), 0
        self._opening.check(tensors=len(self._parts))
        self.metadata = self._opening.metadata


def _parts_of(output: Any) -> dict[str, Any]:
    """Dicts, frames, and lists of arrays or dicts are taken apart. `flatten` may make any other list one leaf."""
    found: dict[str, Any] = {}

    def visit(at: tuple[str, int], value: Any) -> list[tuple[tuple[str, int], Any]]:
        path, depth = at
        parts: Parts | None = value if isinstance(value, NamedParts) else None
        if isinstance(value, pl.DataFrame):
            parts = framework_of(value).parts(value)
        elif isinstance(value, dict) or (type(value) in (list, tuple) and any(map(_is_large, value))):
            parts = (items := children(value) or []) and items + extra_attributes(value, items)
        if parts and depth < MAX_DEPTH:
            return [((path + step, depth + 1), part) for step, part in parts]
        if path in found:
            raise WorkbenchError(f"Two keys print alike at output{path}. Use strings or numbers as keys.")
        found[path] = value
        return []

    walk(("", 0), output, visit)
    return found


def _is_large(item: Any) -> bool:
    return isinstance(item, dict) or (is_array(item) and item.ndim > 0)


def _format_of(path: Path) -> FileFormat | None:
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # what is read from a pipe is gone
            raise WorkbenchError(f"{path} is not a regular file. Name the file itself.")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    members = _members(path) if head.startswith(b"PK") else []
    if any(name.endswith("/data.pkl") for name in members):
        return torch.FORMAT
    if members and all(name.endswith(".npy") for name in members):
        return numpy.FORMAT
    by_suffix = (each for each in _FORMATS if path.suffix.lower() in each.suffixes)
    return next((each for each in _FORMATS if each.starts(head)), None) or next(by_suffix, None)


def _members(path: Path) -> list[str]:
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # a damaged archive is left to its suffix
        return archive.namelist()
    return []


def _read(value: Any) -> Any:
    if isinstance(value, Unread):
        return value.read()
    return {key: _read(item) for key, item in value.items()} if type(value) is dict else value


@contextmanager
def _explained(path: Path, file_format: FileFormat) -> Iterator[None]:
    try:
        yield
    except WorkbenchError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # each library has its own errors for broken bytes
        # NumPy and PyTorch go on to advise unpickling.
        cause = str(error).partition(". ")[0].partition("\n")[0][:200] or type(error).__name__
        raise WorkbenchError(f"Cannot read {path} as {file_format.title}: {cause}. {file_format.remedy}") from error
