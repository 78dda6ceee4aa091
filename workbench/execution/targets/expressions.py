"""Writes a value as the user would in their notebook or script, for the line of code that repeats a result."""

from __future__ import annotations

import inspect
import itertools
import math
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from workbench.core.privacy import plain

_LONGEST = 200
_MOST_ITEMS = 32
_DEEPEST = 2


def expression(value: Any, stand_in: str) -> str:
    """Code for `value`. If there is none, `stand_in`, numbered if that name means something else to the user."""
    return find_expression(value) or (unused_name(stand_in) if stand_in in _namespace() else stand_in)


def find_expression(value: Any) -> str | None:
    return _expression(value, _DEEPEST, quotes=False)


def unused_name(stem: str) -> str:
    names = (f"{stem}_{number}" for number in itertools.count(1))
    return next(name for name in names if name not in _namespace())


def _expression(value: Any, depth: int, quotes: bool) -> str | None:
    """Only keywords' texts are quoted: a result stores those anyway, and any other may be a secret."""
    if _is_literal(value) and (quotes or not isinstance(value, str)):
        return repr(value)
    variables = {name: held for name, held in _namespace().copy().items() if name.isidentifier() and name[0] != "_"}
    candidates = itertools.chain(
        (name for name, held in variables.items() if held is value),
        _attributes(value, variables),
        [_written_out(value, depth - 1, quotes)] if depth else [],
        (name for name, held in variables.items() if depth and _same(held, value, depth)),
    )
    return next(filter(None, candidates), None)


def _namespace() -> dict[str, Any]:
    """A notebook's variables are those of `__main__` too."""
    return vars(sys.modules["__main__"])


def _is_literal(value: Any) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    return (value is None or type(value) in (bool, int, str)) and plain(value) == value


def _is_module(value: Any) -> bool:
    return issubclass(type(value), ModuleType)  # isinstance would ask a proxy for its class, which may raise


def _attributes(value: Any, variables: dict[str, Any]) -> Iterator[str]:
    """Such as `model.forward`, `np.sum` and `wb.ops.sum`."""
    if not (callable(value) and isinstance(name := getattr(value, "__name__", None), str)):
        return
    modules = {variable: held for variable, held in variables.items() if _is_module(held)}
    for variable, held in variables.items():
        if inspect.ismethod(value) and held is value.__self__ and getattr(held, name, None) == value:
            yield f"{variable}.{name}"
    for variable, module in list(modules.items()):
        inner = ((part, held) for part, held in vars(module).copy().items() if _is_module(held))
        modules |= {
            f"{variable}.{part}": held
            for part, held in inner
            if vars(held).get("__name__") == f"{module.__name__}.{part}"
        }
    yield from (f"{path}.{name}" for path, module in modules.items() if vars(module).get(name) is value)


def _written_out(value: Any, depth: int, quotes: bool) -> str | None:
    if type(value) not in (tuple, list, dict) or len(value) > _MOST_ITEMS:
        return None
    if type(value) is dict:
        items = [_is_literal(key) and _expression(item, depth, True) for key, item in value.items()]
        text = "{" + ", ".join(f"{key!r}: {item}" for key, item in zip(value, items, strict=True)) + "}"
    else:
        items = [_expression(item, depth, quotes) for item in value]
        text = ", ".join(map(str, items))
        text = f"[{text}]" if type(value) is list else f"({text}{',' if len(value) == 1 else ''})"
    return text if all(items) and len(text) <= _LONGEST else None


def _same(held: Any, value: Any, depth: int) -> bool:
    """The verbs copy the containers that they are given, so those are known by their items."""
    if held is value or not depth:
        return held is value
    if type(held) is dict and type(value) is dict:
        return list(held) == list(value) and all(_same(held[key], value[key], depth - 1) for key in value)
    if type(held) in (tuple, list) and type(value) in (tuple, list) and len(held) == len(value):
        return all(_same(one, other, depth - 1) for one, other in zip(held, value, strict=True))
    return False
