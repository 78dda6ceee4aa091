"""Other values for the floats that a call reads, chosen so that rounding behaves differently."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.core.arrays import Array, on_device, on_device_of, to_host
from workbench.core.bits import format_of, is_float
from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import framework_of
from workbench.core.values.nested import identity, rebind
from workbench.core.values.regions import memory_of
from workbench.diagnosis.causes.reasoning.variation import FloatInputs, InputChange
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.controls.restore import Restore
from workbench.execution.function_runner import FunctionRunner

Rewrite = Callable[[np.ndarray, np.random.Generator], np.ndarray]

_LEAST_LIST_LENGTH = 4
_LARGEST_COUNT = 1 << 12  # whole numbers up to this are counts or labels, and sum exactly as they are
_MOST_ADDENDS = 1 << 19  # times the largest level, this leaves spare digits in a float32
_SAMPLE = 1 << 16


def with_other_inputs(runner: FunctionRunner) -> Conditions | None:
    other = OtherInputs(runner).changed(InputChange.PERTURBED)
    return None if other is None or runner.is_fatal(other) or runner.run(other).error else other


class OtherInputs:
    def __init__(self, runner: FunctionRunner) -> None:
        self._runner, self._held = runner, runner.held()
        self._state = self._held[Restore].state
        self._state.restore()
        views = (memory_of(array) for _, array in self._state.reachable.arrays)
        self._floats = [view for view in views if view is not None and is_float(view.dtype)]
        self._floats += [np.array(items) for _, items in self._state.reachable.references if _is_float_list(items)]
        inexact = [sample for view in self._floats if not _is_whole(sample := _sample(_on_host(view)))]
        self.given = FloatInputs(
            are_exact=not inexact,
            addend=min(map(_typical, inexact), default=0.0),
            quantum=min([1.0, *map(_quantum, inexact)]),
            mantissa_bits=min((format_of(view.dtype).mantissa_bits for view in self._floats), default=52),
        )

    def changed(self, change: InputChange) -> Conditions | None:
        """The control with other inputs; None where there is nothing to change."""
        reachable = self._state.reachable
        if change is InputChange.WIDER:
            if self.given.mantissa_bits == 52 or reachable.has_raw_kernels:  # which would misread them
                return None
            self._state.restore()
            rebind(reachable.array_references, {identity(array): _widened(array) for _, array in reachable.arrays})
        elif self.given.are_exact:
            return None
        else:
            self._rewrite(_REWRITES[change])
        return self._held.plus(Restore(self._runner.target.snapshot()), treatment=change.value)

    def include(self, values: np.ndarray) -> np.ndarray:
        """Which of these are among the inputs."""
        self._state.restore()
        found = np.zeros(values.shape, bool)
        for lanes in (_lanes(_on_host(view)) for view in self._floats) if values.size else ():
            found |= np.isin(values, lanes[(lanes >= values.min()) & (lanes <= values.max())].astype(np.float64))
        return found

    def _rewrite(self, change: Rewrite) -> None:
        random = np.random.default_rng(0)

        def changed(values: np.ndarray) -> np.ndarray:
            if values.dtype.kind == "c":
                return changed(values.real) + 1j * changed(values.imag)
            if _is_whole(_sample(values)):
                return values
            values = values.astype(np.float64 if values.itemsize == 8 else np.float32, copy=False)
            with np.errstate(invalid="ignore"):
                return np.where(np.isfinite(values), change(values, random), values)

        self._runner.harness.stage(self._held.changed(GuardBands, everywhere=True))
        moved = self._runner.target.snapshot()
        originals = {identity(array) for _, array in self._state.reachable.arrays}
        for region in moved.regions:
            # An array that could not be moved is still the user's own.
            if region.movable and not any(identity(array) in originals for array in region.arrays):
                for layout in (layout for layout in region.layouts if is_float(layout.dtype)):
                    _overwrite(layout.view(_writeable(region.raw)), changed)
        for place, contents in moved.reachable.references:
            if isinstance(place.owner, list) and _is_float_list(contents):
                place.write(list(map(type(contents[0]), changed(np.array(contents)))))
        wait_for_gpu()


def _exactly_summable(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Small multiples of a power of two, drawn afresh, so that duplicates still differ."""
    levels = random.integers(1, 4, values.shape, np.uint8)
    if values.size > _MOST_ADDENDS:
        levels *= random.random(values.shape, np.float32) < _MOST_ADDENDS / values.size
    return np.sign(values) * levels * _quantum(_sample(values))


def _perturbed(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each shrunk by up to a quarter. That separates near-equal values and spoils exact cancellation."""
    return values * (1 - random.random(values.shape, values.dtype) / 4)


_REWRITES: dict[InputChange, Rewrite] = {
    InputChange.EXACT: _exactly_summable,
    InputChange.PERTURBED: _perturbed,
    InputChange.ZERO: lambda values, _: np.zeros_like(values),
}


def _writeable(raw: Array) -> Array:
    if on_device(raw) or raw.flags.writeable:
        return raw
    owner: Any = raw.base  # the copy is ours, though its arrays say that they are read-only
    owner.__array_interface__["data"] = (raw.ctypes.data, False)
    return np.asarray(owner)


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
    view = memory_of(array)
    if view is None or not is_float(view.dtype):
        return array
    return framework_of(array).cast(array, "complex128" if view.dtype.kind == "c" else "float64")


def _is_float_list(contents: list[Any]) -> bool:
    return len(contents) >= _LEAST_LIST_LENGTH and all(isinstance(item, float | np.floating) for item in contents)


def _lanes(values: np.ndarray) -> np.ndarray:
    flat = values.ravel()
    return np.concatenate([flat.real, flat.imag]) if flat.dtype.kind == "c" else flat


def _sample(values: np.ndarray) -> np.ndarray:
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
