"""Acts on a library as soon as the program has imported it, without importing it any sooner."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any


class AfterImport:
    """For `sys.meta_path`. Where one of these modules imports another, both actions wait until the outer is whole."""

    def __init__(self, actions: Mapping[str, Callable[[ModuleType], None]]) -> None:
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
