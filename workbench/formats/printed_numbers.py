"""Reads numbers as C, C++, Fortran and Python print them, and as spreadsheets save them."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

NUMBER = re.compile(
    r"""(?<![\w.])[-+−]?(?:
        (?: 0x[0-9a-f]+(?:\.[0-9a-f]*)?p[-+]?\d+
          | 1\.\#(?:inf|ind|[qs]nan)\d*                     # Microsoft's C runtime
          | \d?\.\d{3,}[-+][1-3]\d\d(?![\w.])               # Fortran drops the letter for a three-digit exponent
          | (?:\d+\.\d*|\.\d+)(?:[edq][-+]?\d+)?
          | (?!0x)\d+(?:e[-+]?\d+|[dq][-+]\d+)?
        )(?=[^\W\d_]*+(?!\w|\.\d))                          # a unit may follow, but not the rest of a hash or version
      | (?:nanq?|inf(?:inity)?|∞)(?!\w|\.\d)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
CANDIDATE = (
    r"[-+−]?(?i-u:\b(?:0x[0-9a-f]+(?:\.[0-9a-f]*)?(?:p[-+]?\d+)?|1\.#(?:inf|ind|[qs]nan)\d*"
    r"|\d\.\d{3,}[-+][1-3]\d\d\b|[0-9a-f]{8,}(?:\.\d*)?(?:e[-+]\d+)?|\d+(?:\.\d*)?(?:[edq][-+]?\d+)?"
    r"|(?:nanq?|inf(?:inity)?)\b)|\B\.\d+(?:[edq][-+]?\d+)?)"
)
"""For polars, which cannot look around a match: each `NUMBER`, but also hashes and the pieces of a version."""
# Hexadecimal, a decimal that is joined to a word, or a sign that could be a dash. A name such as "run7" is none.
_LIKE_A_NUMBER = re.compile(r"[-+−]?(?<!\w)(?:\d|\w*\d\.\d|[0-9a-f]{8,}\b)[\w.]*", re.IGNORECASE)
_FORTRAN_EXPONENT = re.compile(r"[dq]|(?<=\d)(?=[-+])")
_DECIMAL_COMMA = re.compile(r"(?<![\w.,])\d+,\d+(?![\d.,])")
_GROUPING = {".": r"[,'’\s]", ",": r"[.'’\s]"}  # by the decimal mark
_LARGEST = 9e18
_EXACT_DIGITS = 7  # float32 holds every integer of this many digits


def as_output(numbers: list[str], dtype: str) -> Any:
    """An array; with the long integers beside it if it rounds one, as no digit of a count or a checksum is noise."""
    with np.errstate(over="ignore"):
        values = np.array([value_of(number) for number in numbers]).astype(dtype)
    long = {
        index: int(Decimal(number.replace("−", "-")))  # `int` alone refuses thousands of digits
        for index, number in enumerate(numbers)
        if len(number) > _EXACT_DIGITS and number.lstrip("-+−").isdecimal()
    }
    if all(integer == values[index].item() for index, integer in long.items()):
        return values
    return {"numbers": values, "integers": list(long.values())}


def unread_numbers(text: str) -> list[str]:
    """What looks like a number but is not read as one, between a "0" for each that is."""
    return _LIKE_A_NUMBER.findall(NUMBER.sub("0", text))


def decimal_comma(text: str) -> str | None:
    """An example such as "1,25", which could as well be two cells of a table."""
    found = _DECIMAL_COMMA.search(text) if "," in text else None
    return found[0] if found else None


def value_of(number: str) -> float:
    try:
        return float(number)
    except ValueError:
        text = number.lower().replace("−", "-")
    sign = -1 if text.startswith("-") else 1
    if "x" in text:
        try:
            return float.fromhex(text)
        except OverflowError:
            return sign * math.inf
    if "inf" in text or "∞" in text:
        return sign * math.inf
    if "nan" in text or "ind" in text:
        return math.copysign(math.nan, sign)
    return float(_FORTRAN_EXPONENT.sub("e", text, count=1))


def written_with(mark: str) -> str:
    """Give the pattern of a whole cell that is a number with this decimal mark, and perhaps with grouped digits."""
    group = _GROUPING[mark]
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+)"
    return rf"^[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


def plain(cells: pl.Series, mark: str) -> pl.Series:
    """Write the cells as programs write numbers; null where one is no number with this decimal mark."""
    if not cells.str.contains("[^0-9]").any():
        return cells
    cell = pl.first()
    ungrouped = cell.str.replace_all(_GROUPING[mark], "").str.replace(",", ".")
    return cells.to_frame().select(pl.when(cell.str.contains(written_with(mark))).then(ungrouped)).to_series()


def in_plain_notation(cells: pl.Series) -> tuple[pl.Series, str | None]:
    """Take the decimal mark that most cells need, and leave what is no number as it is.

    Also give a cell such as "1,234", if nothing tells what its comma is.
    """
    with_comma = cells.filter(cells.str.contains(",", literal=True))
    fits_point, fits_comma = (with_comma.str.contains(written_with(mark)) for mark in ".,")
    commas = (fits_comma & ~fits_point).sum()
    if not commas and not fits_point.any():
        return cells, None
    with_point = cells.filter(cells.str.contains(".", literal=True))
    points = (with_point.str.contains(written_with(".")) & ~with_point.str.contains(written_with(","))).sum()
    doubtful = None if commas or points else with_comma.filter(fits_point)[0]
    return plain(cells, "," if commas > points else ".").fill_null(cells), doubtful


def values_in(cells: pl.Series) -> pl.Series:
    """Read cells in plain notation as float64; null where one is no number."""
    values = cells.cast(pl.Float64, strict=False)
    unread = cells.filter(values.is_null()).drop_nulls().unique()
    if others := {cell: value_of(cell) for cell in unread if NUMBER.fullmatch(cell)}:
        return values.fill_null(cells.replace_strict(others, default=None, return_dtype=pl.Float64))
    return values


def scaled(cells: pl.Series, factor: int | pl.Series = 1) -> pl.Series:
    """Give plain numbers times `factor`, as Int64. Whole parts never pass through a float: clocks exceed 2^53."""
    cell, times = pl.first(), pl.lit(factor, pl.Int64)
    rough = cell.cast(pl.Float64, strict=False) * times
    exact = cell.cast(pl.Int64, strict=False) * times
    if cells.str.contains("[.eE]").any():
        whole = cell.str.replace(r"\.[0-9]*$", "").cast(pl.Int64, strict=False)
        fraction = cell.str.replace(r"[0-9]*\.", "0.").cast(pl.Float64, strict=False) * times
        split = whole * times + fraction.round().cast(pl.Int64, strict=False)
        exact = pl.coalesce(exact, split, rough.round().cast(pl.Int64, strict=False))
    return cells.to_frame().select(pl.when(rough.abs() < _LARGEST).then(exact).alias(cells.name)).to_series()
