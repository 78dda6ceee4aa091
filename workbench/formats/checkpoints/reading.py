"""Tells a file's format, and reads it whole or tensor by tensor."""

from __future__ import annotations

import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.core.leaf import Leaf
from workbench.formats.checkpoints import distributed, hdf5, numpy, parquet, pickles, safetensors, sharded, torch
from workbench.formats.checkpoints.entries import Entry, entries_of
from workbench.formats.checkpoints.file_format import FileFormat, Opening, Unread
from workbench.formats.checkpoints.roles import Role

_LOG = logging.getLogger(__name__)
_FORMATS = (
    numpy.FORMAT,
    safetensors.FORMAT,
    torch.FORMAT,
    hdf5.FORMAT,
    parquet.FORMAT,
    pickles.FORMAT,
    sharded.FORMAT,
    distributed.FORMAT,
)
_HEAD_BYTES = 4096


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
    """The entries of a nested output by their paths, to be flattened one at a time."""

    def __init__(self, output: Any, *, in_settings: bool = False) -> None:
        self.entries = entries_of(output, in_settings=in_settings)

    def leaves(self, entry: Entry) -> list[Leaf]:
        return entry.leaves()

    def close(self) -> None:
        self.entries = {}


class TensorsInFile(Tensors):
    def __init__(self, path: Path, *, is_alone: bool = False) -> None:
        self._format = _format_of(path) or numpy.FORMAT
        self._opening = Opening(path, in_parts=True, is_alone=is_alone)
        self.refers_to = self._opening.refers_to
        _LOG.debug("Reading %s as %s", path.name, self._format.title)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def leaves(self, entry: Entry) -> list[Leaf]:
        with _explained(self._opening.path, self._format):
            try:
                return entry.leaves()
            except WorkbenchError as error:
                raise WorkbenchError(f"Cannot compare output{entry.path} of {self._opening.path}. {error}") from error

    def close(self) -> None:
        super().close()
        self._opening.stack.close()

    def _open(self) -> None:
        with _explained(self._opening.path, self._format):
            output = self._format.open(self._opening)
            if isinstance(output, dict) and not output and self._format not in (torch.FORMAT, pickles.FORMAT):
                raise ValueError("it holds nothing")
            self.entries = entries_of(output)
        self._opening.check(tensors=len(self.entries))
        for name, remark in self._opening.metadata.items():
            path = f".metadata[{name!r}]"
            self.entries[path] = Entry(path, f"metadata.{name}", remark, Role.SETTING)


def _format_of(path: Path) -> FileFormat | None:
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # what is read from a pipe is gone
            raise WorkbenchError(f"{path} is not a regular file. Name the file itself.")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if path.suffix in distributed.FORMAT.suffixes:  # each of its items is a `torch.save`
        return distributed.FORMAT
    members = _members(path) if head.startswith(b"PK") else []
    if any(name.endswith("/data.pkl") for name in members):
        return torch.FORMAT
    if members and all(name.endswith(".npy") for name in members):
        return numpy.FORMAT
    by_suffix = (each for each in _FORMATS if path.name.lower().endswith(each.suffixes))
    return next((each for each in _FORMATS if each.starts(head)), None) or next(by_suffix, None)


def _members(path: Path) -> list[str]:
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # a damaged archive is left to its suffix
        return archive.namelist()
    return []


def _read(value: Any, above: tuple[int, ...] = ()) -> Any:
    if isinstance(value, Unread):
        return value.read()
    if type(value) is dict and id(value) not in above:  # a pickled one may hold itself
        for key, item in value.items():
            value[key] = _read(item, (*above, id(value)))
    return value


@contextmanager
def _explained(path: Path, file_format: FileFormat) -> Iterator[None]:
    try:
        yield
    except WorkbenchError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # each library has its own errors for broken bytes
        cause = str(error).partition(". ")[0].partition("\n")[0][:200] or type(error).__name__
        raise WorkbenchError(f"Cannot read {path} as {file_format.title}: {cause}. {file_format.remedy}") from error
