"""Tolerances, against the rule applied to every element."""

import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import workbench as wb


def study_of(*outputs):
    return wb.repeat(itertools.cycle(outputs).__next__, runs=len(outputs))


def least_atol(a, b, rtol):
    a, b = a.astype(np.float64), b.astype(np.float64)
    return float((np.abs(a - b) - rtol * np.minimum(np.abs(a), np.abs(b))).max())


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64, np.int32])
@pytest.mark.parametrize("change", ["noise", "scale", "root"])
def test_the_boundary_is_where_the_rule_puts_it(dtype, change, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=150_000) * 1000
    gaps = {"noise": rng.normal(size=x.size), "scale": x / 100, "root": np.abs(x) ** 0.5}[change]
    a, b = x.astype(dtype), (x + gaps).astype(dtype)
    study = study_of(a, b)
    results = [wb.compare(a, b), wb.compare(b, a), study, wb.load(study.excerpt(4).save(tmp_path / "s.wb"))]
    for rtol, result in itertools.product((0, 1e-4, 5e-3), results):
        atol = least_atol(a, b, rtol)
        assert (result.within(rtol, atol * (1 + 1e-9)), result.within(rtol, atol * (1 - 1e-9))) == (True, False)


@pytest.mark.parametrize(
    ("a", "b", "excused"),
    [
        (np.nan, 1.0, False),
        (np.nan, -np.nan, False),
        (np.inf, 1e308, False),
        (np.inf, -np.inf, False),
        ("a", "b", False),
        ([np.nan, np.inf, 0.0], [np.nan, np.inf, -0.0], True),
        (complex(np.inf, 1), complex(np.inf, 2), True),
    ],
)
def test_what_no_tolerance_excuses(a, b, excused):
    assert wb.compare(a, b).within(1e300, 1e300) is excused
    assert study_of(a, b).within(1e300, 1e300) is excused


def test_edges():
    assert wb.compare(0.0, -0.0).within()
    assert not wb.compare(2**62, 2**62 + 1).within(atol=0.5)
    assert not study_of(np.zeros(2), np.zeros(3)).within(1, 1)
    assert [wb.compare(0j, 3 + 4j).within(atol=atol) for atol in (4.9, 5)] == [False, True]
    assert [study_of(1.0, 0.75, 1.25).within(atol=atol) for atol in (0.4, 0.5)] == [False, True]


def test_the_runs_of_all_workers_count():
    with ThreadPoolExecutor(2) as pool:
        study = wb.repeat(itertools.cycle([1.0, 1.0, 1.0, 0.75, 1.25]).__next__, runs=20, executor=pool)
    assert (study.within(atol=0.4), study.within(atol=0.5)) == (False, True)


def test_an_excerpt_does_not_speak_for_the_rest():
    diff = study_of(np.float32([1, 1, 1]), np.float32([1.001, 1, 9])).excerpt(1).diff()
    assert not diff.within(rtol=1e-5)
    with pytest.raises(wb.WorkbenchError, match="say nothing of the rest"):
        diff.within(rtol=0.1)


def test_a_running_study_answers_only_what_its_statistics_show():
    study = dataclasses.replace(study_of(100.0, 101.0), lowest=[], highest=[])
    assert study.within(atol=1)
    with pytest.raises(wb.WorkbenchError, match="cannot show rtol"):
        study.within(rtol=0.1)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1e-3", None, True])
def test_bad_tolerances(value):
    with pytest.raises(wb.WorkbenchError, match="rtol="):
        wb.compare(1.0, 1.0).within(value)


def test_the_summary_gives_the_relative_error():
    a, b = np.float32([3, 1000]), np.float32([4, 1000])
    for result in (wb.compare(a, b), study_of(a, b), study_of(a, b).excerpt(1)):
        assert result.summary.endswith("ULP. Relative error: up to 0.25.")
    assert wb.compare(*(x.repeat(2**20) for x in (a, b))).summary.endswith("the largest value: up to 0.001.")


def test_the_guard_takes_them():
    def guard(*outputs, **options):
        return wb.testing.assert_deterministic(itertools.cycle(outputs).__next__, runs=4, report=False, **options)

    assert guard(100.0, 101.0, rtol=0.01).distinct == guard(100.0, 101.0, atol=1).distinct == 2
    with pytest.raises(AssertionError, match=r"more than rtol=0.001, atol=0\. Relative error: up to 0.0099"):
        guard(100.0, 101.0, rtol=0.001)
    with pytest.raises(AssertionError, match="more than max_ulp=1"):
        guard(100.0, 101.0, rtol=0.01, max_ulp=1)
    with pytest.raises(AssertionError, match="NaN mismatches, which rtol=0, atol=1 does not excuse"):
        guard(1.0, np.nan, atol=1)


@pytest.mark.gpu
def test_on_the_device():
    import cupy

    a, b = np.float32([3, 1000]), np.float32([4, 1000])
    for result in (wb.compare(cupy.asarray(a), cupy.asarray(b)), study_of(cupy.asarray(a), cupy.asarray(b))):
        assert (result.within(rtol=0.34), result.within(rtol=0.33)) == (True, False)
        assert result.summary.endswith("Relative error: up to 0.25.")


def test_beside_a_reference_the_relative_error_says_that_it_is_between_runs():
    study = wb.repeat(iter([3.0, 4.0]).__next__, runs=2, reference=8.0)
    assert study.summary.endswith("from the reference. Relative error between runs: up to 0.25.")
