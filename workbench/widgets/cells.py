"""Tells a widget when no cell shows it any more, and so its Stop button is gone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from IPython import get_ipython


class ShowingCells:
    """The browser's count of views misses a cell whose widget did not come back after a reload."""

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
