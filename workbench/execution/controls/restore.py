"""Starts a run from a saved state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.core.values.snapshot import Choice, Snapshot, everything
from workbench.execution.controls.control import Control, Phase, Run


@dataclass(frozen=True)
class Restore(Control[Any]):
    phase = Phase.STATE

    state: Snapshot
    chosen: Choice = everything
    overlay: tuple[Snapshot, Choice] | None = None
    """Then take a part of the state from another moment."""

    @property
    def parts(self) -> list[tuple[Snapshot, Choice]]:
        return [(self.state, self.chosen), *filter(None, [self.overlay])]

    def apply(self, run: Run, report: Any) -> None:
        for state, chosen in self.parts:
            state.restore(chosen)
