"""Finds tables among a log's lines: CSV and its like, and columns of numbers under a header."""

from __future__ import annotations

import csv
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench.formats.logs import columns, fields
from workbench.formats.logs.columns import Role
from workbench.formats.logs.layout import Label, Part
from workbench.formats.logs.shapes import CLOCK, DATE, NUMBER

_SEPARATORS = ";\t|,"
_NUMBER = re.compile(rf"{NUMBER}(?:[,.]?{NUMBER})*(?:%|[a-zA-Z]{{1,3}})?|{CLOCK}(?:,{NUMBER})?|{DATE}")
_YAML_LIST = re.compile(r"\s*(?:keywords:|-) \[(.*)\]\s*")  # LAMMPS's thermo_style yaml
_HEADING = re.compile(r"\S+(?: ?[(\[][^)\]]{1,20}[)\]])?")
_PRINTED_NUMBER = re.compile(r"[-+]?\.?\d[\d.,]*(?:[eE][-+]?\d+)?")
_NAMED_NUMBER = re.compile(rf"[^\W\d] ?[:=] ?{NUMBER}|[^\W\d] {NUMBER}$")
_HOLDS_VALUES = {"value", "values", "val", "result", "dataloader", "column"}


class TableHeader(NamedTuple):
    shape: str
    separator: str | None
    """None for spaces."""
    names: tuple[str, ...]
    counters: tuple[int, ...]
    """The places of the columns that may be the step."""

    def row(self, shape: str, *, is_first: bool = False) -> list[Part] | None:
        """The first row must fit exactly. Later, a row is known by its step, so that a damaged one is compared."""
        cells = cells_of(shape, self.separator)
        while self.separator and len(cells) > len(self.names) and not cells[-1]:
            cells.pop()
        if (names := self._names_for(cells, is_first=is_first)) is None:
            return None
        label = next((cell for cell in cells if cell), "")
        parts: list[Part] = []
        for name, cell in zip(names, cells, strict=True):
            role = Role.LIKELY_CLOCK if name == "CPU" and self.counters else None  # as LAMMPS has it
            if cell is not label and not _NUMBER.fullmatch(label) and _holds_values(name):  # "| fps | 1200 |"
                name = f"{label} {name}" if name.startswith("DataLoader") else label
                role = columns.role_of(label)
            elif self.separator is None and cell is not label and columns.role_of(label) is Role.ASIDE:
                role = max(columns.role_of(name), Role.DOUBTFUL)
            parts += [*fields.parts_of(name, cell, role), Label(self.separator or " ")]
        return parts[:-1]

    def _names_for(self, cells: list[str], *, is_first: bool) -> Sequence[str] | None:
        width = len(self.names)
        if self.counters:
            if not any(place < len(cells) and _NUMBER.fullmatch(cells[place]) for place in self.counters):
                return None
            if len(cells) == width and self.separator:
                return self.names
        numbers = sum(map(bool, map(_NUMBER.fullmatch, cells)))
        if not numbers or (self.separator is None and not _are_numbers(cells, numbers)):
            return None
        if not self.counters and self.separator is None and cells[0][-1] == ":" and 3 < numbers <= width:
            return [columns.TEXT, *self.names[:numbers]] if numbers == len(cells) - 1 else None  # "DAV:  1  0.38 ..."
        word = next((place for place, cell in enumerate(cells) if not _NUMBER.fullmatch(cell)), 0)
        if self.separator is None and 0 < word < width < len(cells) and " " in self.names[word]:
            return [
                *self.names[:word],
                *[self.names[word]] * (len(cells) - width),
                *self.names[word:],
            ]  # "OT DIIS 0.15"
        if len(cells) == width:
            return None if any(map(_NAMED_NUMBER.search, cells)) and is_first else self.names
        if not self.counters or (is_first and not (self.separator and numbers > 1)):
            return None
        if self.separator and len(cells) < width:
            return self.names[: len(cells)]
        if not self.separator and abs(len(cells) - width) > 1:
            return None
        # Under the header's names, a shifted result could pass for a timing.
        return [self.names[place] if place in self.counters else _unnamed(place) for place in range(len(cells))]


def _are_numbers(cells: list[str], numbers: int) -> bool:
    """Unlike the cells of "step 3 loss 0.5", which name each other."""
    words = len(cells) - numbers
    return words < numbers or (words == 1 and not columns.names_a_result(cells[0]) and cells[0][-1] not in ":=")


def _holds_values(name: str) -> bool:
    return name.casefold().partition(" ")[0] in _HOLDS_VALUES


@functools.lru_cache(maxsize=256)
def headers_in(line: str, shape: str, step: str | None) -> list[TableHeader]:
    """The ways in which the line can be read as a header."""
    if re.search(CLOCK, shape):
        return []
    fixed, line = _fixed_width(line), line.lstrip("# ")
    separator = max(_SEPARATORS, key=line.count)
    readings: list[tuple[str | None, list[str]]] = [(None, _HEADING.findall(line))]
    if "  " in line.strip():
        readings.insert(0, (None, re.split(r"\s{2,}", line.strip())))
    if fixed:
        readings.insert(0, (None, fixed))
    if separator in line:
        may_be_spaced = separator == "\t" or (separator == "|" and " | " not in line)  # "iter cost |gradient|"
        readings = [(separator, cells_of(line, separator)), *(readings if may_be_spaced else [])]
    headers = []
    for mark, names in readings:
        while names and not names[-1]:
            names.pop()
        if any(map(str.isalpha, "".join(names))) and not any(map(_is_value, names)):
            names = [name or _unnamed(place) for place, name in enumerate(names)]
            counters = [place for place, name in enumerate(names) if columns.counter_rank(name, step) is not None]
            headers.append(TableHeader(shape, mark, tuple(names), tuple(counters)))
    return headers


def _fixed_width(line: str) -> list[str]:
    """The names in cells of one width, set to the right. A long name leaves only one space before it."""
    for width in range(10, 21):
        cells = [line[start : start + width] for start in range(0, len(line), width)]
        if len(cells) > 1 and all(re.fullmatch(rf"(?=.{{{width}}}$) +\S+(?: \S+)*", cell) for cell in cells):
            return [cell.strip() for cell in cells]
    return []


def _is_value(cell: str) -> bool:
    return _PRINTED_NUMBER.fullmatch(cell) is not None or re.search(r"[^\W\d] ?[:=] ?-?\d", cell) is not None


def cells_of(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.split()
    if "[" in line and (found := _YAML_LIST.fullmatch(line)):
        line = found[1].replace("'", '"')
    quoted = '"' in line and len(line) < csv.field_size_limit()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if quoted else line.split(separator)
    return [cell.strip() for cell in cells]


def _unnamed(place: int) -> str:
    return f"column {place + 1}"
