"""Finds and copies the arrays among a function's arguments. Copies keep strides, aliasing and alignment."""

from __future__ import annotations

import copy
import ctypes
import dataclasses
import random
import sys
from collections import UserDict, UserList, deque
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from workbench.core.arrays import Array, is_array, is_cupy, is_torch
from workbench.core.outputs import children

T = TypeVar("T")

ALIGNMENT = 256
"""A copy's address equals the original's modulo this; libraries choose their kernels by alignment."""

_COPIED_WHOLE = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random, bytearray, set)
_SEQUENCES = (list, deque, UserList)


def find_arrays(value: Any, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Each distinct array in nested tuples, lists, dicts and dataclasses, with its path."""
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    if is_array(value):
        seen.add(id(value))
        yield path, value
    elif items := children(list(value) if isinstance(value, deque | UserList) else value):
        seen.add(id(value))
        for step, item in items:
            yield from find_arrays(item, path + step, seen)


def copy_arguments(arguments: T) -> T:
    """Copy the containers, arrays and random generators in `arguments`; anything else is shared.

    A plain deep copy would split views of one buffer, and crashes on a CUDA stream.
    """
    arrays = [array for _, array in find_arrays(arguments)]
    copies: dict[int, Any] = {}
    for group in overlapping_groups([array for array in arrays if _is_plain_memory(array)]):
        copies.update(_copy_group(group))
    storages: dict[int, Any] = {}
    for array in arrays:
        if is_torch(array):
            copies[id(array)] = _copy_tensor(array, storages)
        elif isinstance(array, np.ndarray) and id(array) not in copies:
            copies[id(array)] = copy.deepcopy(array)
    return rebuild(arguments, copies)


def rebuild(value: Any, replacements: dict[int, Any]) -> Any:
    """New containers around the same items, with each item whose id is in `replacements` replaced."""
    if id(value) in replacements:
        return replacements[id(value)]
    if isinstance(value, tuple):
        items = [rebuild(item, replacements) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(type(value), "_make", type(value))(items)
    if isinstance(value, _COPIED_WHOLE) and not isinstance(value, random.SystemRandom):  # which has no state
        return replacements.setdefault(id(value), copy.deepcopy(value))
    if isinstance(value, MappingProxyType):
        contents: dict[Any, Any] = {}
        proxy = replacements[id(value)] = MappingProxyType(contents)
        contents.update((key, rebuild(item, replacements)) for key, item in value.items())
        return proxy
    if isinstance(value, (*_SEQUENCES, dict, UserDict)):
        new = replacements[id(value)] = copy.copy(value)
        for key, item in enumerate(value) if isinstance(value, _SEQUENCES) else value.items():
            if (rebuilt := rebuild(item, replacements)) is not item:  # a subclass may be read-only
                new[key] = rebuilt
        return new
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = replacements[id(value)] = copy.copy(value)
        for step, item in children(value) or ():
            object.__setattr__(record, step.removeprefix("."), rebuild(item, replacements))
        return record
    return value


def address(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def byte_span(array: Array) -> tuple[int, int]:
    """The addresses from the lowest byte that the array reaches to just past the highest."""
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return address(array) + below, address(array) + above + array.itemsize


def overlapping_groups(arrays: list[Array]) -> list[list[Array]]:
    """Arrays whose spans overlap, together. Host and device memory share one address space."""
    groups: list[list[Array]] = []
    end = 0
    for array in sorted(arrays, key=byte_span):
        low, high = byte_span(array)
        if not groups or low >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, high)
    return groups


def _is_plain_memory(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return type(array) in (np.ndarray, np.memmap) and array.size > 0 and not array.dtype.hasobject
    return is_cupy(array) and array.size > 0


def _copy_group(group: list[Array]) -> Iterator[tuple[int, Array]]:
    low, high = byte_span(group[0])[0], max(byte_span(array)[1] for array in group)
    if isinstance(group[0], np.ndarray):
        buffer = np.empty(high - low + ALIGNMENT, np.uint8)
        skip = (low - address(buffer)) % ALIGNMENT
        ctypes.memmove(address(buffer) + skip, low, high - low)
        for array in group:
            view = np.ndarray(array.shape, array.dtype, buffer, skip + address(array) - low, array.strides)
            view.flags.writeable = array.flags.writeable
            yield id(array), view
        return
    cupy = sys.modules["cupy"]
    with group[0].device as device:
        device.synchronize()
        memory = cupy.cuda.alloc(high - low + ALIGNMENT)
        memory += (low - memory.ptr) % ALIGNMENT
        memory.copy_from_device(group[0].data + (low - address(group[0])), high - low)
        device.synchronize()  # the function may read the copy from any stream
        views = [cupy.ndarray(a.shape, a.dtype, memory + (address(a) - low), a.strides) for a in group]
    yield from zip(map(id, group), views, strict=True)


def _copy_tensor(tensor: Any, storages: dict[int, Any]) -> Any:
    """PyTorch's own deep copy keeps strides and shared storage, but refuses a tensor inside a graph."""
    leaf = tensor if tensor.is_leaf else tensor.detach().requires_grad_()
    new = copy.deepcopy(leaf, storages)
    if new.is_cuda:
        sys.modules["torch"].cuda.synchronize(new.device)
    return new
