import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.measure import oracle

NAN_DISTANCE = 2**64 - 1


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_ulp_distance_matches_the_oracle(xp, dtype):
    a, b = oracle.awkward_runs(dtype, 500, 2, seed=5, share=0.9)
    distances = wb.ulp_distance(oracle.to(xp, a), oracle.to(xp, b))
    assert isinstance(distances, xp.ndarray)
    assert distances.dtype == np.uint64
    assert distances.tolist() == [NAN_DISTANCE if ulp is None else ulp for ulp in oracle.distances(a, b)]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (0.0, -0.0, 0),
        (5e-324, -5e-324, 2),
        (1.0, 2.0, 2**52),
        (-np.inf, np.inf, 2 * 0x7FF0000000000000),
        (np.nan, np.nan, 0),
        (np.nan, -np.nan, NAN_DISTANCE),
        (np.float32(1), 2.0, 2**23),
        (np.int64(-(2**63)), np.int64(2**63 - 1), 2**64 - 1),
        (np.uint8(3), 250, 247),
        (1.0, 2, 2**52),
        (oracle.dtype_of("bfloat16").type(1), 2.0, 2**7),
    ],
)
def test_known_distances(a, b, expected):
    assert wb.ulp_distance(a, b) == expected


@pytest.mark.slow
@settings(derandomize=True, deadline=None)
@given(st.floats(-1e30, 1e30).map(np.float32), st.integers(0, 20))
def test_distance_counts_steps_of_nextafter(start, steps):
    end = start
    for _ in range(steps):
        end = np.nextafter(end, np.float32(np.inf))
    assert wb.ulp_distance(start, end) == wb.ulp_distance(end, start) == steps


def test_ulp_distance_broadcasts(xp):
    assert wb.ulp_distance(xp.array([[1], [5]]), np.array([1, 2])).tolist() == [[0, 1], [4, 3]]


def test_compare_counts_zeros_and_nans(xp):
    diff = wb.compare(xp.array([0.0, np.nan, 1.0, np.nan, 1.0]), np.array([-0.0, np.nan, 1 + 2**-51, 1.0, 1.0]))
    assert (diff.equal, diff.differing, diff.max_ulp, diff.nan_mismatches, diff.first_index) == (False, 3, 2, 1, 0)
    assert diff.elements().select("element", "a", "b", "b_hex", "ulp", "absolute").rows() == [
        ("output[0]", "0.0", "-0.0", "0x8000000000000000", 0, 0.0),
        ("output[2]", "1.0", "1.0000000000000004", "0x3ff0000000000002", 2, 2**-51),
        ("output[3]", "nan", "1.0", "0x3ff0000000000000", None, None),
    ]


def test_elements_are_paged_across_leaves():
    diff = wb.compare({"x": np.zeros((2, 2)), "y": "same", "z": "old"}, {"z": "new", "x": np.eye(2), "y": "same"})
    assert diff.elements(1, 5)["element"].to_list() == ["output['x'][1, 1]", "output['z']"]
    assert diff.elements(3, 2, differing_only=False)["equal"].to_list() == [False, True]


def test_a_diff_does_not_follow_later_writes(xp):
    a, b = xp.zeros(3), xp.ones(3)
    diff = wb.compare(a, b)
    a[:] = b[:] = 7
    assert diff.elements().select("a", "b").row(0) == ("0.0", "1.0")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.compare(np.zeros(3), np.zeros(4)), r"\(3,\).*\(4,\).*Reshape"),
        (lambda: wb.compare(np.zeros(3), np.zeros(3, np.float32)), "float64.*float32"),
        (lambda: wb.compare({"a": 1}, {"b": 1}), r"output\['a'\].*absent"),
        (lambda: wb.ulp_distance(np.zeros(3), np.zeros(4)), "do not broadcast"),
        (lambda: wb.ulp_distance(np.zeros(3), np.zeros(3, np.float32)), "float64 and float32"),
        (lambda: wb.ulp_distance(np.int32(1), 1.5), "int32 and float64"),
        (lambda: wb.ulp_distance(np.uint8(1), 300), "300"),
        (lambda: wb.ulp_distance(np.array([True]), 5), "bool and int64"),
        (lambda: wb.ulp_distance(np.ma.array([1]), 1), "mask"),
        (lambda: wb.ulp_distance("a", "b"), "numbers"),
    ],
)
def test_mismatches_are_named(call, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        call()
