"""Every row of `wb.ops.guarantees()`, tried on the GPU, and checked against the GPU's digests without one."""

import itertools
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.ops import conformance
from tests.ops.samples import move
from workbench.ops.guarantee_table import FLOATS, INTEGERS, PROMISES
from workbench.ops.launch import forced_shape

RECORDINGS = [json.loads(path.read_text()) for path in sorted(conformance.DIGESTS.glob("*.json"))]
TABLE = wb.ops.guarantees()
SHAPES = [(None, None), (1, None), (5, 32), (1000, 1024), (61, None)]


@pytest.mark.parametrize(("op", "dtype"), conformance.STABLE)
def test_the_twin_has_the_bits_that_each_gpu_gave(op, dtype):
    assert {recording["digests"][f"{op} {dtype}"] for recording in RECORDINGS} == {conformance.digest(op, dtype)}


def test_the_kernels_are_those_that_gave_the_digests():
    assert conformance.kernel_hashes() in [recording["kernels"] for recording in RECORDINGS], (
        "A kernel has changed since its digests were recorded. On a GPU, run: python -m tests.ops.conformance"
    )


def test_the_table_covers_every_op():
    public = set(wb.ops.__all__) - {"Operator", "guarantees"}
    assert {op for op in TABLE["op"] if not op.startswith("random.")} == public
    assert {f"ops_{op}" for op in public} <= set(wb.algorithms.names())


def test_the_docs_show_the_table():
    kinds = {FLOATS: "floats", INTEGERS: "integers", FLOATS + INTEGERS: "floats, integers"}
    ops_by_row = defaultdict(list)
    for promise in PROMISES:
        types = kinds.get(promise.dtypes, ", ".join(promise.dtypes))
        ops_by_row[f"{types} | {promise.result} | {promise.race or 'the same'}"].append(f"`{promise.op}`")
    table = "\n".join(f"| {', '.join(ops)} | {row} |" for row, ops in ops_by_row.items())
    assert table in (Path(__file__).parents[2] / "docs" / "ops.md").read_text(), f"docs/ops.md should have:\n{table}"


def under_stress(op, level, dtype, runs, shapes):
    """Repeats the op over launch shapes and alignments, every other time beside a competing stream."""
    import cupy

    arrays, options = ([], {}) if op.startswith("random.") else conformance.arguments(op, dtype)
    placed = [[move(cupy, np.concatenate([array[:skip], array]))[skip:] for array in arrays] for skip in (0, 1, 3)]
    rival, ballast = cupy.cuda.Stream(non_blocking=True), cupy.ones(1 << 24, np.float32)
    plan = zip(itertools.cycle(shapes), itertools.cycle(placed), itertools.cycle([0, 4]))

    def call():
        (grid, block), inputs, load = next(plan)
        with rival:
            for _ in range(load):
                cupy.sqrt(ballast, out=ballast)
        if op.startswith("random."):
            return conformance.generate_with_shape(op, dtype, grid, block)
        with forced_shape(grid, block):
            return getattr(wb.ops, op)(*inputs, **options, determinism=level)

    return wb.repeat(call, runs=runs, progress=False)


@pytest.mark.gpu
@pytest.mark.parametrize(("op", "dtype"), conformance.STABLE)
def test_promised_bits_hold_under_stress(op, dtype):
    expected = conformance.digest(op, dtype)
    for level in TABLE.filter(op=op, dtype=dtype, same_bits=True)["determinism"]:
        study = under_stress(op, level, dtype, 30, SHAPES)
        assert (study.distinct, study.digest) == (1, expected), f"{level}: {study.summary}"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("op", "dtype"), [row for row in TABLE.filter(same_bits=False).select("op", "dtype").rows() if "16" not in row[1]]
)
def test_the_same_stress_catches_the_kernels_that_race(op, dtype):
    """One block takes its tiles in turn and many blocks race, so this does not wait for luck.

    Half precision is left out: rounding to it hides nearly all of float32's variation.
    """
    assert not under_stress(op, "not_guaranteed", dtype, 30, SHAPES).reproducible
