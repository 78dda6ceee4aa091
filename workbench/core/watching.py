"""Has the calls of a library's function go through a watcher, which gets the original first."""

from __future__ import annotations

import ctypes
import functools
import gc
import pkgutil
from collections.abc import Callable
from types import ClassMethodDescriptorType, ModuleType
from typing import Any


def watch(owner: type | ModuleType, name: str, watcher: Callable[..., Any]) -> Callable[[], None]:
    """Give the function that undoes it."""
    original = getattr(owner, name)
    if isinstance(owner, ModuleType):
        setattr(owner, name, _WatchedFunction(f"{owner.__name__}:{name}", original, watcher))
    else:
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: watcher(original, *args, **kwargs)))
    return functools.partial(setattr, owner, name, original)


def watch_compiled_method(owner: type, name: str, watcher: Callable[..., Any]) -> None:
    """As `watch`, for good, on a class that refuses new attributes. A subclass in its place would get into pickles."""
    (attributes,) = gc.get_referents(vars(owner))
    is_of_the_class = isinstance(attributes.get(name), ClassMethodDescriptorType)
    original = attributes[name] if is_of_the_class else getattr(owner, name)
    watched = functools.wraps(original)(lambda *args, **kwargs: watcher(original, *args, **kwargs))
    attributes[name] = classmethod(watched) if is_of_the_class else watched
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


class _WatchedFunction:
    """Like `random.random`, it can be pickled, and does not become a method where a class holds it."""

    def __init__(self, path: str, original: Callable[..., Any], watcher: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._path, self._original, self._watcher = path, original, watcher

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._watcher(self._original, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._path,)
