"""What earlier runs left: in the state that a function reaches, in its arguments, or in a program's files."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any

import numpy as np

from workbench.core.frameworks import is_array
from workbench.core.values.snapshot import Choice, Snapshot, everything
from workbench.execution.controls.control import AtStart, InProcess, Launch, Lines, Phase, Run, Setting
from workbench.execution.targets.function import Function

_WARNING = "# The caller's arguments stay as they were. Return any that a call is meant to update."
_CONSTANTS = (Number, str, bytes, bytearray, range, slice, type, Enum, PurePath, np.dtype)


@dataclass(frozen=True)
class Restore(InProcess[Any]):
    phase = Phase.STATE

    state: Snapshot
    chosen: Choice = everything
    overlay: tuple[Snapshot, Choice] | None = None
    """Then take a part of the state from another moment."""

    @property
    def parts(self) -> list[tuple[Snapshot, Choice]]:
        return [(self.state, self.chosen), *filter(None, [self.overlay])]

    def apply(self, run: Run, report: Any) -> None:
        for state, chosen in self.parts:
            state.restore(chosen)


@dataclass(frozen=True)
class ColdStart(InProcess[Any]):
    """Restores the state before the first call. Unlike a `Restore`, it means the same in every process."""

    phase = Phase.STATE

    def apply(self, run: Run, report: Any) -> None:
        run.cold.restore()


@dataclass(frozen=True)
class Leftovers(AtStart[Any]):
    """Runs under it that follow one another find each other's files. The user's own still stay as they are."""

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.finds_leftovers = True


def copying_arguments(function: Function) -> Setting | None:
    """Give each call its own copy of the arguments, if they are plain data."""
    if not (function.args or function.kwargs) or not _is_data([function.args, function.kwargs], set()):
        return None
    copying = (_WARNING, "args, kwargs = copy.deepcopy((args, kwargs))")
    return Setting(lines=(Lines("", ("import copy",), each_call=copying),))


def _is_data(value: Any, seen: set[int]) -> bool:
    """A model, an optimizer or a generator is passed in order to be changed. A copy would stop training in silence."""
    if id(value) in seen:
        return True
    seen.add(id(value))
    if isinstance(value, Mapping):
        return all(_is_data(item, seen) for item in value.values())
    if isinstance(value, list | tuple | set | frozenset | deque):
        return all(_is_data(item, seen) for item in value)
    if is_array(value) or hasattr(value, "__array__"):
        return not getattr(value, "requires_grad", False)
    return value is None or isinstance(value, _CONSTANTS) or inspect.isfunction(value)
