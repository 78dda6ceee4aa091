"""The units in a profiler's file, and its decimal mark, which is decided once for the file."""

from __future__ import annotations

import re
from collections.abc import Sequence

import polars as pl

from workbench.core.errors import brief
from workbench.formats.printed_numbers import written_with
from workbench.formats.traces.readers.source import TraceFile

NUMERIC = r"^[-+]?[0-9.,][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?$"
"""What may be a number under some convention."""

_NANOSECONDS = {"n": 1, "u": 10**3, "µ": 10**3, "μ": 10**3, "m": 10**6, "": 10**9}
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1.234 is about one, or over a thousand


def nanoseconds_per(unit: str) -> int | None:
    """The size of a unit of time in any of its spellings: "us", "usec", "usecond"."""
    found = re.fullmatch(r"([nuµμm]?)s(?:ec(?:ond)?s?)?", unit.strip().lower())
    return _NANOSECONDS[found[1]] if found else None


def base_unit(unit: str) -> tuple[float, str]:
    """A factor, and the unit that it converts to: ns, byte, hz, or a rate per second."""
    above, _, below = unit.partition("/")
    factor, name = _base(above)
    if not below:
        return factor, name
    divisor, per = _base(below)
    if per != "ns":
        return factor / divisor, f"{name}/{per}"
    return factor * 1e9 / divisor, "hz" if name == "cycle" else f"{name}/s"


def _base(unit: str) -> tuple[float, str]:
    if size := nanoseconds_per(unit):
        return size, "ns"
    if found := re.fullmatch(r"([kmgt]?)(byte|b|hz)", unit.strip().lower()):
        return _MULTIPLES[found[1]], "hz" if found[2] == "hz" else "byte"
    return 1, unit.strip()


def decimal_mark(source: TraceFile, whole: Sequence[pl.Series], real: Sequence[pl.Series], usual: str) -> str:
    """Whether the file writes 1.5 or 1,5, given its cells that hold `whole` numbers and `real` ones.

    Where no cell tells, `usual` is the mark that the tool itself puts before three digits in US notation.
    """
    if source.decimal:
        return source.decimal
    counts, cells = _marked(whole), _marked([*whole, *real])
    point, comma = (cells.str.contains(written_with(mark)) for mark in ".,")
    grouped = counts.filter(counts.str.contains(_AMBIGUOUS) & ~counts.str.ends_with("000"))
    for_point = cells.filter(point & ~comma).append(grouped.filter(grouped.str.contains(",", literal=True)))
    for_comma = cells.filter(comma & ~point).append(grouped.filter(grouped.str.contains(".", literal=True)))
    remedy = "Say which is the decimal mark, with read_trace(path, decimal='.') or decimal=','."
    if len(for_point) and len(for_comma):
        raise source.error(f"mixes two notations: {brief(for_point[0])} and {brief(for_comma[0])}. {remedy}")
    if len(for_point) or len(for_comma):
        return "." if len(for_point) else ","
    doubtful = cells.filter(cells.str.contains(_AMBIGUOUS) & ~cells.str.contains(usual, literal=True))
    if len(doubtful):
        raise source.error(f"is ambiguous: {brief(doubtful[0])} may have decimals or thousands. {remedy}")
    return "."


def _marked(columns: Sequence[pl.Series]) -> pl.Series:
    marked = (cells.filter(cells.str.contains("[.,]")) for cells in columns)
    return pl.concat([pl.Series(dtype=pl.String), *marked])
