"""Notices when the notebook's names have come to mean something else than what a widget was given."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Iterable
from typing import Any

from workbench.execution.controls.code import INNER, globals_of
from workbench.execution.targets.function import Function

_SHARED_BY_CHANCE = (type(None), bool, int, float, str)  # two variables may hold the same 64 or ""


class Definition:
    """Follows a function's name, as a call in a cell would."""

    def __init__(self, call: Function) -> None:
        self._call = call
        homes = (names for names in (_notebook(), globals_of(call)) if names.get(call.identifier) is call.fn)
        self._home = next(homes, {}) if inspect.isfunction(call.fn) else {}

    def newer(self) -> Any:
        """Give the function that has taken its place, or the `fixed_` one of a pasted fix. Else None."""
        fn, name = self._call.fn, self._call.identifier
        if (redefined := self._home.get(name, fn)) is not fn and callable(redefined):
            return redefined
        fixed = _notebook().get(f"fixed_{name}")
        wrapped = (fixed.__kwdefaults__ or {}).get(INNER) if inspect.isfunction(fixed) else None
        return fixed if wrapped is fn or (inspect.ismethod(fn) and wrapped == fn) else None


class GivenValues:
    def __init__(self, fn: Any, values: Iterable[Any]) -> None:
        inner = fn.func if isinstance(fn, functools.partial) else fn.__self__ if inspect.ismethod(fn) else None
        given = {id(value) for value in (fn, inner, *values) if type(value) not in _SHARED_BY_CHANCE and _is_own(value)}
        self._named = {name: held for name, held in _notebook().copy().items() if id(held) in given and name[0] != "_"}

    def forget(self, value: Any) -> None:
        self._named = {name: held for name, held in self._named.items() if held is not value}

    def reassigned(self) -> list[str]:
        """Give the names that now hold something else. A loop's variable does not count while another name stays."""
        now = _notebook()
        still_named = {id(held) for name, held in self._named.items() if now.get(name) is held}
        return [name for name, held in self._named.items() if name in now and id(held) not in still_named]


def _is_own(value: Any) -> bool:
    return type(value) is not tuple or len(value) > 0  # there is only one empty tuple


def _notebook() -> dict[str, Any]:
    return vars(sys.modules["__main__"])
