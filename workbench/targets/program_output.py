"""Reads the files and the text that a program wrote."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.bits import FORMATS
from workbench.core.errors import WorkbenchError
from workbench.logs.printed import PrintedLogs
from workbench.targets.array_files import kind_of, read_arrays
from workbench.targets.program_text import TextReader


@dataclass
class OutputReader:
    """For the runs of one study. The options are those of `Command`."""

    dtype: str | None
    numbers: str | None
    ignore: Sequence[re.Pattern[str]]
    mask: Sequence[re.Pattern[str]]

    logs: PrintedLogs | None = field(default=None, init=False)
    """If set, it gets what was compared of each run's first text."""
    as_bytes: set[str] = field(default_factory=set, init=False)
    """The paths, within the output, of the files whose values are not known."""
    _notes: dict[str, str] = field(default_factory=dict, init=False)
    _has_read_bytes: bool = field(default=False, init=False)
    _texts: dict[str, TextReader] = field(default_factory=dict, init=False)
    _runs: int = field(default=0, init=False)

    @property
    def notes(self) -> list[str]:
        of_texts = (note for text in self._texts.values() for note in text.notes.values())
        return list(dict.fromkeys([*of_texts, *self._notes.values()]))

    @property
    def inconclusive(self) -> str | None:
        return next((text.inconclusive for text in self._texts.values() if text.inconclusive), None)

    @property
    def has_read_something(self) -> bool:
        return self._has_read_bytes or any(text.has_read_something for text in self._texts.values())

    @property
    def latest_text(self) -> str:
        """The last run's text that was compared as such, and of which the output holds only a hash."""
        return "\n".join(text.latest for text in self._texts.values())

    def note_unread(self, label: str, remedy: str) -> None:
        self._notes[label] = f"The program also wrote to {label}, which is not compared. {remedy}"

    def read(self, files: dict[str, Path]) -> Any:
        """One run's output, from its files by their labels."""
        values = {label: self._read(path, label, f"[{label!r}]" * (len(files) > 1)) for label, path in files.items()}
        if self.logs is not None and self._texts:
            self.logs.add(next(iter(self._texts.values())).as_log, self._runs)
        self._runs += 1
        return values if len(values) > 1 else next(iter(values.values()))

    def _read(self, path: Path, label: str, step: str) -> Any:
        data = path.read_bytes()
        is_arrays = data.startswith(np.lib.format.MAGIC_PREFIX) or path.suffix == ".npz"
        # A log with a stray NUL is still text to a user who gave an option for text.
        is_binary = b"\0" in data and not (self.numbers or self.ignore or (self.mask and kind_of(path) != "arrays"))
        if not (self.dtype or is_arrays or is_binary):
            text = self._texts.setdefault(label, TextReader(label, self.numbers, self.ignore, self.mask))
            return text.read(path, self._runs)
        self._has_read_bytes |= bool(data)
        if is_arrays:
            return read_arrays(path)
        if self.dtype is None:
            self.as_bytes.add(step)
            self._notes[label] = (
                f"{label} is compared as bytes. For distances in ULPs, give the type of raw values with --dtype or "
                "dtype=, or keep two checkpoints for workbench compare."
            )
        dtype = FORMATS[self.dtype or "uint8"].dtype
        if len(data) % dtype.itemsize:
            raise WorkbenchError(f"{label} has {len(data):,} bytes, no whole number of {dtype}. Check the dtype.")
        return np.frombuffer(data, dtype)
