"""Has one run of a program recorded, and the lines logged at which it seeds, draws and starts threads."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.execution.controls.control import AtStart, Launch, Phase, Setting
from workbench.execution.controls.preloading import preload
from workbench.execution.injection.agent import PREFIX
from workbench.execution.injection.session import recording
from workbench.execution.injection.threads import Timing
from workbench.formats.runs.layout import Level, Window

# These change what a script means, so only an experiment on recorded runs may use them.
FIXED_OBJECT_HASHES = Setting(((f"{PREFIX}OBJECT_HASHES", "1"),))
FIXED_NAMES = Setting(((f"{PREFIX}FIXED_NAMES", "1"),))
FIXED_DURATIONS = Setting(((f"{PREFIX}DURATIONS", "1"),))

_SLOWDOWN, _SPARE_SECONDS = 3, 2


def is_a_tick(gap: float) -> bool:
    """Whether a time stamp moves by so much if a fixed clock starts a tick later, in any unit down to nanoseconds."""
    return any(math.isclose(abs(gap), 1.001 * 1000**power, rel_tol=0.01) for power in range(4))


def fixed_clock(sites: Iterable[int], first_tick: int, run_seconds: float, timers: Iterable[int] = ()) -> Setting:
    """Those call sites of a binary get a clock that reads the same in every run, until a run should long be over.

    The `timers` get a second one, whose readings do not move the first.
    """
    seconds = math.ceil(_SLOWDOWN * run_seconds) + _SPARE_SECONDS
    chosen = [(f"WORKBENCH_FIXED_CLOCK_{site}", "1") for site in sites]
    chosen += [(f"WORKBENCH_FIXED_CLOCK_{site}", "2") for site in timers]
    return Setting((("WORKBENCH_CLOCK", f"{first_tick} {seconds}"), *chosen))


@dataclass(frozen=True)
class Recorded(AtStart[Any]):
    """`folder` must have been claimed. The other fields are those of `Probing`."""

    phase = Phase.WATCHING
    slowdown = 100.0

    folder: Path
    level: Level
    steps: int | None = None
    seconds: float | None = None
    calls: int | None = None
    patience: float | None = None
    fill: float | None = None

    def at_start(self, launch: Launch, report: Any) -> None:
        probing = {name: getattr(self, name) for name in ("steps", "seconds", "calls", "patience", "fill")}
        launch.variables |= recording(self.folder, self.level, Window(), launch.given, probing)
        launch.shared.append(self.folder)


@dataclass(frozen=True)
class GivenSeeds(AtStart[Any]):
    """Logs the seeds that a script gives. Those at the `fixed` lines become `seed`, as only in an experiment."""

    fixed: tuple[tuple[str, int], ...] = ()
    is_native: bool = False
    """Then a line is a binary, and the number of a call site in it."""
    seed: int = 0

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.tell_the_agent("GIVEN_SEEDS", json.dumps([self.fixed, self.seed]))
        if self.is_native:
            preload(launch, "seeds.c", "The library that watches seeds")
            launch.variables["WORKBENCH_FIXED_SEEDS"] = "".join(f" {site} " for _, site in self.fixed)
            launch.variables["WORKBENCH_SEED"] = str(self.seed)


@dataclass(frozen=True)
class ThreadTiming(AtStart[Any]):
    """Logs the lines at which a script starts threads or processes, and has those run early or late."""

    timing: Timing = Timing.USUAL

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.tell_the_agent("THREADS", self.timing)
