"""Keeps all that a function can reach from being changed for good, and names what it cannot keep."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from workbench.core.devices import context_is_alive
from workbench.core.frameworks import framework_of
from workbench.core.phrases import listed
from workbench.core.references import Origin
from workbench.core.values.iterators import Rewindable
from workbench.core.values.nested import rebind
from workbench.core.values.reachable import ReachableState
from workbench.core.values.snapshot import Snapshot

_ONE_AT_A_TIME = threading.RLock()  # two at once would take each other's patches and changes for the user's
_STRAGGLER_SECONDS = 1.0


class Protection(ExitStack):
    """`begin` saves what `find` gives, and leaving the context puts it back, also after an exception."""

    def __init__(self, find: Callable[[], ReachableState]) -> None:
        super().__init__()
        self._find = find
        self._original: Snapshot | None = None
        self._iterators: list[tuple[Origin, Rewindable]] = []
        self._unprotected: list[Origin] = []

    def begin(self) -> Snapshot:
        """Returns the state to start a run from. In it, iterators have stand-ins that can be wound back."""
        self.enter_context(_ONE_AT_A_TIME)
        original = self._original = Snapshot(self._find())
        self.callback(self._end, original, set(threading.enumerate()))
        self._iterators = [(origin, Rewindable(iterator)) for origin, iterator in original.reachable.iterators]
        if not self._iterators:
            return original
        places = (place for place, _ in original.reachable.references)
        rebind(places, {id(stand_in.iterator): stand_in for _, stand_in in self._iterators})
        return Snapshot(self._find())

    @contextmanager
    def call(self) -> Iterator[None]:
        """The call gets copies of the arrays that it could delete, since no snapshot brings those back."""
        if self._original is None or not self._original.donatable:
            yield
            return
        reachable = self._find()
        frameworks = ((framework_of(array), array) for _, array in reachable.arrays)
        spares = [(array, each.copy(array, {})) for each, array in frameworks if each.can_be_donated(array)]
        rebind(reachable.array_references, {id(array): spare for array, spare in spares})
        try:
            yield
        finally:
            rebind(reachable.array_references, {id(spare): array for array, spare in spares})

    @property
    def notes(self) -> list[str]:
        self._find_unprotected()
        names = listed([f"`{path}`" for path in dict.fromkeys(origin.path for origin in self._unprotected)])
        return [f"Not protected: {names}. What the calls did to that could not be undone."] if names else []

    def _end(self, original: Snapshot, threads: set[threading.Thread]) -> None:
        _wait_for_stragglers(threads)
        original.restore(on_gpu=context_is_alive())
        self._find_unprotected()
        self._original, self._iterators = None, []  # frees the saved copies

    def _find_unprotected(self) -> None:
        if self._original is not None:
            advanced = (origin for origin, stand_in in self._iterators if stand_in.has_advanced)
            self._unprotected += [*self._original.unprotected, *advanced]


def _wait_for_stragglers(before: set[threading.Thread]) -> None:
    """A thread that the function did not join could write to an array after it is restored."""
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    for thread in set(threading.enumerate()) - before:
        if not thread.name.startswith(("ThreadPoolExecutor", "workbench")) and thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))
