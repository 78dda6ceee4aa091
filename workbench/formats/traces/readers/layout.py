"""The columns of a CSV format, and how to find them in a header."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from workbench.formats.traces.readers.reader import TEXT

SEPARATORS = ",;\t|"

# "Start (ns)", or "Start:ts_ns" where a report script of Nsight Systems was run by itself.
_UNIT = re.compile(r"[(\[]([^()\[\]]{1,20})[)\]]$|:(?:ts|dur)_([a-z]{1,2})$", re.IGNORECASE)


@dataclass(frozen=True)
class CsvLayout:
    """Headings are matched without regard to case, spaces, punctuation or a unit in brackets."""

    columns: Mapping[str, str]
    """Our name for a column, and its headings in the tool's versions, as in "begin ns|start timestamp"."""
    signature: tuple[str, ...]
    """The columns that together tell this format from the others. In "a|b", either will do."""
    anchors: tuple[str, ...]
    """Columns that hold a number in a record, and so tell it from program output."""
    keep_others: bool = False
    """Whether a file's further columns are wanted, as metrics."""
    name_suffix: str | None = None
    """The pattern of something that the tool appends to kernel names."""
    last_needed: str | None = None
    """The column after which a whole row may stop. Otherwise it has every cell."""

    @property
    def required(self) -> list[str]:
        return ["name", *(column for column in self.signature if column in self.columns)]

    def is_header(self) -> pl.Expr:
        edge, unit = r'[\s"#]*', r"(?: *[(\[][^,;]*[)\]])?"
        return pl.all_horizontal(
            TEXT.str.contains(rf"(?i)(?:^|[{SEPARATORS}]){edge}(?:{headings}){unit}{edge}(?:$|[{SEPARATORS}])")
            for headings in self._signature_patterns()
        )

    def headers_among(self, lines: pl.DataFrame) -> pl.DataFrame:
        for headings in self._signature_patterns():  # a search for the bare words is ten times as fast
            lines = lines.filter(TEXT.str.contains(f"(?i){headings}"))
        return lines.filter(self.is_header())

    def _signature_patterns(self) -> list[str]:
        choices = ("|".join(self.columns[column] for column in choice.split("|")) for choice in self.signature)
        return [headings.replace(" ", "[ _-]*") for headings in choices]


@dataclass(frozen=True)
class Header:
    separator: str
    headings: list[str]
    places: dict[str, int]
    """Where the layout's columns are, by our names for them."""

    @classmethod
    def parse(cls, text: str, layout: CsvLayout) -> Header:
        separator = max(SEPARATORS, key=text.count)
        headings = split(text, separator)
        while headings and not headings[-1]:
            headings.pop()
        keys = [spelling_key(heading) for heading in headings]
        places = {}
        for column, spellings in layout.columns.items():
            if found := [keys.index(key) for key in map(spelling_key, spellings.split("|")) if key in keys]:
                places[column] = found[0]
        return cls(separator, headings, places)

    def unit(self, column: str) -> str | None:
        """What the heading has in brackets."""
        found = _UNIT.search(self.headings[self.places[column]]) if column in self.places else None
        return found[1] or found[2] if found else None

    def others(self) -> dict[int, str]:
        taken = set(self.places.values())
        return {place: text for place, text in enumerate(self.headings) if text and place not in taken}


def split(text: str, separator: str) -> list[str]:
    """The cells of one line."""
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]


def spelling_key(heading: str) -> str:
    """What all spellings of a heading have in common."""
    return re.sub(r"[^a-z0-9]", "", _UNIT.sub("", heading).lower())
