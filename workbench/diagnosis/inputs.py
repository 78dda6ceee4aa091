"""Other values for the floats that a call reads, chosen so that rounding behaves differently."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.core.arrays import Array, is_torch, on_device, to_host
from workbench.core.bits import format_of, is_float
from workbench.core.devices import wait_for_gpu
from workbench.diagnosis.bench import Bench
from workbench.diagnosis.controls.holders import identity, rebind
from workbench.diagnosis.controls.memory import on_device_of, view_of
from workbench.diagnosis.subject import Conditions

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]

_LEAST_LIST_LENGTH = 4
_LARGEST_COUNT = 1 << 12  # whole numbers up to this are counts or labels, and sum exactly as they are
_MOST_ADDENDS = 1 << 19  # times the largest level, this leaves spare digits in a float32
_SAMPLE = 1 << 16


class Inputs:
    """Each method gives the held conditions with other inputs, or None where there is nothing to change."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._held = bench.held
        self._start = self._held.start or bench.cold
        self._start.restore()
        views = (view_of(array) for _, array in self._start.reach.arrays)
        self._floats = [view for view in views if view is not None and is_float(view.dtype)]
        self._floats += [np.array(contents) for _, contents in self._start.reach.holders if _is_float_list(contents)]
        glimpses = [_glimpse(_on_host(view)) for view in self._floats]
        inexact = [glimpse for glimpse in glimpses if not _is_whole(glimpse)]
        self.are_exact = not inexact
        self.addend = min(map(_typical, inexact), default=0.0)
        """The size of a typical value, in the array where that is least."""
        self.quantum = min([1.0, *map(_quantum, inexact)])
        self.mantissa_bits = min((format_of(view.dtype).mantissa_bits for view in self._floats), default=52)

    def exact(self) -> Conditions | None:
        """Small multiples of a power of two, drawn afresh, so that duplicates still differ and sums are exact."""

        def draw(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
            levels = random.integers(1, 4, values.shape, np.uint8)
            if values.size > _MOST_ADDENDS:
                levels *= random.random(values.shape, np.float32) < _MOST_ADDENDS / values.size
            return np.sign(values) * levels * _quantum(_glimpse(values))

        return self._changed("exactly summable inputs", draw)

    def perturbed(self) -> Conditions | None:
        """Each value shrunk by up to a quarter. That parts near-equal values and spoils exact cancellation."""
        return self._changed(
            "perturbed inputs", lambda values, random: values * (1 - random.random(values.shape, values.dtype) / 4)
        )

    def zero(self) -> Conditions | None:
        return self._changed("zero inputs", lambda values, _: np.zeros_like(values))

    def wider(self) -> Conditions | None:
        """The same values as float64. A raw kernel would read them as something else."""
        if self.mantissa_bits == 52 or self._start.reach.has_raw_kernels:
            return None
        subject = self._bench.subject
        self._start.restore()
        wider = {identity(array): _widened(array) for _, array in self._start.reach.arrays}
        rebind(self._start.reach.array_holders, wider)
        return replace(self._held, label="float64 inputs", start=subject.capture())

    def include(self, values: np.ndarray) -> np.ndarray:
        """Which of these are among the inputs."""
        self._start.restore()
        found = np.zeros(values.shape, bool)
        for lanes in (_lanes(_on_host(view)) for view in self._floats) if values.size else ():
            found |= np.isin(values, lanes[(lanes >= values.min()) & (lanes <= values.max())].astype(np.float64))
        return found

    def _changed(self, label: str, change: Change) -> Conditions | None:
        if self.are_exact:
            return None
        subject, random = self._bench.subject, np.random.default_rng(0)

        def changed(values: np.ndarray) -> np.ndarray:
            if values.dtype.kind == "c":
                return changed(values.real) + 1j * changed(values.imag)
            if _is_whole(_glimpse(values)):
                return values
            values = values.astype(np.float64 if values.itemsize == 8 else np.float32, copy=False)
            with np.errstate(invalid="ignore"):
                return np.where(np.isfinite(values), change(values, random), values)

        subject.stage(replace(self._held, guard_all=True))
        moved = subject.capture()
        originals = {identity(array) for _, array in self._start.reach.arrays}
        for region in moved.regions:
            # An array that could not be moved is still the user's own.
            if not any(identity(array) in originals for array in region.arrays):
                for layout in (layout for layout in region.layouts if is_float(layout.dtype)):
                    _overwrite(layout.view(_writeable(region.raw)), changed)
        for holder, contents in moved.reach.holders:
            if isinstance(holder.target, list) and _is_float_list(contents):
                holder.write(list(map(type(contents[0]), changed(np.array(contents)))))
        wait_for_gpu()
        return replace(self._held, label=label, start=subject.capture())


def _writeable(raw: Array) -> Array:
    if on_device(raw) or raw.flags.writeable:
        return raw
    holder: Any = raw.base  # the copy is ours, though its arrays say that they are read-only
    holder.__array_interface__["data"] = (raw.ctypes.data, False)
    return np.asarray(holder)


def _overwrite(view: Array, changed: Callable[[np.ndarray], np.ndarray]) -> None:
    with on_device_of(view):
        target = _portable(view)
        values = changed(_on_host(view)).astype(view.dtype).view(target.dtype)
        target[...] = sys.modules["cupy"].asarray(values) if on_device(view) else values


def _portable(view: Array) -> Array:
    """CuPy cannot copy every kind of half, but it can copy their bits."""
    return view.view(np.uint16) if view.itemsize == 2 else view


def _on_host(view: Array) -> np.ndarray:
    return to_host(_portable(view)).view(view.dtype)


def _widened(array: Any) -> Any:
    view = view_of(array)
    if view is None or not is_float(view.dtype):
        return array
    wide = "complex128" if view.dtype.kind == "c" else "float64"
    return array.to(getattr(sys.modules["torch"], wide)) if is_torch(array) else array.astype(wide)


def _is_float_list(contents: list[Any]) -> bool:
    return len(contents) >= _LEAST_LIST_LENGTH and all(isinstance(item, float | np.floating) for item in contents)


def _lanes(values: np.ndarray) -> np.ndarray:
    flat = values.ravel()
    return np.concatenate([flat.real, flat.imag]) if flat.dtype.kind == "c" else flat


def _glimpse(values: np.ndarray) -> np.ndarray:
    """An even sample of the numbers that are not zero."""
    lanes = _lanes(values)
    sample = lanes[:: lanes.size // _SAMPLE + 1].astype(np.float64)
    return sample if sample.any() else lanes[lanes != 0][:_SAMPLE].astype(np.float64)


def _sizes(values: np.ndarray) -> np.ndarray:
    return np.abs(values[np.isfinite(values) & (values != 0)])


def _is_whole(values: np.ndarray) -> bool:
    sizes = _sizes(values)
    return bool((sizes == np.floor(sizes)).all() and sizes.max(initial=0) <= _LARGEST_COUNT)


def _typical(values: np.ndarray) -> float:
    return float(np.median(_sizes(values)))


def _quantum(values: np.ndarray) -> float:
    """Three of these stay below the largest value, which may be a bound that the code relies on."""
    top = min(float(_sizes(values).max()), 4 * _typical(values))
    return math.ldexp(1, math.frexp(top)[1] - 3)
