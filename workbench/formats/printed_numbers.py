"""Finds the numbers in text, as C, C++, Fortran and Python print them."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np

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
