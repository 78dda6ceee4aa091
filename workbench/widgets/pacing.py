"""Holds live updates back while the browser has not had the last one. Jupyter would queue them all."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import monotonic

from workbench.widgets.assets import Assets
from workbench.widgets.cells import a_cell_is_running

_FIRST_WAIT_SECONDS = 15.0
_WAITS_IN_A_CELL = (1.0, 2.0, 4.0)
"""While a cell runs, the kernel reads no answer, so silence says nothing about the link."""


class Pacer:
    """Each update is followed by a message that the browser returns. Until then, only the newest update is kept.

    An answer can be lost, as when the connection drops. So an update still goes out after a wait that doubles.
    """

    def __init__(self, *, on_any_thread: bool = False) -> None:
        """With `on_any_thread`, the kernel's thread makes the waiting update as soon as the answer is in."""
        self._on_any_thread = on_any_thread
        self._waiting: Callable[[], None] | None = None
        self._sent = self._received = 0
        self._sent_at = 0.0
        self._lock = threading.Lock()

    def offer(self, update: Callable[[], None]) -> None:
        self._waiting = update
        self.flush()

    def flush(self) -> None:
        """Make the waiting update, if its turn has come."""
        with self._lock:
            if self._waiting is None or monotonic() - self._sent_at < self._wait_seconds():
                return
            update, self._waiting = self._waiting, None
            self._sent += 1
            self._sent_at, number = monotonic(), self._sent
        update()
        Assets.ask_for_receipt(self, number)

    def receive(self, number: int) -> None:
        with self._lock:
            self._received = max(self._received, min(number, self._sent))
        if self._on_any_thread:
            self.flush()

    def reset(self) -> None:
        """Drop the waiting update, and expect no answer to earlier ones."""
        with self._lock:
            self._waiting, self._received = None, self._sent

    def _wait_seconds(self) -> float:
        if not (unanswered := self._sent - self._received):
            return 0.0
        if a_cell_is_running():
            return _WAITS_IN_A_CELL[:unanswered][-1]
        return _FIRST_WAIT_SECONDS * 2.0 ** min(unanswered - 1, 20)
