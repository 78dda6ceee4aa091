"""Tells from its values whether a column such as "time" is a clock."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from workbench.core.phrases import listed
from workbench.formats import printed_numbers
from workbench.formats.logs import columns

FIRST_VALUES = 1000
"""These decide."""

_SECONDS_SINCE_1970 = 1e9


def is_a_clock(name: str, first: Sequence[str], other: Sequence[str]) -> bool:
    """From the values that two runs printed, in pairs. Simulated time starts alike, and runs on."""
    size = min(len(first), len(other), FIRST_VALUES)
    if not size:
        return False
    first, other = first[:size], other[:size]
    differs = np.array([a != b for a, b in zip(first, other, strict=True)])
    a, b = (_values(printed) for printed in (first, other))
    if (a < 0).any() or (b < 0).any() or (np.isfinite(a) != np.isfinite(b)).any():
        return False
    with np.errstate(invalid="ignore"):
        changes = np.diff(a)
        runs_on = bool((changes >= 0).all())
        is_a_count = all(map(str.isdecimal, first)) and a[0] < _SECONDS_SINCE_1970 and not columns.names_seconds(name)
        if is_a_count and not (runs_on and size > 2):  # such as the duration of an episode
            return False
        if len(nonzero := np.flatnonzero(a != 0)) and a[start := nonzero[0]] < _SECONDS_SINCE_1970:
            # No two clocks start alike to five digits. Three do for a time that only runs on.
            digits = _digits(first[start])
            if (digits >= 5 and abs(a[start] - b[start]) < 1e-5 * a[start]) or (
                digits >= 3 and a[start] == b[start] and runs_on and (changes > 0).all()
            ):
                return False
    if differs[:3].any() and differs.mean() >= 0.5:
        return True
    # The time that a step took falls about as often as it rises, or stays if it is printed coarsely.
    if (changes < 0).any() and 2 * (changes < 0).sum() >= (changes > 0).sum():
        return True
    return bool((changes == 0).any()) and max(map(_digits, first)) <= 3


def clause(names: Sequence[str]) -> str:
    """Why the answer is inconclusive."""
    which = "a timing or a result" if len(names) == 1 else "timings or results"
    return f"only {listed(names)} {'differs' if len(names) == 1 else 'differ'}, which may be {which}"


def _values(printed: Sequence[str]) -> np.ndarray:
    cells, _ = printed_numbers.in_plain_notation(pl.Series(printed, dtype=pl.String))
    return printed_numbers.values_in(cells).fill_null(np.nan).to_numpy()


def _digits(number: str) -> int:
    return len(re.sub(r"[eE].*|^[-+0.]+|\D", "", number))
