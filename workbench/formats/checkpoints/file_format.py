"""What the reader of a format is, and what it returns."""

from __future__ import annotations

import importlib
import os
import zipfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError

MAX_TENSOR_BYTES = 16 << 30
MAX_TENSORS = 100_000
SAVED_TWICE = "it has more data than one save writes, as when an open file is saved to twice"

_ZIP_END, _ZIP_END_BYTES = b"PK\5\6", 22  # the record that closes an archive, before its comment


@dataclass(frozen=True)
class Unread:
    """Stands for a tensor in a nested output, until it is needed."""

    read: Callable[[], Any]
    nbytes: int | None = None


def read_now(value: Any) -> Any:
    return value.read() if isinstance(value, Unread) else value


class NamedParts(list[tuple[str, Any]]):
    """A value that is already taken apart: the step to each part, such as "['x']", and the part."""


class Unnamed(list[Any]):
    """Values whose names are kept in another file."""


@dataclass
class Opening:
    path: Path
    in_parts: bool
    """Whether the values are read one by one and then dropped."""
    is_alone: bool = False
    """Whether other files stay unread. The values that they hold are then only described."""
    stack: ExitStack = field(default_factory=ExitStack)
    metadata: Mapping[str, str] = field(default_factory=dict)
    """The reader sets this to the remarks in the file's header."""
    refers_to: list[Path] = field(default_factory=list)

    def beside(self, name: str | Path) -> Path:
        """Another file that holds some of this one's values."""
        path = self.path.absolute().parent / name
        if path not in self.refers_to:
            if not (self.is_alone or path.is_file()):
                raise ValueError(f"it takes values from {path.name}, which is missing")
            self.refers_to.append(path)
        return path

    def library(self, name: str) -> ModuleType:
        try:
            return importlib.import_module(name)
        except ImportError as error:
            raise WorkbenchError(f"Reading {self.path} needs {name} ({error}). Run: pip install {name}") from error

    def check(self, *, tensors: int = 0, tensor_bytes: int = 0) -> None:
        if tensors > MAX_TENSORS:
            raise WorkbenchError(f"{self.path} holds more than {MAX_TENSORS:,} tensors, which is the limit. Split it.")
        if tensor_bytes > MAX_TENSOR_BYTES:
            raise WorkbenchError(
                f"{self.path} holds a tensor of {tensor_bytes:,} bytes, and the limit is {MAX_TENSOR_BYTES:,}. "
                "Compare slices of it."
            )

    def require_one_archive(self, archive: zipfile.ZipFile) -> None:
        """The libraries read one archive, and pass over whatever else the file holds."""
        with self.path.open("rb") as file:
            file.seek(-_ZIP_END_BYTES - len(archive.comment), os.SEEK_END)
            if file.read(len(_ZIP_END)) != _ZIP_END or min(member.header_offset for member in archive.infolist()):
                raise ValueError(SAVED_TWICE)


class FileFormat(NamedTuple):
    title: str
    suffixes: tuple[str, ...]
    """They count where the content shows no format, so that a damaged file is called what it is."""
    starts: Callable[[bytes], bool]
    open: Callable[[Opening], Any]
    """Gives a nested output, which may hold `Unread` values."""
    remedy: str = "Copy or save the file again."
