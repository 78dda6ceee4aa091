"""A launch's grid, block and dynamic shared memory, checked against CUDA's limits."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

from workbench.core.cuda import nvrtc
from workbench.core.errors import WorkbenchError, brief, require_integer

Extents = int | tuple[int, ...]

_MOST_THREADS = 1024
_LIMITS = {"grid": ((1 << 31) - 1, 65_535, 65_535), "block": (_MOST_THREADS, _MOST_THREADS, 64)}
_UNITS = {"grid": "blocks", "block": "threads"}


class LaunchShape(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int

    @classmethod
    def of(cls, grid: Any, block: Any, shared_bytes: Any) -> LaunchShape:
        """With the limits that every GPU has."""
        shape = cls(_extents("grid", grid), _extents("block", block), require_integer("shared_bytes", shared_bytes, 0))
        if (threads := math.prod(shape.block)) > _MOST_THREADS:
            raise WorkbenchError(f"block={block} has {threads:,} threads, and the limit is {_MOST_THREADS:,}.")
        return shape

    @property
    def shown(self) -> dict[str, Extents]:
        grid, block = (each[0] if len(each) == 1 else each for each in (self.grid, self.block))
        return {"grid": grid, "block": block, "shared_bytes": self.shared_bytes}

    def require_room(self, name: str, function: Any) -> None:
        """With the limits of this kernel on the current GPU."""
        from cupy.cuda import driver

        most = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.ptr)
        if (threads := math.prod(self.block)) > most:
            registers = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS, function.ptr)
            raise WorkbenchError(
                f"block={self.shown['block']} has {threads:,} threads, and the limit for {name} is {most:,}. "
                f"It follows from `__launch_bounds__`, or from the {registers} registers that a thread uses."
            )
        if self.shared_bytes and self.shared_bytes > (most := nvrtc.allow_all_shared_memory(function)):
            raise WorkbenchError(
                f"shared_bytes={self.shared_bytes:,} is too much: beside the static shared memory of {name}, "
                f"the limit on this GPU is {most:,}."
            )


def _extents(name: str, given: Any) -> tuple[int, ...]:
    extents = tuple(given) if isinstance(given, tuple | list) else (given,)
    are_counts = all(
        isinstance(each, numbers.Integral) and not isinstance(each, bool) and int(each) > 0 for each in extents
    )
    if not (are_counts and 1 <= len(extents) <= 3):
        raise WorkbenchError(
            f"{name}={brief(given)} is not allowed: give a whole number of {_UNITS[name]} from 1, or up to three."
        )
    for axis, extent, most in zip("xyz", extents, _LIMITS[name], strict=False):
        if extent > most:
            along = f" along {axis}" if len(extents) > 1 else ""
            raise WorkbenchError(f"{name}={given} has {extent:,} {_UNITS[name]}{along}, and the limit is {most:,}.")
    return tuple(map(int, extents))
