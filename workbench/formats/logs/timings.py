"""Keeps the values that were set aside as timings or dates, since a simulation computes such values too."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from typing import NamedTuple, TypeVar

import numpy as np

from workbench.formats.logs import columns, doubts, shapes
from workbench.formats.logs.columns import Role
from workbench.formats.logs.layout import Layout, Part, Value

Key = TypeVar("Key")

_MOST_TIMINGS = 500
_DATE = f"{shapes.CLOCK}|{shapes.DATE}"
_EPOCHS = (1900, 1969, 1970)
"""A duration that is printed as a date lies in one of these years."""


class Timing(NamedTuple):
    """One place in one shape of line, so that a simulated time is told from a real one of the same name."""

    name: str
    shape: str
    marks: str


class Timings(dict[Timing, list[str]]):
    """The first values of each."""

    def add(self, layout: Layout, tokens: shapes.Tokens, rows: np.ndarray) -> None:
        for value in layout.values if layout.left_out is None else ():
            if _is_a_timing(value) and ((timing := _timing(layout, value)) in self or len(self) < _MOST_TIMINGS):
                kept = self.setdefault(timing, [])
                kept += tokens.fill(value.text, rows[: doubts.FIRST_VALUES - len(kept)])


def differing(one: Mapping[Key, list[str]], other: Mapping[Key, list[str]]) -> list[Key]:
    """Give the timings that both runs have, with other values."""
    return [timing for timing, values in one.items() if other.get(timing, values) != values]


def counting(layout: Layout, timings: Collection[Timing]) -> Layout:
    """Give the layout in which those are results."""

    def counted(part: Part) -> Part:
        if isinstance(part, Value) and _timing(layout, part) in timings:
            return part._replace(role=Role.RESULT)
        return part

    return replace(layout, parts=list(map(counted, layout.parts))) if timings else layout


def changed_date_of_another_year(one: Timings, other: Timings) -> tuple[str, str] | None:
    """Give the first that no clock gives today, even as the estimate of a job's end."""
    this_year = date.today().year
    for timing in filter(is_a_date, differing(one, other)):
        for old, new, year in zip(one[timing], other[timing], shapes.years_of(one[timing]), strict=False):
            if old != new and year is not None and abs(year - this_year) > 1 and year not in _EPOCHS:
                return old, new
    return None


def is_a_date(timing: Timing) -> bool:
    """Or a time of day."""
    return re.search(_DATE, timing.marks) is not None


def may_be_simulated(timing: Timing) -> bool:
    """Unlike the stamp that starts a line of a log, or the time of a computer's own work."""
    if timing.name == columns.CLOCK:
        return not (timing.shape.lstrip("[( ").startswith(timing.marks) or columns.names_computing(timing.shape))
    return not columns.names_computing(timing.name)


def _is_a_timing(value: Value) -> bool:
    if value.role is Role.RESULT or re.search(shapes.ID, value.text) or value.name in (columns.ID, columns.PATH):
        return False
    return columns.may_be_a_timing(value.name) or re.search(_DATE, value.text) is not None


def _timing(layout: Layout, value: Value) -> Timing:
    return Timing(shapes.MARK.sub("N", value.name), layout.shape, value.text)
