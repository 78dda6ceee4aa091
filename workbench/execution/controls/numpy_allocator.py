"""Fills the memory that NumPy allocates in C, such as the result of a ufunc with `where=` and no `out=`.

This goes through NumPy's C interface for allocators (NEP 49). It is used in child processes only, since an
interrupt inside the callback could not be survived.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from workbench.core.versions import release
from workbench.execution.controls.patterns import GUARD_BYTES, ZERO, Pattern
from workbench.execution.targets.target import CannotRun

_NUMPY_MAJOR = 2
_SET_HANDLER, _GET_HANDLER = 304, 305  # places in NumPy's table of C functions, which is part of its ABI
_CAPSULE_NAME = b"mem_handler"

_Malloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_choosers: list[Callable[[], tuple[Pattern, Pattern] | None]] = []


class _Handler(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


@contextmanager
def filling(choose: Callable[[], tuple[Pattern, Pattern] | None]) -> Iterator[None]:
    """For each allocation of this thread, `choose` gives the pattern to fill it with, and one for a band after it."""
    if release(np.__version__)[0] != _NUMPY_MAJOR:
        raise CannotRun(f"The workbench knows the allocator of NumPy {_NUMPY_MAJOR}, and this is {np.__version__}.")
    set_handler, capsule, _ = _handler()
    _choosers.append(choose)
    previous = set_handler(capsule)
    try:
        yield
    finally:
        set_handler(previous)
        _choosers.pop()


@functools.cache
def _handler() -> tuple[Callable[[Any], Any], Any, Any]:
    """NumPy's own handler with another `malloc`. Arrays refer to it for life, so it is kept for good."""
    obj, pointer, text = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p
    unwrap = ctypes.PYFUNCTYPE(pointer, obj, text)(("PyCapsule_GetPointer", ctypes.pythonapi))
    wrap = ctypes.PYFUNCTYPE(obj, pointer, text, pointer)(("PyCapsule_New", ctypes.pythonapi))
    extension = importlib.import_module("numpy._core._multiarray_umath")
    table = ctypes.cast(unwrap(extension._ARRAY_API, None), ctypes.POINTER(pointer))
    usual = _Handler.from_address(unwrap(ctypes.PYFUNCTYPE(obj)(table[_GET_HANDLER])(), _CAPSULE_NAME))
    usual_malloc = _Malloc(usual.malloc)

    @_Malloc
    def malloc(context: int, size: int) -> int | None:
        patterns = _choosers[-1]() if _choosers else None
        if patterns is None:
            return usual_malloc(context, size)
        if block := usual_malloc(context, size + GUARD_BYTES):  # NumPy's `free` does not mind a larger block
            _paint(block, size, patterns[0])
            _paint(block + size, GUARD_BYTES, patterns[1])
        return block

    handler = _Handler.from_buffer_copy(usual)
    handler.malloc = ctypes.cast(malloc, pointer)
    capsule = wrap(ctypes.addressof(handler), _CAPSULE_NAME, None)
    return ctypes.PYFUNCTYPE(obj, obj)(table[_SET_HANDLER]), capsule, (handler, malloc)


def _paint(address: int, size: int, pattern: Pattern) -> None:
    if pattern == ZERO:
        ctypes.memset(address, 0, size)
    else:
        ctypes.memmove(address, pattern.word.to_bytes(8, "little") * (size // 8 + 1), size)
