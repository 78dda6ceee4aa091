"""The threads of native code, which can be controlled only as a process starts."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from workbench.execution.controls.control import AtStart, Launch, Lines, Setting
from workbench.execution.controls.preloading import preload
from workbench.execution.injection.agent import Mode

ORDERS, NO_ORDER = range(6), -1
_POOLS = ("OMP", "MKL", "OPENBLAS", "NUMEXPR", "NUMBA", "RAYON")
_COUNTS = (*(f"{name}_NUM_THREADS" for name in _POOLS), "POLARS_MAX_THREADS")
_ENOUGH_THREADS = 4  # two addends give one sum in either order


@dataclass(frozen=True)
class OneThread(Setting):
    """For OpenMP, and for the libraries with pools of their own."""

    variables: tuple[tuple[str, str], ...] = tuple((name, "1") for name in _COUNTS)

    @classmethod
    def with_pytorchs_own(cls) -> OneThread:
        """A notebook may have chosen the number since it started."""
        return cls(lines=(Lines("torch", ("import torch",), ("torch.set_num_threads(1)",)),))


@dataclass(frozen=True)
class ThreadTurns(AtStart[Any]):
    """Has the threads take turns, by a library that is preloaded."""

    slowdown = OneThread.slowdown

    order: int
    """0 is forward, 1 backward, and 2 to 5 interleave. `NO_ORDER` leaves it to the scheduler."""
    sites: frozenset[int] | None = None
    """If given, only these parallel regions and calls that start threads take turns. All others run serially, and
    every site is logged."""
    thread_seconds: int = 1
    """After so long, a thread that is to run serially is taken to spin until another comes."""

    def at_start(self, launch: Launch, report: Any) -> None:
        preload(launch, "thread_order.c", "The library that orders threads")
        launch.variables["WORKBENCH_THREAD_ORDER"] = str(self.order)
        if self.sites is not None:
            launch.mode = launch.mode or Mode.PAUSED  # for the folder of the logs
            launch.variables["WORKBENCH_THREAD_SITES"] = f" {' '.join(map(str, sorted(self.sites)))} "
            launch.variables["WORKBENCH_THREAD_SECONDS"] = str(self.thread_seconds)
        if "OMP_NUM_THREADS" not in launch.given and len(os.sched_getaffinity(0)) < _ENOUGH_THREADS:
            launch.variables |= {"OMP_NUM_THREADS": str(_ENOUGH_THREADS), "OMP_WAIT_POLICY": "passive"}
