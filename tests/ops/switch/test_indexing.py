"""The index logic of assignment and add.at, on the host, against NumPy."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tests.ops.switch.keys import KEYS, SHAPE, counting
from workbench.ops.switch import bins
from workbench.ops.switch.families.add_at import add_totals
from workbench.ops.switch.families.assignment import winning_put_values, winning_values
from workbench.ops.switch.selection import contested


@pytest.fixture(params=[False, True], ids=["whole target", "touched rows"])
def either_path(request, monkeypatch):
    for module in ("bins", "families.add_at"):
        monkeypatch.setattr(f"workbench.ops.switch.{module}.mostly_untouched", lambda *_: request.param)


def check_against_numpy(shape, key):
    values = counting(np.empty(shape)[key].shape)
    added, expected_sums = counting(shape), counting(shape)
    add_totals(contested(added, key, values), np.add.at)
    np.add.at(expected_sums, key, values)
    np.testing.assert_array_equal(added, expected_sums)

    expected = counting(shape)
    for place, value in zip(counting(shape, int)[key].flat, values.flat, strict=True):
        expected.flat[place - 1] = value
    assigned = counting(shape)
    selection = contested(assigned, key, values)
    indices = np.broadcast_arrays(*selection.indices)
    winners = winning_values(selection).reshape(-1, *selection.row_shape)
    for writer in reversed(range(len(winners))):  # the order in which the first writer would win
        selection.target[tuple(index.flat[writer] for index in indices)] = winners[writer]
    np.testing.assert_array_equal(assigned, expected)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("name", KEYS)
def test_each_kind_of_key(name):
    check_against_numpy(SHAPE, KEYS[name])


ITEMS = st.one_of(
    st.sampled_from([None, ..., True, 0, -2, slice(None), slice(1, None), slice(None, None, -2)]),
    arrays.arrays(int, st.sampled_from([(3,), (2, 1), (2, 3), ()]), elements=st.integers(-3, 2)),
    st.just(np.array([True, True, True])),
)


@pytest.mark.slow
@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(ITEMS, max_size=4), st.integers(0, 4))
def test_any_mixture_of_items(items, place):
    assume(sum(item is ... for item in items) <= 1)
    key = (*items[:place], np.array([1, -2, 0]), *items[place:])
    check_against_numpy((3,) * 5, key)


@pytest.mark.parametrize(
    ("key", "values"),
    [
        (slice(2), np.ones(6)),
        (np.array([True, False, True, True]), counting((3, 5, 6))),
        ([1, 1], 0.5),
        ([1, 1], counting((5, 6))),
        ([1], counting((1, 5, 6))),
        ([], counting((0, 5, 6))),
        (([1, 1], slice(0)), counting((2, 0, 6))),
        (np.array([1.0, 1.0]), counting((2, 5, 6))),
        (([1, 1], np.array([True, True])), counting((2, 6))),
    ],
)
def test_what_cannot_race_or_is_malformed_is_left_to_cupy(key, values):
    assert contested(counting(SHAPE), key, values) is None


def test_indices_out_of_range_wrap_around():
    sums = np.zeros(3)
    add_totals(contested(sums, [4, -5, 3], [1.0, 2.0, 4.0]), np.add.at)
    assert sums.tolist() == [4, 3, 0]


@pytest.mark.usefixtures("either_path")
def test_sums_are_exact_and_other_elements_keep_their_bits():
    array = np.array([0, 0x80000000, 0x7F800001], np.uint32)
    with np.errstate(invalid="ignore"):
        add_totals(contested(array.view(np.float32), [0, 0, 0], [1e30, 1, -1e30]), np.add.at)
    assert array.tolist() == [0x3F800000, 0x80000000, 0x7F800001]


@pytest.mark.parametrize("mode", ["wrap", "clip", "raise"])
def test_put_ends_as_in_numpy_whoever_writes_last(mode):
    indices, values = np.array([1, -3, 0, 1, 3, -1, 2] + [9, -9] * (mode != "raise")), np.array([5, 6, 7, 8])
    expected, backwards = np.zeros(4), np.zeros(4)
    expected.put(indices, values, mode)
    backwards.put(indices[::-1], winning_put_values(indices, values, 4, mode)[::-1], mode)
    assert backwards.tolist() == expected.tolist()


def test_a_few_writes_into_a_huge_array_need_no_huge_scratch():
    assert bins.last_writers(np.array([1 << 50, 3, 1 << 50]), 1 << 51).tolist() == [2, 1, 2]
