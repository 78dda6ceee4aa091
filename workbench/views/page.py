"""What a view has to say about a result, as plain data. `report.py` turns it into HTML.

Every string is text, never markup. In verdicts, notes, captions and `Text`, `backticks` mark code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import polars as pl

from workbench.core.provenance import Provenance
from workbench.core.result import Result

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Tone = Literal["same", "differs", "caution", "neutral"]
"""Colours the verdict: no change seen, a change seen, fragile or undecided, or no judgement at all."""


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str
    caption: str = ""


@dataclass(frozen=True)
class Table:
    """Floats are printed so that they round-trip; pass strings where rounding is wanted."""

    frame: pl.DataFrame
    caption: str = ""
    max_rows: int = 50
    """Further rows are left out, and the table says how many."""
    monospace: Sequence[str] = ()
    """Columns that hold code, digests or bit patterns."""
    contrast: Sequence[tuple[str, str]] = ()
    """Pairs of columns whose cells are marked from the first character in which they differ."""
    searchable: bool = False
    """Whether a report puts a search box above it. The search covers the first `max_rows`."""


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn only when the whole report is wanted."""

    draw: Callable[[], Figure]
    caption: str = ""


StaticBlock = Text | Bullets | Code | Table
Block = StaticBlock | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Page:
    """Everything but `sections` makes the card that a notebook shows. A report adds the sections."""

    title: str
    verdict: str
    tone: Tone
    provenance: Provenance
    explains: bool = False
    """Whether it names a cause or a place. In a report of several results, such pages come first."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """A few key figures, by label."""
    notes: Sequence[str] = ()
    """Caveats that must be read with the verdict."""
    highlights: Sequence[StaticBlock] = ()
    """Evidence short enough for the card."""
    sections: Sequence[Section] | Callable[[], Iterable[Section]] = ()
    """Give a function where they are costly to make: the card does not call it."""

    def all_sections(self) -> list[Section]:
        return list(self.sections() if callable(self.sections) else self.sections)


def page_of(result: Result) -> Page:
    page: Page = result._view("page")
    return page
