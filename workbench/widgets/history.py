"""What a widget knows of the results that it made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from workbench.core.result import Result
from workbench.diagnosis.causes.result import Diagnosis

_UNPINNED = "unpinned"


@dataclass(frozen=True)
class Making:
    """How a result came about."""

    action: str = ""
    code: str = ""
    controls: Mapping[str, Any] = field(default_factory=dict)
    """The values of the form's controls."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    definition: int = 1
    """Which definition of the user's function it ran."""

    @property
    def setting(self) -> tuple[Mapping[str, Any], int]:
        return self.controls, self.definition


class History:
    def __init__(self) -> None:
        self._makings: WeakKeyDictionary[Result, Making] = WeakKeyDictionary()
        self._kept: dict[str, Result] = {}  # by button, the oldest first; more could fill a GPU's memory

    def __contains__(self, result: Result | None) -> bool:
        return result is not None and result in self._makings

    @property
    def kept(self) -> list[Result]:
        """The latest result of each button, and the last one that was unpinned. The newest comes first."""
        return list(dict.fromkeys(reversed(list(self._kept.values()))))

    def add(self, result: Result, making: Making) -> None:
        self._makings[result] = making
        self._keep(making.action, result)

    def keep_unpinned(self, result: Result | None) -> None:
        if result is not None and result in self:
            self._keep(_UNPINNED, result)

    def making(self, result: Result) -> Making:
        """Empty for a result from elsewhere."""
        return self._makings.get(result, Making())

    def about_the_same(self, result: Result) -> list[Result]:
        """`result`, and the latest of each other button that was pressed with the controls as they were for it."""
        if result not in self:
            return [result]
        making = self.making(result)
        others = self._latest_at(making.setting)
        return [*(other for other in others if self.making(other).action != making.action), result]

    def diagnosis_at(self, setting: tuple[Mapping[str, Any], int]) -> Diagnosis | None:
        """Give the newest finished one of this setting. An investigation and a search for fixes hold one too."""
        for result in reversed(self._latest_at(setting)):
            diagnosis = result if isinstance(result, Diagnosis) else getattr(result, "diagnosis", None)
            if diagnosis is not None and not diagnosis.stopped:
                return diagnosis
        return None

    def clear(self) -> None:
        self._kept.clear()

    def _latest_at(self, setting: tuple[Mapping[str, Any], int]) -> list[Result]:
        latest = (result for slot, result in self._kept.items() if slot != _UNPINNED)
        return [result for result in latest if self.making(result).setting == setting]

    def _keep(self, slot: str, result: Result) -> None:
        self._kept.pop(slot, None)
        self._kept[slot] = result
