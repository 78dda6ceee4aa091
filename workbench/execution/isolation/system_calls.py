"""The calls of Linux that Python's `os` lacks."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

_LIBC = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | str | Path | None) -> int:
    """Call a function of the C library, and raise its error."""
    converted = (
        ctypes.c_ulong(value) if isinstance(value, int) else None if value is None else os.fsencode(value)
        for value in arguments
    )
    if not hasattr(_LIBC, name):
        raise OSError(0, f"this system has no {name}")
    result: int = getattr(_LIBC, name)(*converted)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
