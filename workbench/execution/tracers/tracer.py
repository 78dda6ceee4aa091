"""What a tracer is, and the recording that it makes of a run."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.core.leaf import Leaf
from workbench.core.values.outputs import flatten
from workbench.execution.controls.control import Control

RETURNED = "<return>"
MOST_KEPT_BYTES = 512 << 20


class Place(NamedTuple):
    file: str
    line: int
    function: str
    text: str
    callers: tuple[str, ...] = ()
    iterations: tuple[int, ...] = ()
    operation: str | None = None
    module: str | None = None
    phase: str | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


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


@dataclass
class Recording:
    steps: list[Step] = field(default_factory=list)
    task_steps: list[Step] = field(default_factory=list)
    """Those of the call's threads and pool tasks."""
    is_cut_short: bool = False


@dataclass(frozen=True)
class Tracer(Control[Recording]):
    """A control that only watches. It records for `seconds` or `most_steps`, and keeps values from step `keep_from`."""

    new_report = Recording

    seconds: float
    most_steps: float = math.inf
    keep_from: int = 0
