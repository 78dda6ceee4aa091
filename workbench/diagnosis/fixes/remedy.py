"""What a remedy is: the causes that it fits, and what it changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.diagnosis.causes.causes import Cause
from workbench.execution.controls.control import Control
from workbench.execution.targets.function import Function

KERNEL_ORDER = frozenset({Cause.ROUNDING_ORDER, Cause.OUTPUT_ORDER, Cause.RACE})
"""What a library's own kernels can cause. Their race is that of an assignment to duplicate indices."""


@dataclass(frozen=True)
class Situation:
    """What decides whether a remedy applies."""

    libraries: frozenset[str]
    """Those in use, by the names of their files in `frameworks`. Empty for a program that runs no Python."""
    gpu: bool
    environment: Mapping[str, str]
    function: Function | None = None
    """None for a program."""
    returns_none: bool = False

    def uses_on_gpu(self, library: str) -> bool:
        return self.gpu and library in self.libraries


class Lines(NamedTuple):
    """Python, as the user would write it. For a script, the whole run is the one call."""

    library: str
    """In a script, they run as soon as it has imported this."""
    imports: tuple[str, ...] = ()
    once: tuple[str, ...] = ()
    each_call: tuple[str, ...] = ()
    """Only for a function. They stand within the `with` statement."""
    around_the_call: tuple[str, ...] = ()
    """Expressions for a `with` statement."""


@dataclass(frozen=True)
class Change:
    lines: tuple[Lines, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    """To be set before the process starts."""
    controls: tuple[Control[Any], ...] = ()
    """These cannot be pasted, so they are for remedies that only hide a bug."""
    restores_state: bool = False

    @classmethod
    def combined(cls, changes: Iterable[Change]) -> Change:
        parts = list(changes)
        return cls(
            tuple(lines for part in parts for lines in part.lines),
            {name: value for part in parts for name, value in part.environment.items()},
            tuple(control for part in parts for control in part.controls),
            any(part.restores_state for part in parts),
        )


@dataclass(frozen=True)
class Remedy:
    name: str
    meaning: str
    """What it does and what it costs besides time, in a sentence."""
    change: Callable[[Situation], Change | None]
    """None where it does not apply."""
    cures: frozenset[Cause] = frozenset()
    hides: frozenset[Cause] = frozenset()
    """The bugs whose symptom it can remove while the bug stays."""

    def fits(self, causes: Set[Cause]) -> bool:
        return Cause.UNKNOWN in causes or bool(causes & (self.cures | self.hides))

    def may_hide(self, causes: Set[Cause]) -> bool:
        """An unknown cause may be any bug."""
        return bool(self.hides) and (Cause.UNKNOWN in causes or bool(causes & self.hides))
