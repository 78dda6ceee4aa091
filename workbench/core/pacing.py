"""Paces the results that a live view is shown while the work goes on."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter

UPDATE_SECONDS = 0.25
"""Browsers draw about four updates a second; more would queue up."""


class Pacer:
    """Lets the first update through, and then so few that they take at most a quarter of the time."""

    def __init__(self) -> None:
        self._due = 0.0

    def if_due(self, update: Callable[[], object]) -> None:
        if (began := perf_counter()) >= self._due:
            update()
            now = perf_counter()
            self._due = now + max(UPDATE_SECONDS, 3 * (now - began))
