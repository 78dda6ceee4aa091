"""An algorithm set up on its inputs, ready to be called again and again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.catalogue.algorithms.schedule import Schedule
from workbench.core.arrays import Array
from workbench.core.cuda import nvrtc

_C_TYPES = {"float32": "float", "float64": "double", "int32": "i32", "int64": "i64"}


@dataclass(frozen=True)
class Trial:
    call: Callable[[], Any]
    read_order: Callable[[], np.ndarray] | None = None
    """The order of arrival in the latest call, as indices into `names`."""
    names: Sequence[object] = ()
    item: str = "block"


def catalogue_kernel(file: str, name: str, p: SimpleNamespace) -> Any:
    return nvrtc.kernel(f"catalogue/{file}.cu", name, VALUE=_C_TYPES[p.dtype])


def arrival_log(arrivals: int) -> Array:
    """The buffer that `record_arrival` in kernels/catalogue/catalogue.cuh writes."""
    import cupy

    return cupy.zeros(1 + arrivals, np.uint32)


def with_block_log(p: SimpleNamespace, launch: Callable[[Array], Any]) -> Trial:
    """A GPU trial whose kernel records its blocks in the log that `launch` is given."""
    log = arrival_log(p.grid)
    return Trial(lambda: launch(log), lambda: log.get()[1:], range(p.grid))


def with_schedule(p: SimpleNamespace, rng: np.random.Generator, compute: Callable[[Schedule], Any]) -> Trial:
    """A CPU simulation that computes under a new schedule each run."""
    schedule = Schedule(p, rng)

    def call() -> Any:
        schedule.next_run()
        return compute(schedule)

    return Trial(call, schedule.block_order, range(p.grid))
