"""Cuts lines into shapes and tokens. A shape is a line with a mark in place of each number, clock, date and id.

A log has many lines and few shapes. So polars cuts the lines, and Python works out what each shape means only once.
"""

from __future__ import annotations

import functools
import itertools
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench.formats import printed_numbers

_START = _END = r"(?-u:\b)"
_TIME_OF_DAY = r"[0-9]{1,3}:[0-5][0-9]:[0-6][0-9](?:\.[0-9]+)?(?: ?[AaPp][Mm]" + _END + ")?"
_MONTH = r"(?i-u:(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]{0,6})"
_WEEKDAY = r"(?:(?i-u:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}),? )?"
_YEAR = r"(?:19|20)\d\d"
_DAY = (
    rf"(?:{_YEAR}[-/.][01]\d[-/.][0-3]\d|[0-3]?\d[-/.][0-3]?\d[-/.]{_YEAR}"
    rf"|{_WEEKDAY}(?:{_MONTH} +[0-3]?\d,? |[0-3]?\d[ -]?{_MONTH}[ -]?){_YEAR})"
)
_CLOCK = (
    rf"{_START}(?:(?:{_DAY}|\d\d?[-/.]\d\d?[-/.]\d\d)(?:[Tt_-]|,? +| at +){_TIME_OF_DAY}"
    rf"(?:[Zz]|[-+]\d\d:?\d\d| (?:UTC|GMT))?"
    r"|(?:0[1-9]|1[0-2])[-/][0-3]\d \d\d:\d\d:\d\d(?:\.\d+)?"
    rf"|{_DAY}(?: at +\d\d?:[ \d]\d:[ \d]\d|[ T]\d\d:\d\d){_END}"
    rf"|(?:\d+ (?:day|hour|minute)s?(?:, and |, | and | ))+[\d.]+ (?:minute|second)s?{_END}"
    rf"|[IWEF](?:\d{{4}}){{1,2}} {_TIME_OF_DAY}(?::\d+\.\d+)?(?: +\d+{_END})?"  # glog, with the thread's number
    rf"|{_WEEKDAY}{_MONTH} +\d\d? {_TIME_OF_DAY}(?:(?: [A-Z]{{3,4}})? {_YEAR}{_END})?"
    rf"|(?:\d+ days?, )?{_TIME_OF_DAY}|\d+h ?\d+m(?:in)?(?: ?[\d.]+s)?{_END}|\d+m(?:in)? ?[\d.]+s{_END})"
    r"|(?:^:::ML\S+ (?:[a-z_]+ )?|\] \[)1[5-9]\d{8}\.\d{3,9}"  # seconds since 1970, after MLPerf's tag or a level
)
_IN_A_NAME = r"""[^/\s'",;:)\]}]"""
_ID = "|".join(
    (
        rf"{_START}(?:at|ptr|pointer|addr|address|comm|handle)[ :=]+0x[0-9a-fA-F]{{6,16}}|0x7f[0-9a-f]{{10}}{_END}",
        rf"(?:/{_IN_A_NAME}+)*/workbench-[a-z0-9_]{{8}}/run/tmp(?:/{_IN_A_NAME}+)?",  # a run's own TMPDIR
        rf"(?-u:\B)(?:/var/tmp|/tmp|/dev/shm)/{_IN_A_NAME}+",
        rf"/(?:tmp[a-z0-9_]{{8}}|tmp\.[A-Za-z0-9]{{10}}|version_\d+|pytest-\d+|slurm-\d+|pymp-[a-z0-9_]{{8}}){_END}",
        r"/(?:torchelastic_[a-z0-9_]{8}/[a-z0-9_-]+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?:_[a-z0-9_]{8})?)",
        rf"[_/]?{_YEAR}[-_.]\d\d[-_.]\d\d[/_T-]\d\d[-_.]\d\d(?:[-_.]\d\d(?:[-_.]\d{{3,6}})?)?",
        rf"(?:{_YEAR}[01]\d[0-3]\d[-_T]|[_/]{_YEAR}[01]\d[0-3]\d)[0-2]\d[0-5]\d[0-5]\d(?:-[a-z0-9]{{8}}{_END})?",
        rf"[_/]{_YEAR}[01]\d[0-3]\d[-_][0-2]\d[0-5]\d{_END}",
        rf"[A-Z][a-z]{{2}}\d\d_\d\d-\d\d-\d\d{_IN_A_NAME}*|\.tfevents\.{_IN_A_NAME}+|run-[a-z0-9]{{8}}\.wandb",
        rf"[_/]{_YEAR}-[01]\d-[0-3]\d(?:[_T]{_TIME_OF_DAY}|/)|(?:_|run-)1[5-9]\d{{8}}(?:\.\d+)?{_END}",
        rf"{_START}(?:localhost|\d{{1,3}}(?:\.\d{{1,3}}){{3}}|tcp://[A-Za-z0-9.-]+)\]?:\d{{4,5}}{_END}",
    )
)
_HOST = platform.node().partition(".")[0]
if re.fullmatch(r"(?=.*[a-zA-Z])(?=.*[\d-])[\w-]{5,}", _HOST, re.ASCII):  # a plainer name may be a word
    _ID += rf"|{_START}{_HOST}{_END}"

