import itertools
import math

import numpy as np
import pytest

import workbench as wb
from tests.measure.oracle import dtype_of
from tests.ops.samples import FLOATS, any_finite, assert_same_bits, hard_cases, move, rounded_sum
from workbench.ops.launch import forced_shape

AXES = [None, 0, -1, 2, (), (0, 1), (3, 1), (0, 2, 3), (0, 1, 2, 3)]


def hard_rows(dtype):
    """Each hard case as a row, filled up with zeros, and the rows' right sums."""
    cases = [case for case in hard_cases(dtype) if case.size < 1000]
    specials = [[math.inf, 1], [-math.inf, 1], [math.inf, -math.inf], [-math.nan, 1]]
    right = [*map(rounded_sum, cases), *np.array([math.inf, -math.inf, math.nan, math.nan]).astype(dtype_of(dtype))]
    rows = np.zeros((len(right), 704), dtype_of(dtype))
    for row, case in zip(rows, [*cases, *np.array(specials).astype(rows.dtype)], strict=True):
        row[: case.size] = case
    return rows, np.stack(right)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint64"])
def test_axes_mean_what_they_do_in_numpy(xp, dtype, keepdims):
    x = np.random.default_rng(0).integers(-9, 9, (3, 8, 1, 24)).astype(dtype)
    for name, axis in itertools.product(["sum", "min", "max"], AXES):
        found = getattr(wb.ops, name)(xp.asarray(x), axis=axis, keepdims=keepdims)
        assert_same_bits(found, getattr(np, name)(x, axis=axis, keepdims=keepdims))
    for axis in range(-1, 3):
        assert_same_bits(wb.ops.cumsum(xp.asarray(x), axis=axis), x.cumsum(axis))
    assert_same_bits(wb.ops.sum(xp.asarray(x).T, axis=1), x.T.sum(1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_sum_is_exact_and_rounded_once(xp, dtype):
    rows, right = hard_rows(dtype)
    for each in (rows, rows[:, ::-1], rows[:, :-1]):
        assert_same_bits(wb.ops.sum(move(xp, each), axis=1), right)
        assert_same_bits(wb.ops.sum(move(xp, each.T), axis=0), right)


@pytest.mark.parametrize("dtype", FLOATS)
def test_scattered_rows_are_exact_in_short_buckets_and_long(xp, dtype):
    rows, right = hard_rows(dtype)
    short = np.array([not row[100:].any() for row in rows])
    values = np.concatenate([rows.T, rows.T[:100] * short.astype(rows.dtype)])
    values[704:, ~short] = 0
    index, order = np.repeat([2, 0], [704, 100]), np.random.default_rng(0).permutation(804)
    expected = np.stack([np.where(short, right, 0).astype(rows.dtype), np.zeros_like(right), right])
    for width in (right.size, 48):
        assert_same_bits(wb.ops.scatter_add(index[order], move(xp, values[order, :width]), 3), expected[:, :width])


def test_a_row_has_its_own_bits_in_any_batch(xp):
    batch = np.random.default_rng(0).normal(size=(7, 4099)).astype(np.float32)
    for op in (wb.ops.sum, wb.ops.cumsum):
        alone = np.stack([op(row) for row in batch])
        for size in (1, 2, 7):
            assert_same_bits(op(xp.asarray(batch[:size]), axis=1), alone[:size])
            assert_same_bits(op(xp.asarray(batch[:size].T), axis=0), alone[:size].T)


def test_extremes_order_zeros_and_give_one_nan(xp):
    x = np.float32([[0.0, -0.0], [1, -math.nan], [-math.inf, 2.0**-149]])
    assert_same_bits(wb.ops.min(move(xp, x), axis=1), np.float32([-0.0, math.nan, -math.inf]))
    assert_same_bits(wb.ops.max(move(xp, x.T), axis=0), np.float32([0.0, math.nan, 2.0**-149]))


def test_empty_arrays(xp):
    x = xp.zeros((0, 3), np.int8)
    assert_same_bits(wb.ops.sum(x, axis=0), np.zeros(3, np.int64))
    assert [op(x, axis=1).shape for op in (wb.ops.sum, wb.ops.min, wb.ops.cumsum)] == [(0,), (0,), (0, 3)]
    with pytest.raises(wb.WorkbenchError, match="empty along axis=0"):
        wb.ops.max(x, axis=0)


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        ("sum", {"axis": 2}, r"out of range.*\(2, 3\).*-2 to 1"),
        ("min", {"axis": (1, -1)}, "twice"),
        ("max", {"axis": 1.0}, "give an integer"),
        ("sum", {"axis": True}, "give an integer"),
        ("sum", {"keepdims": "no"}, "True or False"),
        ("cumsum", {"axis": (0, 1)}, "one integer"),
        ("cumsum", {"axis": 0, "determinism": "yes"}, "determinism"),
    ],
)
def test_bad_axes_are_named(op, options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        getattr(wb.ops, op)(np.ones((2, 3)), **options)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [*FLOATS, "int16"])
def test_the_device_agrees_with_the_twin_for_any_shape(dtype):
    import cupy

    shapes = [(2, 70_000, 1), (1, 20_001, 3), (1, 3000, 40), (5000, 16, 1), (3, 33, 1000), (9000, 3, 1), (2, 4112, 1)]
    shapes += [(70, 1024, 1), (9, 1025, 1), (5, 2048, 1), (3, 16_384, 1), (2, 270_001, 1)]  # the edges of tiles
    for shape, skip in zip(shapes * 2, [0] * len(shapes) + [1] * len(shapes), strict=True):
        size = math.prod(shape) + skip
        values = (
            any_finite(dtype, size, 0) if skip else np.random.default_rng(0).normal(0, 9, size).astype(dtype_of(dtype))
        )
        x, on_device = values[skip:].reshape(shape), move(cupy, values)[skip:].reshape(shape)
        for op in (wb.ops.sum, wb.ops.min, wb.ops.max, wb.ops.cumsum):
            expected = op(x, axis=1)
            for grid, block in ((None, None), (3, 32)):
                with forced_shape(grid, block):
                    assert_same_bits(op(on_device, axis=1), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [16, 17, 200])
def test_scattered_rows_agree_with_the_twin_however_skewed(dtype, width):
    import cupy

    rng, rows = np.random.default_rng(0), 2_000_000 // (width + 4)
    values = rng.normal(size=(rows, width)).astype(dtype_of(dtype))
    for index in (rng.integers(0, 5000, rows), rng.zipf(1.2, rows) % 5000, np.full(rows, 4999), np.arange(rows) % 300):
        expected = wb.ops.scatter_add(index, values, 5000)
        for grid, block in ((None, None), (3, 32)):
            with forced_shape(grid, block):
                assert_same_bits(wb.ops.scatter_add(index.astype(np.int16), move(cupy, values), 5000), expected)


@pytest.mark.parametrize("wrong", [-1, 4, 2**40])
def test_the_first_row_out_of_range_is_named(xp, wrong):
    index = np.zeros(5000, np.int64)
    index[[3000, 4999]] = wrong
    with pytest.raises(wb.WorkbenchError, match=rf"index\[3000\] is {wrong},"):
        wb.ops.scatter_add(index, xp.ones((5000, 8), np.float32), 4)
