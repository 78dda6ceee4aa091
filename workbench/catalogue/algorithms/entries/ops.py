"""Each of `workbench.ops`, to be run at any level and launch shape."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench import ops
from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.entries.cupy_cumsum import precise_cumsum
from workbench.catalogue.algorithms.entries.scatter_add import BINS, atomics_twin, precise_bins
from workbench.catalogue.algorithms.entries.sums import atomic_twin, exact_sum
from workbench.catalogue.algorithms.inputs import floats, index_and_values, one_float_array
from workbench.catalogue.algorithms.look_back import TILE, look_back_scan
from workbench.catalogue.algorithms.parameters import BLOCK, FLOAT_INPUT, GRID, Parameter
from workbench.catalogue.algorithms.trial import Trial
from workbench.core.arrays import Array
from workbench.core.cuda import nvrtc
from workbench.core.devices import Device
from workbench.ops.launch import forced_shape
from workbench.ops.operands import LEVELS

_DETERMINISM = Parameter("determinism", "gpu_to_gpu", "The guarantee to ask for", LEVELS)
_LENGTH = Parameter("length", 100_000, "Elements in a segment", high=1 << 30)
_OPTIMIZE = Parameter("optimize", "memory", "Fewest bytes, or fewest calls", ("memory", "compute"), launch=True)


def _compose(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.stack([a[:, 0] * b[:, 0], a[:, 1] * b[:, 0] + b[:, 1]], axis=1)


AFFINE = ops.Operator(nvrtc.source("catalogue/affine.cuh"), _compose, identity=[1, 0])


def _offsets(p: SimpleNamespace, like: Array) -> Array:
    return np.minimum(np.arange(0, p.size + p.length, p.length, like=like), p.size)


def _maps(p: SimpleNamespace, device: Device) -> tuple[Array]:
    """Maps y → a·y + b. Each a is 1 or just below, so that a long recurrence remembers its start."""
    added = floats(p, device)
    return (np.stack([1 - (added > 0.75).astype(p.dtype) * 2**-20, added], axis=1),)


def _segmented(make_inputs: Callable[..., tuple[Array]]) -> Callable[[SimpleNamespace, Device], tuple[Array, Array]]:
    def with_offsets(p: SimpleNamespace, device: Device) -> tuple[Array, Array]:
        (items,) = make_inputs(p, device)
        return items, _offsets(p, items)

    return with_offsets


def _keyed(p: SimpleNamespace, device: Device) -> tuple[Array, Array]:
    values = floats(p, device)
    return np.arange(p.size, dtype=np.int32, like=values) // p.length, values


def _looking_back(compute: Callable[..., Any]) -> Callable[..., Trial]:
    """A model of `not_guaranteed`: `compute` gets a scan whose look-back races."""
    return lambda p, rng, *inputs: Trial(lambda: compute(p, lambda x, op=None: look_back_scan(x, op, rng), *inputs))


def _by_segment(p: SimpleNamespace, scan: Callable[..., np.ndarray], items: np.ndarray) -> np.ndarray:
    offsets = _offsets(p, items)
    if p.length <= TILE:  # too few tiles for their order to matter
        return ops.segmented_sum(items, offsets)
    return np.stack([scan(segment)[-1] for segment in np.split(items, offsets[1:-1])])


def _entry(
    name: str,
    description: str,
    make_inputs: Callable[[SimpleNamespace, Device], tuple[Array, ...]],
    options: Callable[[SimpleNamespace], dict[str, Any]] = lambda p: {},
    *extra: Parameter,
    racing_twin: Callable[..., Trial] | None = None,
    right_answer: Callable[..., Any] | None = None,
    settings: tuple[dict[str, Any], ...] = (),
) -> Algorithm:
    def call(p: SimpleNamespace, *inputs: Array) -> Any:
        with forced_shape(p.grid, p.block):
            return getattr(ops, name)(*inputs, **options(p), determinism=p.determinism)

    def on_gpu(p: SimpleNamespace, *inputs: Array) -> Trial:
        return Trial(lambda: call(p, *inputs))

    def twin(p: SimpleNamespace, rng: np.random.Generator, *inputs: np.ndarray) -> Trial:
        racing = racing_twin if p.determinism == "not_guaranteed" else None
        return Trial(racing(p, rng, *inputs).call) if racing else on_gpu(p, *inputs)

    return Algorithm(
        name=f"ops_{name}",
        title=f"wb.ops.{name}",
        group="Deterministic ops",
        description=description,
        guarantee="gpu_to_gpu",
        parameters=(_DETERMINISM, dataclasses.replace(GRID, default=396), BLOCK, *extra, *FLOAT_INPUT),
        make_inputs=make_inputs,
        on_gpu=on_gpu,
        twin=twin,
        right_answer=right_answer,
        recorded_settings=({}, {"grid": 7, "block": 64}, {"determinism": "not_guaranteed"}, *settings),
    )


ALGORITHMS = (
    _entry(
        "sum",
        "The exact sum, rounded once. With not_guaranteed, blocks add with float atomics.",
        one_float_array,
        racing_twin=lambda p, rng, values: atomic_twin(SimpleNamespace(**vars(p), items_per_thread=4), rng, values),
        right_answer=exact_sum,
    ),
    _entry("min", "The least element; no order can change it.", one_float_array, right_answer=lambda p, x: x.min()),
    _entry("max", "The greatest element; no order can change it.", one_float_array, right_answer=lambda p, x: x.max()),
    _entry(
        "cumsum",
        "A running sum in a tree that positions alone decide. With not_guaranteed, the usual look-back.",
        one_float_array,
        racing_twin=_looking_back(lambda p, scan, values: scan(values)),
        right_answer=precise_cumsum,
    ),
    _entry(
        "scan",
        "A linear recurrence, as a scan of affine maps, which do not commute.",
        _maps,
        lambda p: {"op": AFFINE, "optimize": p.optimize},
        _OPTIMIZE,
        racing_twin=_looking_back(
            lambda p, scan, maps: (scan if p.optimize == "memory" else ops.scan)(maps, AFFINE),
        ),
        settings=({"optimize": "compute"},),
    ),
    _entry(
        "reduce",
        "Many affine maps, composed into one in their order.",
        _maps,
        lambda p: {"op": AFFINE},
    ),
    _entry(
        "segmented_sum",
        "The sum of each segment, in the same tree at every level.",
        _segmented(one_float_array),
        lambda p: {},
        _LENGTH,
    ),
    _entry(
        "segmented_reduce",
        "The affine maps of each segment, composed into one.",
        _segmented(_maps),
        lambda p: {"op": AFFINE},
        _LENGTH,
    ),
    _entry(
        "reduce_by_key",
        "The sum of each run of equal keys. With not_guaranteed, short runs are stable and long ones vary.",
        _keyed,
        lambda p: {},
        _LENGTH,
        racing_twin=_looking_back(lambda p, scan, keys, values: (keys[:: p.length], _by_segment(p, scan, values))),
        settings=({"determinism": "not_guaranteed", "length": 16},),
    ),
    _entry(
        "scatter_add",
        "Each bin is the exact sum of its addends, rounded once. With not_guaranteed, float atomics.",
        index_and_values,
        lambda p: {"size": p.bins},
        BINS,
        racing_twin=atomics_twin,
        right_answer=precise_bins,
    ),
    _entry(
        "histogram_even",
        "Counts in equal bins from -4 to 4. Integer atomics give the same counts at every level.",
        one_float_array,
        lambda p: {"bins": p.bins, "lower": -4, "upper": 4},
        dataclasses.replace(BINS, default=256, high=1 << 24),
    ),
)
