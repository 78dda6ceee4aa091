"""Lets an iterator, whose state cannot be saved, be wound back."""

from __future__ import annotations

from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from workbench.core.frameworks.framework import OpaqueState

_LAZY_BUILTINS = (GeneratorType, map, zip, filter, enumerate)


class Rewindable:
    """Stands in for an iterator, and remembers what it gave."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self.iterator, self.position = iterator, 0
        self._given: list[Any] = []

    @property
    def has_advanced(self) -> bool:
        return bool(self._given)

    def as_state(self) -> OpaqueState:
        return OpaqueState(self, lambda: self.position, lambda position: setattr(self, "position", position))

    def __iter__(self) -> Rewindable:
        return self

    def __next__(self) -> Any:
        if self.position == len(self._given):
            self._given.append(next(self.iterator))
        self.position += 1
        return self._given[self.position - 1]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.iterator, name)


def is_plain_iterator(value: Any) -> bool:
    cls = type(value)
    is_builtin = cls.__module__ == "itertools" or (cls.__module__ == "builtins" and cls.__name__.endswith("iterator"))
    return isinstance(value, _LAZY_BUILTINS) or (is_builtin and hasattr(cls, "__next__"))
