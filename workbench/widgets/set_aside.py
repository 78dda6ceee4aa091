"""The choice among earlier results, and the button that brings one back."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import ipywidgets as w

from workbench.core.result import Result
from workbench.widgets.base import Composite, button, row, set_visible

_LONGEST_LABEL = 120


class SetAside(Composite):
    def __init__(self, bring_back: Callable[[Result], None]) -> None:
        self._results: list[Result] = []
        self._choice = w.Dropdown(tooltip="The latest result of each button, and the last one unpinned")
        back = button("Bring it back", "Show this result, with its parameters", lambda: bring_back(self._chosen))
        choice = row(w.Label("set aside"), self._choice.add_class("wb-widest"), back).add_class("wb-further")
        super().__init__(choice, css="wb-set-aside")
        self.offer({})

    @property
    def _chosen(self) -> Result:
        return self._results[self._choice.index]

    def offer(self, buttons: Mapping[Result, str]) -> None:
        """`buttons` names the one that gave each result. The first is preselected."""
        if list(buttons) != self._results:
            self._results = list(buttons)
            labels = (f"{name}: {result.summary}".replace("`", "") for result, name in buttons.items())
            self._choice.options = [(label[:_LONGEST_LABEL], at) for at, label in enumerate(labels)]
            self._choice.index = 0 if buttons else None
        set_visible(self, bool(buttons))
