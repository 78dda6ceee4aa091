"""The table of steps that every tracer makes of a run, whether of lines, operations or kernels."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from workbench.core.leaf import Leaf
from workbench.core.values.outputs import flatten
from workbench.execution.controls.control import InProcess
from workbench.execution.injection.logs import Role
from workbench.execution.tracers.place import Place

RETURNED = "<return>"
MOST_KEPT_BYTES = 512 << 20


@dataclass(frozen=True, slots=True)
class Value:
    digest: Any
    identity: int | None
    """The id of what was looked at, if it can be written in place."""
    kept: Any = None
    """A scalar itself, or a copy of anything else as one Leaf; None if there was no room."""
    shape: tuple[int, ...] | None = None
    """That of an array; None for anything else."""

    @property
    def leaf(self) -> Leaf:
        return self.kept if isinstance(self.kept, Leaf) else flatten(self.kept)[0]


@dataclass(slots=True)
class Step:
    place: Place
    changed: dict[str, Value] | None
    """By name. None while other threads are at work, since their writes would be blamed on this step."""
    scope: int = 0
    """Names are those of one scope, such as a frame."""
    inherited: frozenset[str] = frozenset()
    """What a function had at its start from elsewhere. It is recorded, but this step did not make it."""
    callee: str | None = None
    """Set where `changed` holds the arguments that the step passes to this function."""
    task_steps: int = 0
    """How many steps other threads had made by then."""
    optimizer_step: int | None = None
    """Counted from 0; None where no optimizer is seen."""


@dataclass
class Recording:
    """The steps of one process. Its counterpart in another run is the one with the same role."""

    steps: list[Step] = field(default_factory=list)
    task_steps: list[Step] = field(default_factory=list)
    """Those of the call's threads and pool tasks."""
    is_cut_short: bool = False
    role: Role = field(default_factory=Role)


@dataclass(frozen=True)
class Tracer(InProcess[Recording]):
    """Records a call for `seconds` or `most_steps`, and keeps its values from the step `keep_from` on."""

    new_report = Recording

    seconds: float
    most_steps: float = math.inf
    keep_from: int = 0
