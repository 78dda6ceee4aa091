"""`sum` and `scatter_add` against exact fractions."""

import math

import numpy as np
import pytest

import workbench as wb
from tests.measure.oracle import dtype_of
from tests.ops.samples import FLOATS, assert_same_bits, hard_cases, move, rounded_sum
from workbench.ops import exact
from workbench.ops.launch import forced_shape


@pytest.mark.parametrize("dtype", FLOATS)
def test_sum_is_exact_and_rounded_once(xp, dtype):
    for values in hard_cases(dtype):
        assert_same_bits(wb.ops.sum(move(xp, values)), rounded_sum(values))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scratch_bytes", [exact.SCRATCH_BYTES, 0])
def test_each_bin_is_exact_in_any_order(xp, dtype, scratch_bytes, monkeypatch):
    monkeypatch.setattr(exact, "SCRATCH_BYTES", scratch_bytes)
    cases = list(hard_cases(dtype))
    index = np.repeat(np.arange(len(cases)), [case.size for case in cases])
    order = np.random.default_rng(0).permutation(index.size)
    bins = wb.ops.scatter_add(index[order], move(xp, np.concatenate(cases)[order]), len(cases))
    assert_same_bits(bins, np.stack([rounded_sum(case) for case in cases]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_single_bin_is_the_sum(xp, dtype):
    for values in hard_cases(dtype):
        bins = wb.ops.scatter_add(np.zeros(values.size, np.int32), move(xp, values), 1)
        assert_same_bits(bins, rounded_sum(values).reshape(1))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("specials", "expected"),
    [([math.inf], math.inf), ([-math.inf], -math.inf), ([math.inf, -math.inf], math.nan), ([-math.nan], math.nan)],
)
def test_infinities_and_nan_follow_ieee(xp, dtype, specials, expected):
    for filler in (-3.0, 3.0):
        values = np.array([filler] * 20_000 + specials + [1.0]).astype(dtype_of(dtype))
        right = np.array([expected, 1.0]).astype(values.dtype)
        assert_same_bits(wb.ops.sum(move(xp, values)), right[0])
        assert_same_bits(wb.ops.scatter_add(np.arange(values.size) // (values.size - 1), move(xp, values), 2), right)


def test_many_tiny_addends_beside_a_large_one_all_count(xp):
    values = np.full(2**20 + 1, 2.0**-43, np.float32)
    values[0] = 1
    assert wb.ops.scatter_add(np.zeros(values.size, np.int8), xp.asarray(values), 1).tolist() == [1 + 2.0**-23]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_warp_can_add_millions_of_the_widest_addends(xp, dtype):
    values = np.full(3_000_000, np.nextafter(np.array(2, dtype), 0))
    values[:1_500_000], values[1_500_000:], values[::1000] = abs(values[0]), -abs(values[0]), 2.0**-15 + 2.0**-38
    with forced_shape(1, 32):
        assert_same_bits(wb.ops.sum(xp.asarray(values)), np.array(math.fsum(values), dtype))


def test_rows_are_scattered_whole(xp):
    values = np.random.default_rng(0).integers(-9, 9, (5000, 2, 3)).astype(np.float32)
    index, expected = np.arange(5000) % 7, np.zeros((8, 2, 3), np.float32)
    np.add.at(expected, index, values)
    for level in ("gpu_to_gpu", "not_guaranteed"):
        assert_same_bits(wb.ops.scatter_add(index, xp.asarray(values), 8, determinism=level), expected)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("bins", [3, 10_000])
def test_integer_sums_wrap_as_in_numpy(xp, dtype, bins):
    rng = np.random.default_rng(0)
    values = rng.integers(-(2**63), 2**63, 50_001).astype(dtype)
    index, expected = rng.integers(0, bins, values.size), np.zeros(bins, values.sum().dtype)
    np.add.at(expected, index, values.astype(expected.dtype))
    assert_same_bits(wb.ops.sum(xp.asarray(values)), values.sum())
    assert_same_bits(wb.ops.cumsum(xp.asarray(values)), values.cumsum())
    assert_same_bits(wb.ops.scatter_add(xp.asarray(index), xp.asarray(values), bins), expected)
