"""Gives each line its layout. That depends on its shape, and on the table, JSON or section that it stands in."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from workbench.formats.logs import columns, json_records, lines, progress, shapes, tables
from workbench.formats.logs.columns import Role
from workbench.formats.logs.layout import Label, Layout, Part, Value
from workbench.formats.logs.shapes import MARK, NUMBER
from workbench.formats.logs.tables import TableHeader

PROFILES, CHATTER = "tables of timings", "remarks on speed"

_MOST_REMEMBERED = 20_000
_HEADER_LINES = 3  # units and a rule may follow a header
# Libraries print these in one run and not in the next, as the clock has it.
_CHATTER = re.compile(
    r"load imb(?:\.|alance)|timed with pme grid|^GROMACS reminds you|^wandb: [^\w\s].*(?:uploaded|Waiting)"
    r"|mtime may not be reliable|is slow compared to the batch time|slow_operation_alarm\.cc"
    r"|Filling up shuffle buffer|Shuffle buffer filled|Waiting in store based barrier|is building the font cache"
    r"|The client socket (?:has failed to connect|cannot be initialized to connect)"
)
_NOTE_ON_SPEED = re.compile(rf"\s*NOTE: {NUMBER} ?% (?:of the [\w ]*time|performance) was (?:lost|spent)")
_SECTION = re.compile(r"""(\s*)['"]?([^\s'":][^'":]{0,80}?)['"]?(?::\s*[\[{(]?|/)\s*""")
_RULE = re.compile(r"[-=+|:\s─-╿]+")
_TWO_NUMBERS = re.compile(rf"{NUMBER}\S{{0,2}}\s+{NUMBER}")
_THREE_NUMBERS = re.compile(rf"(?: {NUMBER}){{3}}$")
_NUMBER = re.compile(NUMBER)
_NO_COMMA_IN_A_NUMBER = re.compile(rf"{NUMBER}(?:,{NUMBER})+")


class _Profile(NamedTuple):
    bars: int
    """How many "|" its header has."""
    has_rows: bool = False


class _Context(NamedTuple):
    header: TableHeader | None = None
    possible_headers: tuple[tuple[str, str], ...] = ()
    """The latest lines without values, each with its shape."""
    nesting: json_records.Nesting = ()
    section: tuple[int, str] | None = None
    """The indent and the name of a line such as "timings:"."""
    profile: _Profile | None = None
    is_in_a_note: bool = False
    """On speed. Its further lines are indented."""


class _State:
    __slots__ = ("context", "steps")

    def __init__(self, context: _Context) -> None:
        self.context = context
        self.steps: dict[str, tuple[Layout, _State]] = {}
        """By the next line's shape."""


class Scan:
    """Over the blocks of one text."""

    def __init__(self, step: str | None) -> None:
        self._step = step
        self._states: dict[_Context, _State] = {}
        self._contexts: dict[int, _Context] = {}
        """Where each rank's lines have got to."""
        self._remembered = 0

    def layouts(self, rank: int, shapes_of_lines: Sequence[str], texts: pl.Series) -> list[Layout]:
        """For the next lines of one rank."""
        if self._remembered > _MOST_REMEMBERED:
            for state in self._states.values():
                state.steps.clear()
            self._states, self._remembered = {}, 0
        state, found = self._state(self._contexts.get(rank, _Context())), list[Layout]()
        for shape in shapes_of_lines:
            if (step := state.steps.get(shape)) is None:
                layout, context = self._read(state.context, shape, texts[len(found)])
                step = state.steps[shape] = layout, self._state(context)
                self._remembered += 1 + len(shape) // 100
            layout, state = step
            found.append(layout)
        self._contexts[rank] = state.context
        return found

    def _state(self, context: _Context) -> _State:
        if context not in self._states:
            self._states[context] = _State(context)
        return self._states[context]

    def _read(self, context: _Context, plain_shape: str, line: str) -> tuple[Layout, _Context]:
        shape = shapes.numbered(plain_shape)
        if not shape.strip(' \t,;|"'):  # a spreadsheet saves an empty row as its separators
            profile = None if context.profile and context.profile.has_rows else context.profile
            return _BLANK, context._replace(profile=profile, is_in_a_note=False)
        if _NOTE_ON_SPEED.match(shape) or (context.is_in_a_note and shape.startswith("    ")):
            return Layout(left_out=CHATTER), _Context(is_in_a_note=True)
        if shape.startswith(progress.UNFINISHED):
            return _unfinished_bar(shape[1:]), context
        if context.profile and (profile := _in_profile(context.profile, shape)):
            return Layout(left_out=PROFILES), context._replace(profile=profile)
        if _CHATTER.search(shape) and not columns.names_a_result(shape):
            return Layout(left_out=CHATTER), context
        if (context.nesting or "{" in shape or shape == "[") and (found := _json(shape, context.nesting)):
            return found[0], _Context(nesting=found[1])
        has_numbers = MARK.search(shape) is not None
        if not has_numbers and ("%" in shape or "all" in shape or "/" in shape) and columns.heads_a_profile(shape):
            return Layout(left_out=PROFILES), _Context(profile=_Profile(shape.count("|")))
        if has_numbers and (row := self._table_row(context, shape)):
            return row[0], _Context(row[1])
        section = _within(context.section, shape) if context.section else None
        layout = _free(shape, section[1] if section else "")
        if section and len(layout.values) > 2 and self._has_a_step(layout.values):
            section, layout = None, _free(shape, "")
        if not section and (opening := _SECTION.fullmatch(shape)) and not has_numbers:
            section = (len(opening[1]), opening[2]) if columns.role_of(opening[2]) is not Role.RESULT else None
        headers = context.possible_headers
        if has_numbers and (self._has_a_step(layout.values) or not tables.headers_in(line, shape, self._step)):
            headers = ()
        elif not _RULE.fullmatch(shape):
            headers = (*headers, (line, shape))[-_HEADER_LINES:]
        goes_on = context.header and (context.header.counters or _RULE.fullmatch(shape))
        return layout, _Context(context.header if goes_on else None, headers, section=section)

    def _table_row(self, context: _Context, shape: str) -> tuple[Layout, TableHeader] | None:
        """A new header comes before the table in progress, unless only that one names a step and has separators."""
        latest_first = reversed(context.possible_headers)
        possible = [header for line in latest_first for header in tables.headers_in(*line, self._step)]
        trials = [(header, True) for header in possible if header.counters]
        others = [(header, True) for header in possible if not header.counters]
        if (current := context.header) is None:
            trials += others
        elif current.counters and current.separator:
            trials += [(current, False), *others]
        else:
            trials += [*others, (current, False)]
        for header, is_first in trials:
            if (layout := _row(header, shape, is_first)) is None:
                continue
            if not header.counters and self._has_a_step(_free(shape, "").values):
                return None
            return layout, header
        return None

    def _has_a_step(self, values: Sequence[Value]) -> bool:
        return any(columns.counter_rank(value.name, self._step) is not None for value in values)


_BLANK = Layout()


@functools.lru_cache(maxsize=1024)
def _free(shape: str, section: str) -> Layout:
    if _NO_COMMA_IN_A_NUMBER.fullmatch(shape):  # CSV without a header
        names = (f"{columns.UNNAMED} #{place}" if place > 1 else columns.UNNAMED for place in range(1, len(shape)))
        cells = zip(shape.split(","), names, strict=False)
        return Layout([part for cell, name in cells for part in (Value(cell, name, Role.RESULT), Label(","))][:-1])
    parts = lines.parts_of(shape, section)
    if "/" in shape and lines.is_throttled_progress(shape, parts):
        return Layout(left_out=progress.BARS)
    return Layout(parts, braces=shape.count("{") - shape.count("}"))


@functools.lru_cache(maxsize=1024)
def _json(shape: str, nesting: json_records.Nesting) -> tuple[Layout, json_records.Nesting] | None:
    if (found := json_records.parts_of(shape, nesting)) is None:
        return None
    parts, after = found
    braces = sum(level[0] == "{" for level in after) - sum(level[0] == "{" for level in nesting)
    return Layout(parts, braces=braces), after


@functools.lru_cache(maxsize=1024)
def _row(header: TableHeader, shape: str, is_first: bool) -> Layout | None:
    parts = header.row(shape, is_first=is_first)
    return None if parts is None else Layout(parts, header=header)


def _unfinished_bar(shape: str) -> Layout:
    values = (value for value in _free(shape, "").values if value.role is Role.RESULT)
    parts: list[Part] = [Value(value.text, f"{value.name} (in a progress bar)", Role.DOUBTFUL) for value in values]
    return Layout(parts, left_out=progress.BARS)


def _in_profile(profile: _Profile, shape: str) -> _Profile | None:
    if _RULE.fullmatch(shape):
        return profile
    if not _NUMBER.search(shape):
        goes_on = shape.lstrip().startswith("Breakdown of") if profile.has_rows else "%" in shape
        return profile if goes_on else None
    if profile.bars:
        is_a_row = shape.count("|") == profile.bars
    else:
        numbers = _THREE_NUMBERS if columns.names_a_result(shape) else _TWO_NUMBERS
        is_a_row = bool(numbers.search(shape)) and "=" not in shape
    return profile._replace(has_rows=True) if is_a_row else None


def _within(section: tuple[int, str], shape: str) -> tuple[int, str] | None:
    """The section, if the line belongs to it. A line that is indented by one space only is padded, not nested."""
    rest = shape.lstrip()
    depth = len(shape) - len(rest) - section[0]
    return section if depth > 1 or (depth >= 0 and rest.startswith("- ")) or shape.startswith("\t") else None


def grouped(layouts: Sequence[Layout]) -> tuple[list[Layout], np.ndarray]:
    """The distinct layouts, and the place among them of each line's."""
    places = {layout: place for place, layout in enumerate(dict.fromkeys(layouts))}
    return list(places), np.fromiter(map(places.__getitem__, layouts), np.int64, len(layouts))
