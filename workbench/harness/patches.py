"""Replaces library functions for the length of one call, without disturbing the rest of the process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import thread as pools
from contextlib import ExitStack, contextmanager
from typing import Any

from workbench.core.references import References
from workbench.values.nested import rebind

_thread = threading.local()


@contextmanager
def unpatched() -> Iterator[None]:
    """For our own work in the middle of a call."""
    before, _thread.unpatched = getattr(_thread, "unpatched", False), True
    try:
        yield
    finally:
        _thread.unpatched = before


class Patches(ExitStack):
    """`imports` holds the user's own names for library functions, by the id of the function."""

    def __init__(self, imports: dict[int, list[References]]) -> None:
        super().__init__()
        self._imports = imports
        self.caller = threading.current_thread()
        others = set(threading.enumerate()) - {self.caller, *pools._threads_queues}
        self._bystanders = {thread.ident for thread in others}

    def in_call(self) -> bool:
        """Whether this thread works for the call. A notebook has other threads, which must notice nothing."""
        return threading.get_ident() not in self._bystanders and not getattr(_thread, "unpatched", False)

    def replace(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        """Route `owner.name(...)` to `replacement(original, ...)`, also where it was imported by name."""
        original = getattr(owner, name)

        def patched(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs) if self.in_call() else original(*args, **kwargs)

        self.assign(owner, name, patched)
        if places := self._imports.get(id(original)):
            self.callback(rebind, places, {id(patched): original})
            rebind(places, {id(original): patched})

    def assign(self, owner: Any, name: str, value: Any) -> None:
        self.callback(_put_back, owner, name, vars(owner).get(name))
        setattr(owner, name, value)


def _put_back(owner: Any, name: str, original: Any) -> None:
    if original is not None:
        setattr(owner, name, original)
    elif name in vars(owner):  # it was inherited
        delattr(owner, name)
