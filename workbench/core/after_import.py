"""Acts on a library as soon as the program has imported it, without importing it any sooner."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

Actions = Mapping[str, Callable[[ModuleType], None]]


def once_imported(actions: Actions) -> Callable[[], None]:
    """Act on each of these modules, at once if it is imported already. Gives a function that stops the waiting."""
    imported = [name for name in actions if name in sys.modules]
    stop_waiting = when_imported({name: action for name, action in actions.items() if name not in imported})
    for name in imported:
        actions[name](sys.modules[name])
    return stop_waiting


def when_imported(actions: Actions) -> Callable[[], None]:
    """As `once_imported`, for imports from now on only."""
    finder = _Finder(actions)
    sys.meta_path.insert(0, finder)
    return functools.partial(sys.meta_path.remove, finder)


class _Finder:
    """Where one of these modules imports another, both actions wait until the outer is whole."""

    def __init__(self, actions: Actions) -> None:
        self._actions, self._is_finding, self._depth = actions, False, 0
        self._due: list[ModuleType] = []

    def find_spec(self, name: str, *_: Any, **__: Any) -> Any:
        if name not in self._actions or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = functools.partial(self._execute, spec.loader.exec_module)
        return spec

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        self._depth += 1
        try:
            execute(module)
            self._due += [module] if module.__name__ in self._actions else []  # a loader may serve other modules too
        finally:
            self._depth -= 1
            while self._due and not self._depth:
                self._actions[self._due[0].__name__](self._due.pop(0))
