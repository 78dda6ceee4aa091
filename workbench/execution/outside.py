"""The controls that can be applied to a program from outside, by its environment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from workbench.execution.injection.agent import PREFIX
from workbench.execution.injection.build import build_thread_order

_THREAD_COUNTS = ("OMP", "MKL", "OPENBLAS", "NUMEXPR", "NUMBA", "RAYON")
_ENOUGH_THREADS = 4  # two addends give one sum in either order


@dataclass(frozen=True)
class OutsideControl:
    """No `Control`, which acts inside this process."""

    names: tuple[str, ...]
    """Environment variables, which all get one value."""
    held: str
    """The value that holds it still."""
    beside: tuple[tuple[str, str], ...] = ()
    """Further variables that it needs, with their values."""

    def variables(self, value: str | None) -> Mapping[str, str]:
        """None leaves the program as it is written."""
        return {} if value is None else dict.fromkeys(self.names, value) | dict(self.beside)


SEED = OutsideControl((f"{PREFIX}SEED",), "1")
HASH_SEED = OutsideControl(("PYTHONHASHSEED",), "1")
ONE_THREAD = OutsideControl((*(f"{name}_NUM_THREADS" for name in _THREAD_COUNTS), "POLARS_MAX_THREADS"), "1")
SERIAL_LAUNCHES = OutsideControl(("CUDA_LAUNCH_BLOCKING",), "1")
DEVICE_FILL = OutsideControl((f"{PREFIX}FILL",), "0")
SHARED_FILL = OutsideControl((f"{PREFIX}SHARED_FILL",), "0")
# glibc fills with the complement of this byte, but not the small blocks that it keeps for each thread.
HOST_FILL = OutsideControl(("MALLOC_PERTURB_",), "255", (("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0"),))


def thread_order(order: int, given: Mapping[str, str]) -> dict[str, str]:
    """To add to the `given` environment, so that threads take turns: 0 is forward, 1 backward, any other a shuffle."""
    preloaded = " ".join(filter(None, [given.get("LD_PRELOAD"), str(build_thread_order())]))
    variables = {"LD_PRELOAD": preloaded, "WORKBENCH_THREAD_ORDER": str(order)}
    if "OMP_NUM_THREADS" not in given and len(os.sched_getaffinity(0)) < _ENOUGH_THREADS:
        variables |= {"OMP_NUM_THREADS": str(_ENOUGH_THREADS), "OMP_WAIT_POLICY": "passive"}
    return variables
