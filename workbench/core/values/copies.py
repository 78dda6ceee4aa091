"""Copies a function's arguments. Arrays keep their strides, aliasing and alignment."""

from __future__ import annotations

import copy
import dataclasses
import random
from collections import UserDict, UserList, deque
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import framework_of
from workbench.core.references import Attributes, Entries, Items, Origin, References
from workbench.core.values.nested import children, rebind, walk
from workbench.core.values.regions import regions_of

T = TypeVar("T")

_COPIED_WHOLE = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random, bytearray, set)


def copy_arguments(arguments: T) -> T:
    """Copy the containers, arrays and NumPy's and Python's random generators; anything else is shared.

    A plain deep copy would split views of one buffer, and crashes on a CUDA stream.
    """
    root = [arguments]
    places: list[References] = [Items(root, Origin())]
    copies: dict[int, Any] = {}
    memo: dict[int, Any] = {}
    movable = []

    def visit(origin: Origin, value: Any) -> list[tuple[Origin, Any]]:
        framework = framework_of(value)
        if framework.is_array(value):
            if (new := framework.copy(value, memo)) is not None:
                copies[id(value)] = new
            elif framework.rebuilder(value):
                movable.append((origin, value))
        elif isinstance(value, _COPIED_WHOLE) and not isinstance(value, random.SystemRandom):  # which has no state
            copies[id(value)] = copy.deepcopy(value)
        elif (place := _in_a_shallow_copy(value)) or isinstance(value, tuple):
            if place:
                copies[id(value)] = MappingProxyType(place.owner) if type(value) is MappingProxyType else place.owner
                places.append(place)
            return [(origin, item) for _, item in children(value) or ()]
        return []

    walk(Origin(), arguments, visit, seen={})
    wait_for_gpu()
    for region in regions_of(movable):
        copies |= {id(old): new for old, new in region.arrays_on(region.copy())}
    wait_for_gpu()  # the function may read the copies from any stream
    rebind(places, copies, id)
    return root[0]


def with_replaced(value: T, replacements: dict[int, Any]) -> T:
    """The value in new containers, with other items in place of those that have these ids. All else is shared."""
    root, copies = [value], dict(replacements)
    places: list[References] = [Items(root, Origin())]

    def visit(origin: Origin, value: Any) -> list[tuple[Origin, Any]]:
        if place := _in_a_shallow_copy(value):
            copies[id(value)] = place.owner
            places.append(place)
        return [(origin, item) for _, item in children(value) or ()]

    walk(Origin(), value, visit, seen={})
    rebind(places, copies, id)
    return root[0]


def _in_a_shallow_copy(value: Any) -> References | None:
    if isinstance(value, list | deque | UserList):
        return Items(copy.copy(value), Origin())
    if isinstance(value, dict | UserDict | MappingProxyType):
        return Entries(dict(value) if isinstance(value, MappingProxyType) else copy.copy(value), Origin())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return Attributes(copy.copy(value), [field.name for field in dataclasses.fields(value)], Origin())
    return None
