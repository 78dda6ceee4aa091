"""Reads one thing that a program produced, a stream or a file, as `compare` would."""

from __future__ import annotations

import codecs
import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.bits import FORMATS
from workbench.core.digest import array_digest, output_digest
from workbench.core.errors import WorkbenchError
from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.core.values.outputs import flatten
from workbench.execution.programs.program_text import TextReader
from workbench.formats.checkpoints import kind_of, read_arrays, read_checkpoint
from workbench.formats.logs.event_files import is_event_log
from workbench.formats.logs.timings import Timing
from workbench.formats.text_file import TextFile

_MOST_RAW_BYTES = 1 << 30
_MOST_STRAY_BYTES = 0.05  # the share that is no UTF-8, as accents in another encoding are
_STAMPS = re.compile(rb"/(?:CreationDate|ModDate) ?\([^)]*\)|/ID ?\[[^]]*\]|tIME.{11}", re.DOTALL)
# These hold times or random ids in a form that cannot be told from results.
_DOUBTFUL_SUFFIXES = (".svg", ".html", ".db", ".sqlite", ".sqlite3", ".prof", ".nsys-rep", ".ncu-rep", ".pt.trace.json")


@dataclass(frozen=True)
class ReadingOptions:
    """Those of `Command`."""

    dtype: str | None = None
    numbers: str | None = None
    ignore: Sequence[re.Pattern[str]] = ()
    mask: Sequence[re.Pattern[str]] = ()

    @property
    def insist_on_text(self) -> bool:
        """A log with a stray NUL is still text to a user who gave an option for text."""
        return bool(self.numbers or self.ignore or self.mask)


class PartReader:
    """For one stream or file, over the runs of one study."""

    def __init__(
        self, label: str, options: ReadingOptions, counted: Collection[Timing], *, is_named: bool, keeps_values: bool
    ) -> None:
        """`dtype` and `numbers` apply only to a named output. Without `keeps_values`, arrays give their digests."""
        self.label, self._is_named, self._keeps_values = label, is_named, keeps_values
        self._options = options if is_named else ReadingOptions(ignore=options.ignore, mask=options.mask)
        self._counted = counted
        self.text: TextReader | None = None
        self.is_bytes = False
        """Whether its values are not known."""
        self._has_read_bytes = False
        self._notes: dict[str, str] = {}
        self._doubt: str | None = None
        self._first_settings: dict[str, str] | None = None
        self._first_hash: str | None = None

    @property
    def notes(self) -> list[str]:
        of_text = self.text.notes if self.text else {}
        if not self._is_named:  # or each file would get a line that counts what the patterns matched
            of_text = {topic: note for topic, note in of_text.items() if topic not in ("ignore", "mask")}
        return [*of_text.values(), *self._notes.values()]

    @property
    def inconclusive(self) -> str | None:
        return self._doubt or (self.text.inconclusive if self.text else None)

    @property
    def has_read_something(self) -> bool:
        return self._has_read_bytes or (self.text is not None and self.text.has_read_something)

    def read(self, path: Path, run: int) -> Any:
        """Its value in one run, or None if it holds no result."""
        options = self._options
        if _is_numpy_file(path) and self._is_named:
            self._has_read_bytes = True
            return read_arrays(path)
        if options.dtype is not None:
            self._has_read_bytes |= bool(path.stat().st_size)
            return _raw_values(path, options.dtype, self.label)
        if not self._is_named and self.label.lower().endswith(_DOUBTFUL_SUFFIXES):
            return self._watch_doubtful(path)
        if path.stat().st_size and kind_of(path) == "arrays":
            return self._read_checkpoint(path)
        if is_event_log(path) or (self._is_named and options.insist_on_text) or _is_text(path):
            self.text = self.text or TextReader(
                self.label, options.numbers, options.ignore, options.mask, counted_timings=self._counted
            )
            return self.text.read(path, run)
        return self._read_bytes(path)

    def _read_checkpoint(self, path: Path) -> Any:
        try:
            checkpoint = read_checkpoint(path, as_digests=not self._keeps_values)
        except WorkbenchError as error:
            self._notes["unread"] = f"{self.label} is compared as bytes. {scrub(str(error))}"
            return self._read_bytes(path)
        if self._first_settings is None:
            self._first_settings = checkpoint.settings
        changed = [name for name, value in checkpoint.settings.items() if self._first_settings.get(name) != value]
        if changed:
            note = f"In {self.label}, these differ too, and are not counted as results: {listed(changed)}."
            self._notes.setdefault("settings", scrub(note))
        self._has_read_bytes |= bool(checkpoint.results)
        return checkpoint.results or None

    def _read_bytes(self, path: Path) -> Any:
        self._has_read_bytes, size = True, path.stat().st_size
        if self.label.lower().endswith((".pdf", ".png")) and size <= _MOST_RAW_BYTES:
            return f"a figure with the hash {hashlib.sha256(_STAMPS.sub(b'', path.read_bytes())).hexdigest()[:16]}"
        if not self._is_named or size > _MOST_RAW_BYTES:
            return f"{counted(size, 'byte')} with the hash {_file_hash(path)}"
        self.is_bytes = True
        self._notes.setdefault(
            "unread",
            f"{self.label} is compared as bytes. For distances in ULPs, give the type of raw values with --dtype or "
            "dtype=.",
        )
        return np.fromfile(path, np.uint8)

    def _watch_doubtful(self, path: Path) -> None:
        found = _file_hash(path)
        self._first_hash = self._first_hash or found
        if found != self._first_hash:
            self._doubt = f"{self.label} differs, and may hold results beside its times and ids"
            self._notes["doubt"] = (
                "If it holds results, name it with --output or output=. If not, name only the other files."
            )


def verbatim_value(path: Path, label: str, options: ReadingOptions) -> Any:
    """A named output as it is, timings included: what a digest covers that was stored with format version 1."""
    if _is_numpy_file(path):
        return read_arrays(path)
    is_text = options.numbers or options.ignore or (options.mask and kind_of(path) != "arrays")
    if options.dtype or (not is_text and _holds_a_nul(path)):
        return _raw_values(path, options.dtype or "uint8", label, is_mapped=True)
    return TextReader(label, options.numbers, options.ignore, options.mask, exact=True).read(path, 0)


def digest_of(value: Any) -> str:
    return output_digest((leaf.layout, array_digest(leaf.bits)) for leaf in flatten(value))


def _is_numpy_file(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".npz" or file.read(np.lib.format.MAGIC_LEN).startswith(np.lib.format.MAGIC_PREFIX)


def _is_text(path: Path) -> bool:
    """In doubt it is not, since every byte of a binary file counts."""
    try:
        head = TextFile(path, 1 << 62, "").head
    except WorkbenchError:  # an archive that cannot be unpacked
        return False
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head.count(0) > len(head) // 4
    return b"\0" not in head and head.decode(errors="replace").count("\ufffd") <= 1 + len(head) * _MOST_STRAY_BYTES


def _holds_a_nul(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b"\0" in block for block in iter(lambda: file.read(1 << 20), b""))


def _raw_values(path: Path, name: str, label: str, *, is_mapped: bool = False) -> np.ndarray:
    dtype, size = FORMATS[name].dtype, path.stat().st_size
    if size % dtype.itemsize:
        raise WorkbenchError(f"{label} has {size:,} bytes, no whole number of {dtype}. Check the dtype.")
    return np.asarray(np.memmap(path, dtype, "r")) if is_mapped and size else np.fromfile(path, dtype)


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
