"""The rate of differing runs that so many equal ones exclude, and the other way round."""

from __future__ import annotations

import bisect
import numbers

from workbench.core.errors import WorkbenchError, brief

CONFIDENCE = 0.95


def excluded_rate(runs: int) -> float:
    """Give the rate of differing runs above which `runs` equal ones would be a surprise at CONFIDENCE."""
    return 1 - (1 - CONFIDENCE) ** (1 / runs) if runs > 1 else 1.0


def runs_to_exclude(rate: float, most: int) -> int:
    """The fewest equal runs whose `excluded_rate` is at most `rate`."""
    if not (isinstance(rate, numbers.Real) and 0 < float(rate) < 1):
        raise WorkbenchError(f"rate={brief(rate)} is not allowed: give a share between 0 and 1, such as 0.01 for 1%.")
    runs = bisect.bisect_left(range(most + 1), True, lo=2, key=lambda runs: excluded_rate(runs) <= rate)
    if runs > most:
        raise WorkbenchError(
            f"rate={rate!r} takes more than {most:,} runs, the limit. Give at least {excluded_rate(most):.1e}."
        )
    return runs
