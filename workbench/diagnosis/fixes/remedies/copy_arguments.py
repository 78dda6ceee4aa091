"""Gives each call its own copy of the arguments."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Mapping
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any

import numpy as np

from workbench.core.frameworks import is_array
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import Change, Lines, Remedy, Situation

_WARNING = "# The caller's arguments stay as they were. Return any that a call is meant to update."
_CONSTANTS = (Number, str, bytes, bytearray, range, slice, type, Enum, PurePath, np.dtype)


def change(situation: Situation) -> Change | None:
    """A function that returns None has its result in its arguments, and a copy would take that away."""
    function = situation.function
    if function is None or situation.returns_none or not (function.args or function.kwargs):
        return None
    if not _is_data([function.args, function.kwargs], set()):
        return None
    return Change((Lines("", ("import copy",), each_call=(_WARNING, "args, kwargs = copy.deepcopy((args, kwargs))")),))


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


REMEDY = Remedy(
    "copy-arguments",
    "The caller no longer sees what a call does to its arguments.",
    change,
    frozenset({Cause.INPUT_MUTATION}),
)
