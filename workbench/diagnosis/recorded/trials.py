"""Keeps what the search in recorded runs has tried, for the table of evidence."""

from __future__ import annotations

from typing import NamedTuple


class Trial(NamedTuple):
    experiment: str
    runs: int
    result: str
    differs: bool | None = None
    """Whether its runs differed, from each other or from an earlier one. None if that was not the question."""
