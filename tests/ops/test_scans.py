import functools
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.ops.samples import FLOATS, any_finite, assert_same_bits, move
from workbench.cases.cub import composing, permutations
from workbench.ops import segments
from workbench.ops.launch import forced_shape

SIZES = [0, 1, 2, 3, 63, 64, 65, 4095, 4096, 8191, 8192, 8193, 32 * 8192, 33 * 8192 + 1]


def documented_prefix(values):
    """docs/ops.md, word for word: aligned power-of-two blocks, each added pairwise, joined from the left."""

    def pairwise(block):
        return block[0] if len(block) == 1 else pairwise(block[: len(block) // 2]) + pairwise(block[len(block) // 2 :])

    total = values.dtype.type(0)
    while len(values):
        length = 1 << (len(values).bit_length() - 1)
        total, values = total + pairwise(values[:length]), values[length:]
    return total


@pytest.mark.parametrize("optimize", ["memory", "compute"])
def test_the_order_is_the_documented_one(xp, optimize):
    values = np.random.default_rng(0).normal(size=25_000).astype(np.float32)
    lengths = [*range(1, 130), 8191, 8192, 8193, 16384, 24576, 25_000]
    scanned = wb.ops.scan(xp.asarray(values), optimize=optimize)[np.array(lengths) - 1]
    assert_same_bits(scanned, np.array([documented_prefix(values[:length]) for length in lengths]))


@pytest.mark.parametrize("level", ["gpu_to_gpu", "not_guaranteed"])
@pytest.mark.parametrize("optimize", ["memory", "compute"])
def test_sums_that_need_no_rounding_equal_numpy(xp, level, optimize):
    for size in SIZES:
        values = np.random.default_rng(size).integers(-8, 9, size).astype(np.float32)
        expected, scan = values.cumsum(), functools.partial(wb.ops.scan, optimize=optimize, determinism=level)
        assert_same_bits(scan(xp.asarray(values)), expected)
        assert_same_bits(scan(xp.asarray(values), exclusive=True), expected - values)


def test_a_million_positive_values_stay_within_the_bound(xp):
    values = np.random.default_rng(0).random(1_000_000, np.float32)
    right, bound = values.cumsum(dtype=np.float64), 2 * 20 * 2.0**-24
    offsets, keys = np.array([0, 3, 1_000_000]), np.arange(values.size) >= 3
    parts = [right[2], right[-1] - right[2]]
    on_device = xp.asarray(values)
    np.testing.assert_allclose(wb.ops.cumsum(on_device).tolist(), right, rtol=bound)
    np.testing.assert_allclose(wb.ops.segmented_sum(on_device, offsets).tolist(), parts, rtol=bound)
    np.testing.assert_allclose(wb.ops.reduce_by_key(keys, on_device)[1].tolist(), parts, rtol=bound)


def test_half_precision_accumulates_wider(xp):
    assert wb.ops.cumsum(xp.ones(4096, np.float16))[-1] == 4096


def test_subnormals_zeros_and_nan(xp):
    tiny = np.float32(2.0**-149)
    values = np.array([-0.0, tiny, tiny, np.inf, -np.inf, 1], np.float32)
    assert_same_bits(wb.ops.cumsum(move(xp, values)), np.array([0, tiny, 2 * tiny, np.inf, np.nan, np.nan], np.float32))
    assert_same_bits(wb.ops.segmented_sum(move(xp, values), [0, 1, 3, 5, 6]), np.float32([0, 2 * tiny, np.nan, 1]))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS)
def test_any_bits_scan_alike_on_host_and_device(dtype):
    import cupy

    values, offsets = any_finite(dtype, 30_000, seed=0), np.arange(0, 30_001, 3)
    assert_same_bits(wb.ops.cumsum(move(cupy, values)), wb.ops.cumsum(values))
    assert_same_bits(wb.ops.segmented_sum(move(cupy, values), offsets), wb.ops.segmented_sum(values, offsets))


@pytest.mark.parametrize(("length", "dtype"), [(5, "uint8"), (5, "int32"), (8, "int64"), (17, "uint8")])
def test_an_operator_that_does_not_commute(xp, length, dtype):
    items, compose = permutations(20_001, length).astype(dtype), composing(length)
    identity = np.arange(length, dtype=dtype)
    expected = np.array(list(itertools.accumulate(items, lambda a, b: b[a], initial=identity)))
    for optimize in ("memory", "compute"):
        assert_same_bits(wb.ops.scan(xp.asarray(items), compose, optimize=optimize), expected[1:])
    assert_same_bits(wb.ops.scan(xp.asarray(items), compose, exclusive=True), expected[:-1])
    assert_same_bits(wb.ops.reduce(xp.asarray(items), compose), expected[-1])
    assert_same_bits(wb.ops.reduce(xp.asarray(items[:0]), compose), identity)
    parts = [identity, expected[9000], identity, functools.reduce(lambda a, b: b[a], items[9000:20_000])]
    assert_same_bits(wb.ops.segmented_reduce(xp.asarray(items), [0, 0, 9000, 9000, 20_000], compose), np.array(parts))


def test_an_operator_may_work_in_place():
    values = np.arange(1, 9)
    in_place = wb.ops.Operator("combine", lambda a, b: np.add(a, b, out=a), 0)
    assert (wb.ops.scan(values, in_place).tolist(), values[0]) == (np.arange(1, 9).cumsum().tolist(), 1)


def test_a_scalar_operator(xp):
    running_max = wb.ops.Operator("__device__ Item combine(Item a, Item b) { return max(a, b); }", np.maximum, -(2**31))
    values = np.random.default_rng(0).integers(-(10**6), 10**6, 30_000, np.int32)
    assert_same_bits(wb.ops.scan(xp.asarray(values), running_max), np.maximum.accumulate(values))


@pytest.mark.parametrize("size", [1, 1000, 65_537])
def test_optimize_compute_makes_at_most_2n_calls(xp, size):
    calls = xp.zeros((), np.uint64)

    def counted(a, b):
        calls[...] += len(a)
        return composing(5).function(a, b)

    operator = wb.ops.Operator(composing(5, None if xp is np else calls).source, counted, np.arange(5))
    wb.ops.scan(xp.asarray(permutations(size, 5)), operator, optimize="compute")
    assert size <= calls <= 2 * size


def check_segments(xp, lengths, level="gpu_to_gpu", key_dtype=np.int32):
    offsets = np.cumsum([0, *lengths])
    values = np.random.default_rng(0).integers(-8, 9, offsets[-1]).astype(np.float32)
    expected = np.diff(np.concatenate([[0], values.cumsum()])[offsets]).astype(np.float32)
    assert_same_bits(wb.ops.segmented_sum(xp.asarray(values), xp.asarray(offsets), determinism=level), expected)
    inner = wb.ops.segmented_sum(xp.asarray(values), offsets[1:-1] if len(lengths) > 1 else [0], determinism=level)
    assert_same_bits(inner, expected[1:-1])
    filled = np.diff(offsets) > 0
    run_keys = (np.arange(filled.sum()) % 3).astype(key_dtype)
    keys = np.repeat(run_keys, np.diff(offsets)[filled])
    found = wb.ops.reduce_by_key(xp.asarray(keys), xp.asarray(values), determinism=level)
    assert_same_bits(found, (run_keys, expected[filled]))


@pytest.mark.parametrize("level", ["gpu_to_gpu", "not_guaranteed"])
def test_segments_of_every_length(xp, level):
    rng = np.random.default_rng(0)
    for lengths in ([0, 0], [1], [1] * 9000, [16] * 1024, [8192, 0, 0, 8192, 0], [4095, 1, 4097, 300_000, 2]):
        check_segments(xp, lengths, level)
    for most in (3, 40, 5000):
        check_segments(xp, rng.integers(0, most, 3000), level)


@pytest.mark.gpu
@pytest.mark.parametrize("block", [None, 32])
def test_segments_round_as_the_twin_wherever_they_start_and_end(block):
    import cupy

    rng = np.random.default_rng(0)
    values = rng.normal(size=1 << 21).astype(np.float32)
    near_tiles = rng.integers(1, 2048, 90) * 1024 + rng.integers(-1, 2, 90)
    for cuts in ([], [1], near_tiles, *(rng.integers(0, values.size, count) for count in (2, 40, 700, 300_000))):
        offsets = np.sort([0, *cuts, values.size])
        with forced_shape(block=block):
            found = wb.ops.segmented_sum(cupy.asarray(values), offsets)
        assert_same_bits(found, wb.ops.segmented_sum(values, offsets))


@pytest.mark.gpu
@pytest.mark.parametrize("dense", [slice(None), slice(2_000_000), slice(-5_000_000, None)])
def test_runs_that_come_thickly_are_all_found(dense, monkeypatch):
    import cupy

    monkeypatch.setattr(segments, "ROOMY_RESULTS", 10)
    keys, values = np.zeros(1 << 24, np.int32), np.ones(1 << 24, np.float32)
    keys[dense] = np.arange(keys.size)[dense]
    last = np.flatnonzero(np.append(keys[1:] != keys[:-1], True))
    expected = keys[last], np.diff(last, prepend=-1).astype(np.float32)
    assert_same_bits(wb.ops.reduce_by_key(cupy.asarray(keys), cupy.asarray(values)), expected)


@pytest.mark.parametrize("key_dtype", ["uint8", "int64", "float32"])
def test_key_types_and_more_runs_than_first_guessed(xp, key_dtype, monkeypatch):
    monkeypatch.setattr(segments, "ROOMY_RESULTS", 10)
    check_segments(xp, np.random.default_rng(0).integers(0, 4, 20_000), key_dtype=key_dtype)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 40), max_size=30))
def test_any_segments_on_the_host(lengths):
    check_segments(np, lengths)


@pytest.mark.gpu
def test_four_levels_of_look_back():
    import cupy

    values = np.random.default_rng(0).normal(size=2048 * 33_000).astype(np.float32)
    with forced_shape(block=32):
        assert_same_bits(wb.ops.cumsum(cupy.asarray(values)), wb.ops.cumsum(values))
