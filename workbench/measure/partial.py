"""Keeps the finished runs when an interrupt or an exception ends the work."""

from __future__ import annotations

import signal
import threading
from typing import Any, Self

_last: object = None


def last_partial() -> Any:
    """The finished runs of the latest `repeat`, `sweep` or `capture` that an exception ended, or None.

    Examples
    --------
    >>> repeat([1.0, 2.0].pop, runs=5)
    Traceback (most recent call last):
    IndexError: ...
    >>> last_partial().runs
    2
    """
    return _last


def attach_partial(error: BaseException, result: object) -> None:
    """The exception goes on to the user as it is, with the finished runs on it."""
    global _last
    _last = result
    if "partial_result" not in vars(error):
        vars(error).setdefault("__notes__", []).append(
            "The finished runs are kept: see workbench.last_partial(), or this error's .partial_result."
        )
    vars(error)["partial_result"] = result  # also works on frozen exceptions


class InterruptGate:
    """Lets Ctrl-C through during the user's function, but holds it while a run is half folded."""

    def __init__(self) -> None:
        self.closed = False
        self._pending = False
        self._installed = False

    def __enter__(self) -> Self:
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._handle)
            self._installed = True
        return self

    def __exit__(self, *exception: object) -> None:
        if self._installed and signal.getsignal(signal.SIGINT) == self._handle:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def open(self) -> None:
        self.closed = False
        if self._pending:
            self._pending = False
            raise KeyboardInterrupt

    def _handle(self, *signal_and_frame: object) -> None:
        if not self.closed:
            raise KeyboardInterrupt
        self._pending = True
