"""The reasoning about numbers, on seeded stand-ins for runs."""

import numpy as np
import pytest

from workbench.execution.outcome import Outcome
from workbench.execution.samples import Samples
from workbench.execution.separation import Steadiness, counts, differ_between, reordered, separated

SIZE = 50_000  # large enough that a leaf is represented by its most varying elements


@pytest.fixture
def random():
    return np.random.default_rng(0)


def outcomes(arrays, xp=np):
    return [Outcome.of(xp.asarray(array)) for array in arrays]


def rounded(random, values):
    return (values.view(np.int32) + random.integers(-3, 4, values.shape, np.int32)).view(np.float32)


def raced(random, values):
    return np.where(random.random(values.shape) < 0.3, values, values + 1)


@pytest.mark.parametrize("noise", [rounded, raced, lambda random, values: random.permutation(values)])
def test_noise_alone_never_separates_but_a_shift_in_one_element_beneath_it_does(noise, random, xp):
    values = random.uniform(1, 2, 2 * SIZE).astype(np.float32)
    shifted = values.copy()
    shifted[777] = 5
    control, same, treated = (
        outcomes([noise(random, each) for _ in range(16)], xp) for each in (values, values, shifted)
    )
    assert separated(control, same) == []
    assert separated(control, treated) == [""]


def test_under_noise_only_runs_far_beyond_it_are_counted(random):
    values = random.uniform(1, 2, 100).astype(np.float32)
    control = outcomes(rounded(random, values) for _ in range(12))
    treated = outcomes([rounded(random, values), values * 2, np.full_like(values, np.nan)])
    assert counts(control, treated) == ((12, 0), (3, 2))


def test_a_large_leaf_keeps_its_one_changed_element_and_its_true_share(xp):
    a = np.zeros(4 * SIZE, np.float32)
    b = a.copy()
    b[[123_456, 123_457]] = 1e-3, 7
    samples = Samples.of(outcomes([a, b], xp), "")
    assert (samples.spread.max(), samples.changed_share) == (7, 2 / a.size)


def test_order_is_told_from_duplicate_writes_of_like_values(random):
    values = random.random(SIZE, np.float32)
    assert reordered(outcomes(random.permutation(values) for _ in range(3)), [""]) == {"": True}
    assert reordered(outcomes(random.permutation(rounded(random, values)) for _ in range(3)), [""]) == {"": False}
    assert reordered(outcomes(random.random(SIZE, np.float32) for _ in range(3)), [""]) == {}
    one_lost = values.copy()
    one_lost[5] = 0.5
    assert reordered(outcomes([rounded(random, values), rounded(random, one_lost)]), [""]) == {}


def test_cancellation_is_still_rounding_and_lost_counts_are_not(random):
    addends = random.standard_normal(10_000).astype(np.float32)
    addends -= addends.mean()
    sums = Samples.of(outcomes(np.cumsum(random.permutation(addends))[-1:] + np.float32(64) - 64 for _ in range(8)), "")
    assert sums.beyond_rounding().any()
    assert not sums.beyond_rounding(addend=1).any()
    assert not sums.changes_in_whole_steps(1 / 16)
    assert Samples.of(outcomes(np.float32([1e6 - lost]) for lost in range(8)), "").changes_in_whole_steps(1 / 16)


def test_processes_differ_only_by_more_than_their_own_noise(random):
    values = random.uniform(1, 2, 10).astype(np.float32)
    a, b, far = (outcomes(rounded(random, each) for _ in range(5)) for each in (values, values, values + 1))
    assert differ_between([a, b], "") is None
    assert differ_between([a, far], "") is Steadiness.BUT_FOR_ROUNDING
    assert differ_between([a[:1] * 3, b[:1] * 3], "") is Steadiness.EXACT
