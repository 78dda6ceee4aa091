"""Has a recorded program log what may go wrong on a GPU, and provokes or removes that."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.execution.controls.control import AtStart, Launch, Setting
from workbench.execution.controls.libraries import TUNING_VARIABLE
from workbench.execution.injection.agent import PREFIX
from workbench.execution.injection.hazards import Hazard, Late
from workbench.execution.injection.logs import Entry
from workbench.execution.injection.torch_autotuners import choice_number


@dataclass(frozen=True)
class GpuWork(AtStart[Any]):
    """Logs autotuners' choices, the lines of compiled operations, and each `Hazard`."""

    is_native: bool = False

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.tell_the_agent("PLAIN_COPIES" if self.is_native else "GPU_WORK", 1)


@dataclass(frozen=True)
class TuningFolder(AtStart[Any]):
    """Gives pinned choices a folder that outlasts a run, which those of the user do not."""

    folder: Path

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.variables[TUNING_VARIABLE] = str(self.folder)
        launch.shared.append(self.folder)


def awaiting(hazard: Hazard) -> Setting:
    """It hides the bug at a high price, so only an experiment may use it."""
    return Setting(((f"{PREFIX}AWAIT_{hazard}", "1"),))


def delaying(late: Late) -> Setting:
    return Setting(((f"{PREFIX}LATE", late),))


def handicapping(choices: Iterable[Entry]) -> Setting:
    """Each of these choices is made again only where it is clearly the fastest."""
    numbers = sorted({choice_number(each["tuning"], each["config"]) for each in choices})
    return Setting(((f"{PREFIX}HANDICAP", json.dumps(numbers)),))
