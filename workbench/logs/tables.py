"""Finds tables among a log's lines: CSV and its like, and columns of numbers under a header."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.core import printed_numbers
from workbench.logs import lines
from workbench.logs.lines import Fields

_SEPARATORS = ";\t|,"
_NUMBER = re.compile(rf"[-+]?\d[\d.,]*(?:e[-+]?\d+)?|(?x:{printed_numbers.NUMBER.pattern})", re.IGNORECASE)
_YAML_LIST = re.compile(r"\s*(?:keywords:|-) \[(.*)\]\s*")  # LAMMPS's thermo_style yaml
_HEADING = re.compile(r"\S+(?: ?[(\[][^)\]]{1,20}[)\]])?")


class TableHeader(NamedTuple):
    separator: str | None
    """None for spaces."""
    names: list[str]
    counters: list[tuple[int, int]]

    def row(self, line: str, *, is_first: bool = False) -> Fields | None:
        """The first row must fit exactly. Later, a row is known by its step, so that a damaged one is compared."""
        cells, width = _cells(line, self.separator), len(self.names)
        while self.separator and len(cells) > width and not cells[-1]:
            cells.pop()
        if self.counters:
            if not any(place < len(cells) and _NUMBER.fullmatch(cells[place]) for _, place in self.counters):
                return None
            if len(cells) == width and (self.separator or not is_first):
                return Fields(self.names, cells, self.counters)
        numbers = sum(map(bool, map(_NUMBER.fullmatch, cells)))
        if not numbers or (self.separator is None and 2 * numbers < len(cells)):
            return None
        if len(cells) == width:
            return Fields(self.names, cells, self.counters)
        if not self.counters or (is_first and not (self.separator and numbers > 1)):
            return None
        counters = [(rank, place) for rank, place in self.counters if place < len(cells)]
        if self.separator and len(cells) < width:
            return Fields(self.names[: len(cells)], cells, counters)
        if not self.separator and all("e" in cells[place].lower() for _, place in counters):
            return None  # 1.2e+03 is a result in another table
        # Under the header's names, a shifted result could pass for a timing.
        places = {place for _, place in counters}
        names = [self.names[place] if place in places else _unnamed(place) for place in range(len(cells))]
        return Fields(names, cells, counters)


def headers_in(line: str, step: str | None) -> Iterator[TableHeader]:
    """The ways in which the line can be read as a header."""
    line = line.lstrip("# ")
    separator = max(_SEPARATORS, key=line.count)
    readings: list[tuple[str | None, list[str]]] = [(None, _HEADING.findall(line))]
    if "  " in line.strip():
        readings.append((None, re.split(r"\s{2,}", line.strip())))
    if separator in line:
        may_be_spaced = separator == "\t" or (separator == "|" and " | " not in line)  # "iter cost |gradient|"
        readings = [(separator, _cells(line, separator)), *readings * may_be_spaced]
    for mark, names in readings:
        while names and not names[-1]:
            names.pop()
        if any(map(str.isalpha, "".join(names))) and not any(map(_is_value, names)):
            names = [name or _unnamed(place) for place, name in enumerate(names)]
            yield TableHeader(mark, names, lines.counters_among(names, step))


def _is_value(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None and not cell.isalpha()


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.split()
    if "[" in line and (found := _YAML_LIST.fullmatch(line)):
        line = found[1].replace("'", '"')
    quoted = '"' in line and len(line) < csv.field_size_limit()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if quoted else line.split(separator)
    return [cell.strip() for cell in cells]


def _unnamed(place: int) -> str:
    return f"column {place + 1}"
