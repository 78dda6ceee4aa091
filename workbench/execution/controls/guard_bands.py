"""Gives a run copies of the restored arrays, between guard bands."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench.core.devices import wait_for_gpu
from workbench.core.values.nested import identity, rebind
from workbench.execution.controls.control import InProcess, Phase, Run
from workbench.execution.controls.patterns import GUARD_BYTES, ZERO, Buffers, Pattern, paint
from workbench.execution.controls.restore import Restore


@dataclass(frozen=True)
class GuardBands(InProcess[Buffers]):
    """`Fill` follows it for the buffers that the call allocates."""

    phase = Phase.ARRAYS
    new_report = Buffers

    pattern: Pattern = ZERO
    only: str | None = None
    """The one buffer that gets the pattern. The others get zero."""
    everywhere: bool = False
    """Not only around arguments, but also around the arrays of closures and globals, and host temporaries."""
    shift: bool = False
    """Moves the copies by one element."""

    def pattern_for(self, buffer: str) -> Pattern:
        return self.pattern if self.only in (None, buffer) else ZERO

    def apply(self, run: Run, report: Buffers) -> None:
        parts = run.conditions[Restore].parts
        moves: list[tuple[Any, Any]] = []
        for state, chosen in parts:
            for region in state.regions:
                if chosen(region.origin) and region.movable and (region.origin.is_argument or self.everywhere):
                    name = f"`{region.origin.path}`"
                    block = region.copy(GUARD_BYTES, self.shift * max(each.dtype.itemsize for each in region.layouts))
                    paint(block, None, self.pattern_for(name))
                    report.names[name] = None
                    run.afterwards.append(partial(report.check, name, block, self.pattern_for(name)))
                    moves += region.arrays_on(block[GUARD_BYTES:-GUARD_BYTES])
        places = [place for state, _ in parts for place in state.reachable.array_references]
        run.until_read.callback(lambda: rebind(places, {identity(new): old for old, new in moves}))
        rebind(places, {identity(old): new for old, new in moves})
        wait_for_gpu()
