"""The time that a diagnosis, or a search for fixes, has."""

from __future__ import annotations

import threading
from time import monotonic

from workbench.diagnosis.causes.evidence import OutOfTime


class Budget:
    def __init__(self, seconds: float, stop: threading.Event | None, *, is_default: bool = False) -> None:
        self._is_default = is_default
        self.seconds, self.stop, self._started = seconds, stop, monotonic()

    @property
    def spent(self) -> float:
        return monotonic() - self._started

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @property
    def is_stopped(self) -> bool:
        return self.stop is not None and self.stop.is_set()

    def make_room_for(self, seconds: float) -> None:
        """A budget that the user gave stays as it is."""
        self.seconds = max(self.seconds, seconds) if self._is_default else self.seconds

    def time_at(self, share: float) -> float:
        """On the monotonic clock."""
        return self._started + share * self.seconds

    def check(self, needed: float = 0.0) -> None:
        if self.is_stopped:
            raise OutOfTime("The diagnosis was stopped.")
        if self.left < needed:
            raise OutOfTime("The time budget was spent.")
