import itertools

import numpy as np
import pytest

import workbench as wb


def blocked_sum(values, block, scale=1):
    return sum(values[start : start + block].sum() for start in range(0, values.size, block)) * scale


def test_stable_settings_may_still_disagree(xp):
    values = xp.array([1, 2**-24, 2**-24, 2**-24], np.float32)
    grid = wb.sweep(blocked_sum, (values,), over={"block": [1, 2]}, runs=3)
    assert (grid.reproducible, grid.invariant) == (True, False)
    assert grid.table.select("block", "runs", "same_as_first", "ulp_from_first").rows() == [
        (1, 3, True, 0),
        (2, 3, False, 1),
    ]
    assert grid.code == "wb.sweep(blocked_sum, args, over={'block': [1, 2]}, runs=3)"


def test_every_combination_runs():
    grid = wb.sweep(blocked_sum, (np.arange(9),), over={"block": range(1, 4), "scale": [1, 1]}, runs=2)
    assert (grid.invariant, grid.table["block"].to_list()) == (True, [1, 1, 2, 2, 3, 3])


def test_equal_first_runs_are_not_invariance():
    outputs = iter([0, 0, 0, 1])
    grid = wb.sweep(lambda mode: next(outputs), over={"mode": ["a", "b"]}, runs=2)
    assert (grid.reproducible, grid.invariant, grid.table["reproducible"].to_list()) == (False, False, [True, False])


def test_any_value_and_any_name_fit_the_table(tmp_path):
    grid = wb.sweep(lambda runs, dtype: dtype(1), over={"runs": [(1, 2), None, 3], "dtype": [np.float32]}, runs=1)
    table = wb.load(grid.save(tmp_path / "grid.wb")).table
    assert table.select("runs (setting)", "dtype", "runs").row(0) == ("(1, 2)", "float32", 1)


@pytest.mark.parametrize(("fail_at", "runs"), [(3, [3]), (4, [3, 1])])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_finished_settings_are_kept(fail_at, runs, error):
    calls = itertools.count()

    def fn(block):
        if next(calls) == fail_at:
            raise error
        return block

    if error is ValueError:
        with pytest.raises(error):
            wb.sweep(fn, over={"block": [1, 2, 3]}, runs=3)
        grid = wb.last_partial()
    else:
        grid = wb.sweep(fn, over={"block": [1, 2, 3]}, runs=3)
    assert grid.table["runs"].to_list() == runs
    assert grid.stopped


@pytest.mark.parametrize("over", [{}, {"block": []}, {"block": 64}, {"block": "64"}, [64], {"b": itertools.count()}])
def test_bad_grids_are_refused(over):
    with pytest.raises(wb.WorkbenchError, match="over"):
        wb.sweep(blocked_sum, over=over)


@pytest.mark.parametrize(("good_calls", "words"), [(4, "at the start of setting 3"), (5, "in setting 3")])
def test_the_setting_that_raised_is_the_one_named(good_calls, words):
    left = [1.0] * good_calls
    with pytest.raises(IndexError) as raised:
        wb.sweep(lambda block: left.pop(), over={"block": [1, 2, 7]}, runs=2)
    assert f"ended by IndexError {words} of 3 (block=7)." in raised.value.partial_result.summary
