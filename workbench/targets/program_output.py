"""Reads the files and the text that a program wrote."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Prefix

from workbench.core.bits import FORMATS
from workbench.core.digest import short_hash
from workbench.core.errors import WorkbenchError
from workbench.core.phrases import counted
from workbench.core.privacy import anonymous
from workbench.targets.array_files import read_arrays

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)(?!\w|\.\d)", re.I)
_SHOWN_CHARACTERS = 120


@dataclass
class OutputReader:
    """For the runs of one study. The options are those of `Command`."""

    dtype: str | None
    numbers: str | None
    ignore: Sequence[re.Pattern[str]]

    notes: dict[str, str] = field(default_factory=dict, init=False)
    has_read_something: bool = field(default=False, init=False)
    _first_lines: dict[str, list[str]] = field(default_factory=dict, init=False)
    _runs: int = field(default=0, init=False)

    def read(self, files: dict[str, Path]) -> Any:
        """One run's output, from its files by their labels."""
        values = {label: self._read(path, label) for label, path in files.items()}
        self._runs += 1
        return values if len(values) > 1 else next(iter(values.values()))

    def _read(self, path: Path, label: str) -> Any:
        data = path.read_bytes()
        is_arrays = data.startswith(np.lib.format.MAGIC_PREFIX) or path.suffix == ".npz"
        # A log with a stray NUL is still text to a user who gave an option for text.
        is_binary = b"\0" in data and not (self.numbers or self.ignore)
        if not (self.dtype or is_arrays or is_binary):
            return self._from_text(data.decode(errors="surrogateescape"), label)
        self.has_read_something |= bool(data)
        if is_arrays:
            return read_arrays(path)
        if self.dtype is None:
            self.notes[label] = (
                f"{label} is compared as bytes. For distances in ULPs, give its type with --dtype or dtype=."
            )
        dtype = FORMATS[self.dtype or "uint8"].dtype
        if len(data) % dtype.itemsize:
            raise WorkbenchError(f"{label} has {len(data):,} bytes, no whole number of {dtype}. Check the dtype.")
        return np.frombuffer(data, dtype)

    def _from_text(self, text: str, label: str) -> Any:
        """Ignored lines stay as blanks for the sake of line numbers, but are no part of what is compared."""
        lines = ["" if any(p.search(line) for p in self.ignore) else line for line in text.splitlines(keepends=True)]
        compared, first = "".join(lines), self._first_lines.setdefault(label, lines)
        if self.numbers is not None:
            numbers = _NUMBER.findall(compared)
            self.has_read_something |= bool(numbers)
            with np.errstate(over="ignore"):
                return np.array([float(number) for number in numbers]).astype(self.numbers)
        self.has_read_something |= bool(compared)
        if label not in self.notes and compared != "".join(first):
            self.notes[label] = _first_change(first, lines, label, self._runs)
        digest = short_hash(compared.encode(errors="surrogateescape")).hex()
        return f"{counted(sum(map(bool, lines)), 'line')} with the hash {digest}"


def _first_change(first: list[str], now: list[str], label: str, run: int) -> str:
    numbered = ([(number, line) for number, line in enumerate(lines, 1) if line] for lines in (first, now))
    pairs = itertools.zip_longest(*numbered, fillvalue=(0, ""))
    (number, old), (other_number, new) = next(pair for pair in pairs if pair[0][1] != pair[1][1])
    place = f"Line {number or other_number:,} of {label}"
    old, new = anonymous(old), anonymous(new)
    if old == new:
        return f"{place} differs between runs 0 and {run:,} in a folder or a name, which is not shown."
    start = max(Prefix.similarity(old, new) - _SHOWN_CHARACTERS // 2, 0)
    was, became = (repr(line[start : start + _SHOWN_CHARACTERS]) if line else "absent" for line in (old, new))
    return f"{place} is {was} in run 0 and {became} in run {run:,}."
