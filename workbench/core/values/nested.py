"""Walks a nested value, and replaces what it refers to."""

from __future__ import annotations

import dataclasses
import operator
from collections import UserList, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from workbench.core.frameworks import framework_of, is_array
from workbench.core.frameworks.framework import Parts
from workbench.core.references import References

Path = TypeVar("Path")
Visitor = Callable[[Path, Any], Iterable[tuple[Path, Any]] | None]
"""Takes a path and the value there, and returns the paths and values to go on to."""


def walk(path: Path, value: Any, visit: Visitor[Path], *, seen: dict[Any, Any] | None = None) -> None:
    """Depth first, as the value would print. With `seen`, each object only once, and by its shortest path."""
    pending = deque([(path, value)])
    while pending:
        path, value = pending.popleft()
        if seen is None:
            pending.extendleft(reversed(list(visit(path, value) or ())))
        elif id(value) not in seen:
            seen[id(value)] = value  # kept, so that no other object gets its id
            pending.extend(visit(path, value) or ())


def children(value: Any) -> Parts | None:
    """The items of a sequence, mapping or dataclass; None for anything else. The steps are part of digests."""
    if isinstance(value, tuple | list | deque | UserList):
        return [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return [(f"[{key.item() if isinstance(key, np.generic) else key!r}]", item) for key, item in value.items()]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(f".{field.name}", getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return None


def arrays_in(value: Any, path: str) -> dict[str, Any]:
    """Each distinct array in nested containers, by the first path that leads to it."""
    found, seen = {}, {}

    def visit(path: str, value: Any) -> Parts | None:
        if id(value) in seen:
            return None
        seen[id(value)] = value
        if is_array(value):
            found[path] = value
            return None
        return [(path + step, item) for step, item in children(value) or ()]

    walk(path, value, visit)
    return found


def identity(value: Any) -> Any:
    return framework_of(value).identity(value)


def rebind(places: Iterable[References], replacements: dict[Any, Any], key: Callable[[Any], Any] = identity) -> None:
    """Wherever these hold a value whose `key` is in `replacements`, also within tuples, put its replacement."""

    def replaced(value: Any) -> Any:
        if not isinstance(value, tuple):
            return replacements.get(key(value), value)
        items = [replaced(item) for item in value]
        return value if all(map(operator.is_, items, value)) else getattr(type(value), "_make", type(value))(items)

    for place in places:
        old = place.read()
        if not all(map(operator.is_, old, new := [replaced(value) for value in old])):
            place.write(new)
