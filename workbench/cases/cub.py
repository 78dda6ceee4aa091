"""Case 3, CUB: guarantees that were documented and not kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from workbench import ops, random
from workbench.cases import native
from workbench.cases.experiments import Experiments
from workbench.catalogue import algorithms
from workbench.core.arrays import Array
from workbench.core.cuda import nvrtc
from workbench.core.devices import require_cupy
from workbench.measure.sweep import Sweep, sweep
from workbench.ops.operands import LEVELS
from workbench.views import palette, theme

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

TIMED_ELEMENTS = 1 << 26
PERMUTATIONS = 1 << 24

_RACING_AND_FIXED = ["not_guaranteed", "gpu_to_gpu"]
_OPTIMIZE = {"optimize": ["memory", "compute"]}
_TAIL = 16  # of a timed output, only this many last elements are compared and kept


def composing(length: int, counter: Array | None = None) -> ops.Operator:
    """Composition of permutations. On the GPU, each call adds one to `counter`, a uint64 there."""
    counting = "" if counter is None else f"#define CALL_COUNTER {counter.data.ptr}ull\n"
    source = counting + nvrtc.source("cases/permutations.cuh")
    return ops.Operator(source, lambda a, b: np.take_along_axis(b, a, axis=1), identity=np.arange(length))


def permutations(count: int, length: int) -> np.ndarray:
    return np.random.default_rng(count).permuted(np.tile(np.arange(length, dtype=np.uint8), (count, 1)), axis=1)


def permutations_on_gpu() -> Array:
    cupy = require_cupy("Timing a scan")
    return cupy.tile(cupy.asarray(permutations(1 << 16, 5)), (PERMUTATIONS >> 16, 1))


def operator_calls(items: Array, optimize: Any) -> Array:
    """How often a scan of these permutations calls its operator."""
    counter = require_cupy("Counting calls").zeros((), np.uint64)
    ops.scan(items, composing(5, counter), optimize=optimize)
    return counter


def costs(levels: Sweep) -> pl.DataFrame:
    """The experiment "levels" as a row per op and a column of milliseconds per level."""
    milliseconds = levels.table.with_columns(ms=(1e3 * pl.col("median_seconds")).round(3))
    return milliseconds.pivot("determinism", index="op", values="ms")


def trade(times: Sweep, calls: Sweep) -> pl.DataFrame:
    """The experiments "scan_times" and "scan_calls", side by side."""
    per_item = pl.Series([int(study.output()) / PERMUTATIONS for study in calls.studies]).round(3)
    return times.table.select(
        "optimize", "digest", calls_per_item=per_item, ms=(1e3 * pl.col("median_seconds")).round(3)
    )


def plot_costs(levels: Sweep) -> Figure:
    """The experiment "levels": a group of bars for each op."""
    table, title = costs(levels), "The time of each op at each level"
    figure = theme.figure(title, levels.provenance, height=300, yaxis_title="ms (median)")
    for level, colour in zip(LEVELS, (palette.GREY, palette.HEAT[1], palette.BLUE), strict=True):
        labels = {"texttemplate": "%{y:.2f}", "textposition": "outside", "cliponaxis": False}
        figure.add_bar(x=table["op"], y=table[level], name=level, marker_color=colour, **labels)
    return figure


def plot_onset(sizes: Sweep) -> Figure:
    """Distinct results against size, in the experiment "sizes"."""
    table = sizes.table
    title = f"Distinct results of cupy.cumsum in {table['runs'][0]} runs"
    figure = theme.figure(title, sizes.provenance, xaxis_title="float32 elements", yaxis_title="distinct results")
    labels = [f"2<sup>{size.bit_length() - 1}</sup>" for size in table["size"]]
    colours = [palette.GREY if stable else palette.SERIES[1] for stable in table["reproducible"]]
    bars = {"marker_color": colours, "textposition": "outside", "cliponaxis": False}
    return figure.add_bar(x=labels, y=table["distinct"], text=table["distinct"], **bars)


def _levels() -> Sweep:
    values, index = random.normal(0, TIMED_ELEMENTS), random.integers(0, TIMED_ELEMENTS, 0, 1 << 20)
    keys = np.arange(TIMED_ELEMENTS, dtype=np.int32, like=values) // 100_000
    calls: dict[str, Callable[..., Array]] = {
        "sum": lambda **level: ops.sum(values, **level),
        "cumsum": lambda **level: ops.cumsum(values, **level)[-_TAIL:],
        "reduce_by_key": lambda **level: ops.reduce_by_key(keys, values, **level)[1][-_TAIL:],
        "scatter_add": lambda **level: ops.scatter_add(index, values, 1 << 20, **level)[-_TAIL:],
    }

    def timed(op: str, determinism: str) -> Array:
        return calls[op](determinism=determinism)

    return sweep(timed, over={"op": list(calls), "determinism": LEVELS}, runs=50, keep=0, progress=False)


def _scan_times() -> Sweep:
    items, operator = permutations_on_gpu(), composing(5)

    def scan(optimize: Any) -> Array:
        return ops.scan(items, operator, optimize=optimize)[-_TAIL:]

    return sweep(scan, over=_OPTIMIZE, runs=50, progress=False)


def _across(name: str, over: dict[str, list[Any]], **params: Any) -> Callable[[], Sweep]:
    return lambda: algorithms.get(name).sweep(over, runs=100, device="gpu", progress=False, **params)


_EXPERIMENTS = Experiments(
    "cub",
    {
        "sizes": _across("cupy_cumsum", {"size": [1 << power for power in range(12, 23)]}),
        "exact_inputs": _across("cupy_cumsum", {"distribution": ["normal", "whole"]}),
        "racing_blocks": _across("ops_cumsum", {"grid": [1, 8, 128]}, determinism="not_guaranteed"),
        "fixed_tree": _across("ops_cumsum", {"grid": [1, 128], "block": [64, 256]}),
        "by_key": _across("ops_reduce_by_key", {"determinism": _RACING_AND_FIXED, "length": [16, 100_000]}),
        "levels": _levels,
        "scan_times": _scan_times,
        "scan_calls": lambda: sweep(operator_calls, (permutations_on_gpu(),), over=_OPTIMIZE, runs=2, progress=False),
        "native": lambda: native.audited("scan"),
    },
    can_run=lambda name: name != "native" or native.has_nvcc(),
)
result, record = _EXPERIMENTS.result, _EXPERIMENTS.record
