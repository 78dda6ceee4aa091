"""Saves all that a call can reach, and restores it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device, on_device_of
from workbench.core.cuda import nvrtc
from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import framework_of, is_array
from workbench.core.frameworks.framework import OpaqueState
from workbench.core.references import Origin
from workbench.core.values.reachable import ReachableState
from workbench.core.values.regions import regions_of

Choice = Callable[[Origin], bool]


def everything(origin: Origin) -> bool:
    return True


def arguments(origin: Origin) -> bool:
    return origin.is_argument


def hidden(origin: Origin) -> bool:
    return not origin.is_argument


class Snapshot:
    def __init__(self, reachable: ReachableState) -> None:
        wait_for_gpu()
        self.reachable = reachable
        self.regions = regions_of(reachable.arrays)
        self._bytes = [
            (each, _copy(each.raw)) for each in self.regions if on_device(each.raw) or each.raw.flags.writeable
        ]
        self._states = [(origin, source, source.save()) for origin, source in reachable.states]
        self.donatable = [pair for pair in reachable.arrays if framework_of(pair[1]).can_be_donated(pair[1])]
        self._not_restored: dict[Origin, None] = {}
        wait_for_gpu()

    @property
    def unprotected(self) -> list[Origin]:
        """What could not be saved, and what `restore` has failed to put back."""
        unsaved = [origin for origin, source, state in self._states if state is None and source.seed is None]
        deleted = [origin for origin, array in self.donatable if not framework_of(array).can_be_donated(array)]
        return [*(origin for origin, _ in self.reachable.external), *unsaved, *deleted, *self._not_restored]

    @property
    def on_gpu(self) -> bool:
        return any(on_device(region.raw) for region in self.regions)

    def changes(self, chosen: Choice) -> list[Origin]:
        """What is no longer as it was."""
        return [origin for origin, _ in self._repairs(chosen, on_gpu=True)]

    def restore(self, chosen: Choice = everything, *, on_gpu: bool = True) -> None:
        """Write back what has changed, and nothing else. With `on_gpu` false, device memory is not touched."""
        for _, repair in self._repairs(chosen, on_gpu):
            repair()
        if on_gpu:
            wait_for_gpu()

    def _repairs(self, chosen: Choice, on_gpu: bool) -> Iterator[tuple[Origin, Callable[[], Any]]]:
        """Opaque states come last, since restoring the memory that one shares may restore it too."""
        for place, contents in self.reachable.references:
            if chosen(place.origin) and not place.holds(contents):
                yield place.difference(contents), partial(place.write, contents)
        for region, saved in self._bytes:
            if chosen(region.origin) and (on_gpu or not on_device(saved)) and differs(region.raw, saved):
                yield region.origin, partial(_write, region.raw, saved)
        for origin, source, state in self._states:
            if chosen(origin) and (on_gpu or not is_array(source.owner)) and source.save() != state:
                yield origin, partial(self._load, origin, source, state)

    def _load(self, origin: Origin, source: OpaqueState, state: Any) -> None:
        with suppress(Exception):  # not all that can be pickled takes its state back
            source.load(state)
        if source.save() != state:
            self._not_restored[origin] = None


def differs(a: Array, b: Array) -> bool:
    """For two ranges of bytes of one length, on one device."""
    if not on_device(a):
        word = np.uint8 if a.size % 8 else np.uint64
        return not np.array_equal(a.view(word), b.view(word))
    with a.device:
        answer, grid = sys.modules["cupy"].zeros(1, np.uint32), min(a.size // 4096 + 1, 4096)
        nvrtc.kernel("diagnosis/differs.cu", "differs")((grid,), (256,), (a, b, np.uint64(a.size), answer))
        return bool(answer.get()[0])


def _copy(raw: Array) -> Array:
    with on_device_of(raw):
        return raw.copy()


def _write(raw: Array, saved: Array) -> None:
    with on_device_of(saved):
        raw[:] = saved