# In the order in which they are cut out, each with its mark, and the first of the characters that number its marks.
_KINDS = (
    (_ID.replace(r"\d", "[0-9]"), "\x04", 0xC8000),
    (_CLOCK.replace(r"[\d.]", "[0-9.]").replace(r"\d", "[0-9]"), "\x03", 0x90000),
    (f"{_START}{_DAY}{_END}".replace(r"\d", "[0-9]"), "\x02", 0xB0000),
    (printed_numbers.CANDIDATE, "\x01", 0x40000),
)
ID, CLOCK, DATE = "[\U000c8000-\U000dffff]", "[\U00090000-\U000affff]", "[\U000b0000-\U000c7fff]"
NUMBER, ANY = "[\U00040000-\U0008ffff]", "[\U00040000-\U000dffff]"
"""Patterns for the marks in a `numbered` shape. Unicode has no characters in these planes."""
MARK = re.compile(ANY)
_RESERVED = f"[\x01-\x05{ANY[1:]}"
_PLAIN_MARK = re.compile("[\x01-\x04]")


@dataclass
class Tokens:
    """Of some lines."""

    texts: pl.Series
    starts: np.ndarray
    """By kind and line, the place in `texts` of the first."""

    @functools.cached_property
    def _objects(self) -> np.ndarray:
        return np.array(self.texts.to_list(), object)

    def fill(self, template: str, rows: np.ndarray) -> list[str]:
        """A part of a numbered shape, as each of these lines has it."""
        if not (marks := MARK.findall(template)):
            return [template] * len(rows)
        form = MARK.sub("%s", template.replace("%", "%%"))
        values = (self._objects[self.starts[kind, rows] + index].tolist() for kind, index in map(place_of, marks))
        return [form % row for row in zip(*values, strict=True)]


def cut(lines: pl.Series) -> tuple[list[str], Tokens]:
    """The shape of each line, and their tokens."""
    parts, starts, total = [], np.zeros((len(_KINDS), len(lines)), np.int64), 0
    for kind, (pattern, mark, _) in enumerate(_KINDS):
        found = lines.str.extract_all(pattern)
        counts = found.list.len().to_numpy().astype(np.int64)
        if counts.any():
            starts[kind] = total + counts.cumsum() - counts
            parts.append(found.filter(counts > 0).explode())
            total += len(parts[-1])
            lines = lines.str.replace_all(pattern, mark)
    # Padding changes with the width of a number.
    lines = lines.str.replace_all("  +\x01", " \x01")
    return lines.to_list(), Tokens(pl.concat(parts) if parts else pl.Series([], dtype=pl.String), starts)


def escaped(text: str) -> str:
    """Without the characters that serve as marks."""
    if not pl.Series([text]).str.contains(_RESERVED).item():
        return text
    return re.sub(_RESERVED, lambda found: ascii(found[0])[1:-1], text)


def without_ids(name: str) -> str:
    """For the name of a file or folder."""
    return str(pl.Series([name]).str.replace_all(_KINDS[0][0], "").item())


def years_of(texts: Sequence[str]) -> list[int | None]:
    """Of the first date in each. The digits of a number such as 0.1987 are no year."""
    days = pl.Series(texts, dtype=pl.String).str.extract(f"{_START}{_DAY}", 0)
    return days.str.extract(_YEAR, 0).cast(pl.Int32, strict=False).to_list()


def numbered(shape: str) -> str:
    """With a character of its own for each mark, so that any part of the shape says which tokens it holds."""
    counters = {mark: itertools.count(first) for _, mark, first in _KINDS}
    return _PLAIN_MARK.sub(lambda found: chr(next(counters[found[0]])), shape)


@functools.lru_cache(maxsize=4096)
def place_of(mark: str) -> tuple[int, int]:
    """Its kind, and how many of that kind precede it in its line."""
    index, kind = min((ord(mark) - first, kind) for kind, (_, _, first) in enumerate(_KINDS) if first <= ord(mark))
    return kind, index
