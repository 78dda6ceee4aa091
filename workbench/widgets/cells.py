"""What a widget must know of the notebook's cells: which show it, and whether any runs beside its task."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython import get_ipython

_ONLY_WAITS = re.compile(r"(\w+ *= *)?\w+\.(wait|stop)\([^()]*\)(\.\w+)*")
"""A cell such as `study = bench.wait()`, which cannot disturb the task."""


def a_cell_is_running() -> bool:
    shell = get_ipython()
    return shell is not None and shell.displayhook.exec_result is not None


@contextmanager
def noticing_cells() -> Iterator[threading.Event]:
    """Give an event that is set if a cell starts meanwhile, unless it only waits for the widget or stops it."""
    shell, started = get_ipython(), threading.Event()

    def notice(info: Any) -> None:
        if not _ONLY_WAITS.fullmatch(info.raw_cell.strip()):
            started.set()

    if shell is not None:
        shell.events.register("pre_run_cell", notice)
    try:
        yield started
    finally:
        if shell is not None:
            shell.events.unregister("pre_run_cell", notice)


class ShowingCells:
    """Tells when no cell shows a widget any more, and so its Stop button is gone.

    The browser's count of views misses a cell whose widget did not come back after a reload.
    """

    def __init__(self, on_unseen: Callable[[], None]) -> None:
        self._on_unseen = on_unseen
        self._cells: set[str] = set()

    def add_the_running_cell(self) -> None:
        shell = get_ipython()
        if cell := (getattr(shell, "parent_header", None) or {}).get("metadata", {}).get("cellId"):
            if not self._cells:
                shell.events.register("pre_run_cell", self._before_a_cell)
            self._cells.add(cell)

    def forget(self) -> None:
        if self._cells:
            self._cells.clear()
            get_ipython().events.unregister("pre_run_cell", self._before_a_cell)

    def _before_a_cell(self, info: Any) -> None:
        if self._cells == {info.cell_id}:
            self._on_unseen()
        elif info.cell_id in self._cells:
            self._cells.remove(info.cell_id)
