"""What a widget knows of the results that it made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from workbench.core.result import Result


@dataclass(frozen=True)
class Making:
    """How a result came about."""

    action: str = ""
    code: str = ""
    controls: Mapping[str, Any] = field(default_factory=dict)
    """The values of the form's controls."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)


class History:
    def __init__(self) -> None:
        self._makings: WeakKeyDictionary[Result, Making] = WeakKeyDictionary()
        self._latest: dict[str, Result] = {}

    def __contains__(self, result: Result | None) -> bool:
        return result is not None and result in self._makings

    def add(self, result: Result, making: Making) -> None:
        self._makings[result], self._latest[making.action] = making, result

    def making(self, result: Result) -> Making:
        """Empty for a result from elsewhere."""
        return self._makings.get(result, Making())

    def about_the_same(self, result: Result) -> list[Result]:
        """`result`, and the latest of each other button that was pressed with the controls as they were for it."""
        if result not in self:
            return [result]
        making = self.making(result)
        others = (other for action, other in self._latest.items() if action != making.action)
        return [*(other for other in others if self.making(other).controls == making.controls), result]

    def clear(self) -> None:
        self._latest.clear()
