"""Replaces library functions for the length of one call, without disturbing the rest of the process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from workbench.core.references import References
from workbench.core.values.nested import rebind

_thread = threading.local()


@contextmanager
def unpatched() -> Iterator[None]:
    """For our own work in the middle of a call."""
    before, _thread.unpatched = getattr(_thread, "unpatched", False), True
    try:
        yield
    finally:
        _thread.unpatched = before


class CallThreads:
    """The threads that work for one call: its own, those that they start, and a pool's while it runs their tasks."""

    def __init__(self) -> None:
        self.caller = threading.current_thread()
        self._members = {self.caller}

    def has_this_one(self) -> bool:
        """A library's native thread, such as autograd's, cannot be told apart, and counts."""
        thread = vars(threading)["_active"].get(threading.get_ident())
        return thread in self._members or thread is None or isinstance(thread, vars(threading)["_DummyThread"])

    def follow(self, patches: Patches) -> None:
        usual_submit = ThreadPoolExecutor.submit

        def start(original: Callable[..., None], thread: threading.Thread) -> None:
            self._members.add(thread)
            original(thread)

        def submit(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            return usual_submit(pool, self._run_task, self.has_this_one(), work, *args, **kwargs)

        patches.replace(threading.Thread, "start", start)
        patches.assign(ThreadPoolExecutor, "submit", submit)

    def _run_task(self, is_the_calls: bool, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """It stays so after the task, while the future gets its result."""
        (self._members.add if is_the_calls else self._members.discard)(threading.current_thread())
        return work(*args, **kwargs)


class Patches(ExitStack):
    """`imports` holds the user's own names for library functions, by the id of the function."""

    def __init__(self, imports: dict[int, list[References]], threads: CallThreads) -> None:
        super().__init__()
        self._imports, self._threads, self.caller = imports, threads, threads.caller

    def in_call(self) -> bool:
        """Whether this thread works for the call. A notebook has other threads, which must notice nothing."""
        return self._threads.has_this_one() and not getattr(_thread, "unpatched", False)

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
