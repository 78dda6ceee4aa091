"""The output of a function that returns None: its array arguments, and whatever else it has changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.core.arrays import on_device
from workbench.core.errors import WorkbenchError
from workbench.core.leaf import Leaf
from workbench.core.phrases import listed
from workbench.core.references import ABSENT
from workbench.core.values.nested import identity
from workbench.core.values.outputs import flatten_state
from workbench.core.values.reachable import ReachableState
from workbench.core.values.snapshot import differs


class Writes:
    """Tells by value what has changed since `watch`, so that arrays may be moved or copied meanwhile."""

    def __init__(self, name: str) -> None:
        self.known: set[str] = set()
        """The output's paths for what a first call wrote. These are compared each time, changed or not."""
        self._name = name
        self._before: dict[str, Leaf] | None = None
        self._arrays: dict[str, Any] | None = None
        self._external: list[str] = []
        self._has_room = True
        self._has_changed: bool | None = None

    def watch(self, reachable: ReachableState, arguments: Mapping[str, Any]) -> None:
        """`arguments` are the array arguments, by name."""
        try:
            self._before = {path: leaf.copy() for path, leaf in _state(reachable, arguments).items()}
        except MemoryError:
            self._has_room = False
        self._arrays = {origin.path: array for origin, array in reachable.arrays}
        unreadable = [path for path, leaf in (self._before or {}).items() if leaf.is_placeholder]
        paths = dict.fromkeys([*(origin.path for origin, _ in reachable.external), *unreadable])
        self._external = [f"`{path}`" for path in paths]

    def stop_watching(self) -> None:
        self._before = self._arrays = None

    def output(self, reachable: ReachableState, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """After a call that returned None."""
        written = {} if self._before is None else self._since(self._before, reachable, arguments)
        if not (arguments or written or self._has_changed):
            raise WorkbenchError(
                f"{self._name} returned None, has no array arguments and was not seen to change anything, so there "
                "is nothing to compare. Return its result, or pass the arrays that it writes as arguments."
            )
        if self._before is None and self._has_room:
            self.watch(reachable, arguments)  # from the next call on, at least
        self._has_changed = bool(self._has_changed or written)
        return {**arguments, **written}

    @property
    def notes(self) -> list[str]:
        if self._has_changed is None:
            return []
        compared = "its array arguments and what else it changed" if self._has_changed else "its array arguments"
        left_out = ["what it prints or writes to a file", *self._external]
        left_out += [] if self._has_room else ["its other state, for a copy of which there was no room"]
        return [f"{self._name} returned None, so {compared} were compared. Not compared: {listed(left_out)}."]

    def _since(
        self, before: dict[str, Leaf], reachable: ReachableState, arguments: Mapping[str, Any]
    ) -> dict[str, Leaf | None]:
        """By path, with None for what is gone."""
        now = _state(reachable, arguments)
        changed = {path for path in now.keys() | before.keys() if _differ(now.get(path), before.get(path))}
        if self._arrays is not None and self._has_changed is None:
            arrays = ((origin.path, array) for origin, array in reachable.arrays if not origin.is_argument)
            rebound = {path for path, array in arrays if identity(self._arrays.get(path)) != identity(array)}
            self.known |= {f"[{path!r}]" for path in changed | rebound}
        self._arrays = None
        kept = {path: leaf for path, leaf in now.items() if path in changed or f"[{path!r}]" in self.known}
        return kept | dict.fromkeys(sorted(path for path in changed - now.keys() if not _has_items(path, now)))


def _state(reachable: ReachableState, arguments: Mapping[str, Any]) -> dict[str, Leaf]:
    """All but the array arguments, which are compared whether they change or not."""
    variables = []
    for place in reachable.variables:
        contents = place.read()
        held = zip(place.steps(contents), contents, strict=True)
        variables += [
            (place.origin.path + step, item) for step, item in held if item is not ABSENT and item is not None
        ]
    wrapped = [(origin.path, value) for origin, value in reachable.objects + reachable.arrays]  # as by a decorator
    leaves, uses = {}, Counter[str]()
    for leaf in flatten_state(variables, wrapped, arguments):
        leaves[leaf.path + "'" * uses[leaf.path]] = leaf  # two scopes may use one name
        uses[leaf.path] += 1
    return leaves


def _differ(now: Leaf | None, before: Leaf | None) -> bool:
    if now is None or before is None or now.layout != before.layout or on_device(now.bits) != on_device(before.bits):
        return True
    return bool(now.size) and differs(now.bits.view(np.uint8), before.bits.view(np.uint8))


def _has_items(path: str, leaves: Mapping[str, Leaf]) -> bool:
    """As a list has that was empty."""
    return any(other.startswith((f"{path}[", f"{path}.")) for other in leaves)
