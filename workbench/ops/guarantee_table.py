"""What each op promises, by level and type. docs/ops.md and the tests are both made from this table."""

from __future__ import annotations

from typing import NamedTuple

import polars as pl

from workbench.ops.operands import LEVELS

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = ("int32", "int64", "uint32", "uint64")


class Promise(NamedTuple):
    op: str
    dtypes: tuple[str, ...]
    result: str
    """What the result is at `run_to_run` and `gpu_to_gpu`."""
    race: str | None = None
    """How `not_guaranteed` computes it instead, where that can change the bits."""


_EXACT = "the exact sum, rounded once"
_TREE = "the fixed tree"
_WRAPPING = "exact, wrapping at 64 bits"
_USER_FLOATS = ("float32", "float64")

PROMISES = (
    Promise("sum", FLOATS, _EXACT, "float atomics"),
    Promise("scatter_add", FLOATS, f"{_EXACT}, in each bin", "float atomics"),
    Promise("cumsum", FLOATS, _TREE, "look-back"),
    Promise("segmented_sum", FLOATS, _TREE),
    Promise("reduce_by_key", FLOATS, _TREE, "look-back"),
    Promise("scan", _USER_FLOATS, _TREE, "look-back"),
    *(Promise(op, _USER_FLOATS, _TREE) for op in ("reduce", "segmented_reduce")),
    *(Promise(op, INTEGERS, _WRAPPING) for op in ("sum", "scatter_add", "cumsum", "segmented_sum", "reduce_by_key")),
    *(Promise(op, INTEGERS, "exact, for an associative operator") for op in ("scan", "reduce", "segmented_reduce")),
    *(Promise(op, FLOATS + INTEGERS, "exact; -0.0 < 0.0, and any NaN gives NaN") for op in ("min", "max")),
    Promise("histogram_even", FLOATS + INTEGERS, "exact counts"),
    *(Promise(f"random.{op}", _USER_FLOATS, "a function of seed and index") for op in ("uniform", "normal")),
    Promise("random.integers", INTEGERS, "a function of seed and index"),
)


def guarantees() -> pl.DataFrame:
    """A row for each op, level and dtype: whether it has the `same_bits` everywhere, and what the `result` is.

    Where `same_bits` holds, it holds for every run, launch shape, alignment and GPU, and for the CPU reference.
    The generators take no level, and are listed under `gpu_to_gpu`.
    """
    rows = []
    for promise in PROMISES:
        for level in ("gpu_to_gpu",) if promise.op.startswith("random.") else LEVELS:
            races = level == "not_guaranteed" and promise.race is not None
            result = f"depends on timing: {promise.race}" if races else promise.result
            rows += [(promise.op, level, dtype, not races, result) for dtype in promise.dtypes]
    return pl.DataFrame(rows, ["op", "determinism", "dtype", "same_bits", "result"], orient="row")
