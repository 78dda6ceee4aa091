"""Statistical tests. The seeds are fixed, so each gives the same p-value on every run."""

import itertools

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from tests.random import reference
from workbench.random.distributions import Normal

N = 1 << 20
LEAST_P = 1e-4
both_floats = pytest.mark.parametrize("dtype", ["float32", "float64"])


def uniform(seed, n=N, **options):
    return wb.random.uniform(seed, n, device="cpu", **options).astype(np.float64)


def normal(seed, n=N, **options):
    return wb.random.normal(seed, n, device="cpu", **options).astype(np.float64)


def p_of_equal_shares(cells, count):
    return stats.chisquare(np.bincount(cells.astype(np.int64), minlength=count)).pvalue


def p_of_independence(u, v):
    """For two samples that are each uniform on [0, 1)."""
    return p_of_equal_shares(np.floor(32 * u) * 32 + np.floor(32 * v), 32 * 32)


@pytest.mark.parametrize(("dtype", "digits"), [("float32", 24), ("float64", 53)])
def test_uniform_is_uniform_down_to_its_last_digit(dtype, digits):
    values = uniform(1, dtype=dtype)
    assert 0 <= values.min() < values.max() < 1
    assert stats.kstest(values, "uniform").pvalue > LEAST_P
    assert p_of_equal_shares(values * 2**digits % 256, 256) > LEAST_P


@both_floats
def test_normal_is_normal_far_into_both_tails(dtype):
    values = normal(2, 1 << 22, dtype=dtype)
    edges = np.array([-np.inf, *np.linspace(-4.25, 4.25, 35), np.inf])
    expected = values.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(values, edges)[0], expected).pvalue > LEAST_P
    assert stats.kstest(values[:N], "norm").pvalue > LEAST_P
    assert stats.jarque_bera(values).pvalue > LEAST_P


@both_floats
@pytest.mark.parametrize("lag", [1, 2, 4])
def test_neighbours_are_independent(dtype, lag):
    for values in (uniform(3, dtype=dtype), stats.norm.cdf(normal(3, dtype=dtype))):
        rows = values.reshape(-1, 2 * lag)
        assert p_of_independence(rows[:, 0], rows[:, lag]) > LEAST_P


@pytest.mark.slow
def test_seeds_items_and_distributions_are_independent():
    samples = [
        uniform(4),
        uniform(5),
        uniform(4, item=1),
        uniform(4, dtype="float64"),
        stats.norm.cdf(normal(4)),
        stats.norm.cdf(normal(4, dtype="float64")),
        wb.random.integers(4, N, high=32, device="cpu") / 32,
        wb.random.integers(4, N, high=2**40, device="cpu") / 2**40,
    ]
    assert min(p_of_independence(u, v) for u, v in itertools.combinations(samples, 2)) > LEAST_P


@pytest.mark.parametrize(("low", "high"), [(1, 7), (-500, 500)])
def test_small_ranges_are_even(low, high):
    assert p_of_equal_shares(wb.random.integers(6, N, low, high, device="cpu") - low, high - low) > LEAST_P


def test_a_range_that_shortcuts_get_wrong_is_even():
    """Over 3 * 2**62, a remainder doubles the lowest third, and a bare multiplication the multiples of three."""
    values = wb.random.integers(7, N, high=3 * 2**62, device="cpu")
    assert p_of_equal_shares(values >> 62, 3) > LEAST_P
    assert p_of_equal_shares(values % 3, 3) > LEAST_P


def test_every_byte_of_the_full_range_is_even():
    values = wb.random.integers(8, N, -(2**63), 2**63, device="cpu")
    assert min(p_of_equal_shares(column, 256) for column in values.view(np.uint8).reshape(-1, 8).T) > LEAST_P


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="the reference needs an extended long double")
@pytest.mark.parametrize(("width", "reach"), [(32, 7.5), (64, 9.3)])
def test_normal_is_accurate_at_every_edge_and_between(width, reach):
    ordinary = np.random.default_rng(0).integers(0, 2**32, (5000, 4), np.uint32)
    blocks = np.concatenate([reference.extreme_blocks(), ordinary])
    values = Normal(np.dtype(f"float{width}")).values(blocks, key=None)[:, :2]
    numbers = [int.from_bytes(block.tobytes(), "little") for block in blocks]
    exact = np.array([[reference.precise_normal(number, lane, width) for lane in (0, 1)] for number in numbers])
    assert np.max(abs(values - exact) / np.spacing(abs(values))) < 5
    assert values.min() < -reach < reach < values.max()
    assert abs(values).min() > np.finfo(values.dtype).smallest_normal
