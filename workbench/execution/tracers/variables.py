"""Digests of the data that a variable leads to."""

from __future__ import annotations

import numbers
from collections import deque
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.core.folds.tally import leaf_digest
from workbench.core.frameworks import framework_of, is_array
from workbench.core.frameworks.framework import Parts
from workbench.core.references import SCALARS
from workbench.core.usercode import UserCode
from workbench.core.values.nested import walk
from workbench.core.values.outputs import flatten
from workbench.execution.outcome import merged
from workbench.execution.tracers.tracer import Value

_MOST_DEPTH = 8
_MOST_ITEMS = 64
_SMALL_BYTES = 1 << 16


def data_in(name: str, value: Any, user: UserCode) -> list[tuple[str, Any]]:
    """The arrays, scalars and lists of scalars within a value, by path. Of a long list, its last items."""
    found = []

    def visit(place: tuple[str, int], value: Any) -> list[tuple[tuple[str, int], Any]] | None:
        path, depth = place
        if _is_scalar(value):
            found.append((path, value))
            return None
        if is_array(value):
            found.append((path, value))
            items = framework_of(value).attached_arrays(value)
        else:
            items = _items(value, user) if depth < _MOST_DEPTH else []
            if items and isinstance(value, list | tuple | deque) and all(_is_scalar(item) for _, item in items):
                found.append((path, value))
                return None
        return [((path + step, depth + 1), item) for step, item in items]

    walk((name, 0), value, visit)
    return found


def _is_scalar(value: Any) -> bool:
    return type(value) in SCALARS or isinstance(value, np.generic | numbers.Number)


def _items(value: Any, user: UserCode) -> Parts:
    if isinstance(value, list | tuple | deque):
        first = max(len(value) - _MOST_ITEMS, 0)
        return [(f"[{index}]", value[index]) for index in range(first, len(value))]
    if isinstance(value, dict):
        if len(value) > _MOST_ITEMS and all(map(_is_scalar, value.values())):
            return [("", [value[key] for key in sorted(value, key=repr)])]
        return [(f"[{key!r}]", item) for key, item in list(value.items())[-_MOST_ITEMS:] if type(key) in SCALARS]
    if isinstance(value, SimpleNamespace) or user.owns_module(type(value).__module__):
        return [(f".{key}", item) for key, item in getattr(value, "__dict__", {}).items()]
    return framework_of(value).parts(value) or []


def look_at(data: Any, before: Value | None, keep: bool) -> Value | None:
    """None if the data is as it was `before`, or cannot be read."""
    if _is_scalar(data):
        mark = type(data), hex(data) if type(data) is int else data.tobytes() if hasattr(data, "dtype") else repr(data)
        return None if before and before.digest == mark else Value(mark, None, data)
    try:
        with framework_of(data).looking_at(data) if is_array(data) else nullcontext(data) as readable:
            leaves = flatten(readable)
    except (WorkbenchError, RuntimeError):
        return None
    leaves = [leaf.on_host() if leaf.nbytes <= _SMALL_BYTES else leaf for leaf in leaves]
    digest = tuple((leaf.layout, leaf_digest(leaf)) for leaf in leaves)
    if before and before.digest == digest:
        return None
    whole = leaves if len(leaves) == 1 else merged(leaves)
    shape = leaves[0].shape if len(leaves) == 1 and leaves[0].shape else None
    return Value(digest, id(data), whole[0].copy() if keep and len(whole) == 1 else None, shape)
