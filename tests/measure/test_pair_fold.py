"""Two arrays folded in one pass, against the fold of a study and against plain NumPy."""

import numpy as np
import pytest

import workbench as wb
from workbench.core.bits import FORMATS, bit_counts, ulp_histogram
from workbench.core.records import to_tree
from workbench.core.tolerance import Tolerance
from workbench.core.values.outputs import flatten
from workbench.measure.comparing.gaps import GapSearch
from workbench.measure.comparing.pair_fold import PairFold

REAL = [fmt for fmt in FORMATS.values() if fmt.lanes == 1 and fmt.kind != "text" and fmt.name != "bool"]


@pytest.mark.parametrize("fmt", REAL, ids=lambda fmt: fmt.name)
@pytest.mark.parametrize(("size", "share"), [(0, 1), (300, 0.7), (70_001, 0.0), (70_001, 0.001), (70_001, 0.9)])
def test_any_bits_give_what_a_study_gives(fmt, size, share):
    rng = np.random.default_rng(0)
    a, other = rng.integers(0, 1 << fmt.width, (2, size), fmt.unsigned)
    b = np.where(rng.random(size) < share, np.where(rng.random(size) < 0.5, other, a ^ 1), a)
    a[:1], b[:1] = 0, fmt.sign if share else 0
    require_same(a.view(fmt.dtype), b.view(fmt.dtype))


def test_infinities_and_float32_values_in_a_float64():
    a = np.float32([0.1, 0.7, np.inf, np.inf, np.nan, 0.3]).astype(np.float64)
    b = np.float32([0.1, 0.71, np.inf, 1.1, 0.9, np.nan]).astype(np.float64)
    assert require_same(a, b).narrow.dtype == "float32"


def require_same(a, b):
    fold, expected = PairFold(flatten(a)[0], flatten(b)[0], GapSearch()), wb.compare(a, b)
    np.testing.assert_equal(to_tree(fold.statistics()), to_tree(expected.outputs[0]))
    assert fold.first_index == expected.first_index
    return fold.statistics()


@pytest.mark.parametrize("noise", [lambda a: a * 1e-3, lambda a: a[::-1] * 1e-3, lambda a: a * a[::-1] * 1e-3])
@pytest.mark.parametrize("rtol", [0, 1e-4, 9e-4])
def test_the_least_tolerance_is_that_of_the_worst_element(noise, rtol):
    a = np.random.default_rng(1).standard_normal(150_000)
    b = a + noise(a)
    PairFold(flatten(a)[0], flatten(b)[0], search := GapSearch())
    atol = (abs(a - b) - rtol * np.minimum(abs(a), abs(b))).max()
    assert search.gaps().within(Tolerance(rtol, atol * (1 + 1e-9)))
    assert not search.gaps().within(Tolerance(rtol, atol * (1 - 1e-9)))
    assert search.gaps().max_relative == (abs(a - b) / np.maximum(abs(a), abs(b))).max()


@pytest.mark.parametrize("width", [8, 16, 32, 64])
@pytest.mark.parametrize("longest", [3, 7, 64])
def test_counts_of_bits_and_of_lengths(width, longest):
    rng = np.random.default_rng(2)
    top = min(width, longest)
    lanes = rng.integers(0, 1 << top, 5000, f"uint{width}") >> rng.integers(0, top, 5000, np.uint8)
    lanes[:3000] = (1 << top) - 1
    numbers = lanes.tolist()
    assert bit_counts(lanes).tolist() == [sum(number >> bit & 1 for number in numbers) for bit in range(width)]
    assert np.array_equal(ulp_histogram(lanes), np.bincount([number.bit_length() for number in numbers], minlength=65))
