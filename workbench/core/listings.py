"""Decides the order in which folders are listed. A script imports this before its first line."""

from __future__ import annotations

import functools
import os
import random
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from workbench.core.watching import watch

LISTERS = ("listdir", "scandir")
"""The functions of `os` through which `glob`, `os.walk` and `pathlib` list too."""
SORTED, REVERSED = 0, 1
"""Any other order is the seed of a shuffle."""

_OF_PACKAGES = ("importlib.metadata", "importlib_metadata", "pkg_resources", "pkgutil")
_SYSTEM = re.compile(r"/(proc|sys|dev(?!/shm)|etc|lib|usr/(local/)?(lib|cuda))\b")


def sorted_listings() -> ExitStack:
    """Have `os.listdir`, `os.scandir`, `os.walk`, `glob` and `pathlib` give a folder's entries sorted by name.

    Call it at the top of a script, or use it in a `with` statement. A name that was imported from `os` before keeps
    the order of the disk.

    Examples
    --------
    >>> import os
    >>> with sorted_listings():
    ...     os.listdir() == sorted(os.listdir())
    True
    """
    return ordering(lambda _: SORTED)


def ordering(choose: Callable[[Any], int | None]) -> ExitStack:
    """Until the result is closed, `choose` is given each folder that is listed. It gives the order, or None."""
    undo = ExitStack()
    for name in LISTERS:
        undo.callback(watch(os, name, functools.partial(listed, choose)))
        os.supports_fd.add(getattr(os, name))  # `shutil.rmtree` asks
        undo.callback(os.supports_fd.discard, getattr(os, name))
    return undo


def listed(choose: Callable[[Any], int | None], original: Any, path: Any = None) -> Any:
    found = original(path)
    if (order := choose(path)) is None:
        return found
    if isinstance(found, list):
        return _arranged(sorted(found), order)
    with found:
        return _Entries(_arranged(sorted(found, key=lambda entry: entry.name), order))


def is_of_data(path: Any) -> bool:
    """Whether a listing may be of the user's data, and is not Python's or a library's look at what is installed."""
    if isinstance(path, int):
        return False
    folder = os.path.abspath(os.fsdecode(path or os.curdir))
    is_installed = "-packages" in folder or folder.startswith(sysconfig.get_path("stdlib"))
    if is_installed or _SYSTEM.match(folder):
        return False
    frame: Any = sys._getframe(1)
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(_OF_PACKAGES):
        frame = frame.f_back
    return frame is None


def _arranged(items: list[Any], order: int) -> list[Any]:
    if order == REVERSED:
        items.reverse()
    elif order != SORTED:
        random.Random(order).shuffle(items)
    return items


class _Entries:
    """Stands for what `os.scandir` returns."""

    def __init__(self, entries: list[os.DirEntry[Any]]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[os.DirEntry[Any]]:
        return self

    def __next__(self) -> os.DirEntry[Any]:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
