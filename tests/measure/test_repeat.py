import gc
import itertools
import signal
import threading
from fractions import Fraction

import numpy as np
import pytest

import workbench as wb
from workbench.core.folds.host_fold import HostFold
from workbench.core.leaf import Leaf
from workbench.execution import monitor


def counting(make):
    counter = itertools.count()
    return lambda: make(next(counter))


def failing_at(run, error):
    def make(number):
        if number == run:
            raise error
        return float(number)

    return counting(make)


def test_a_stable_function_gets_evidence_not_reassurance():
    study = wb.repeat(lambda: np.float32([1, np.nan]), runs=200)
    assert (study.runs, study.distinct, study.reproducible, study.source) == (200, 1, True, "measured")
    assert (study.max_ulp, study.varying_fraction) == (0, 0)
    assert study.summary == "Identical in 200 runs (a rate above 1.5% is excluded at 95%)."


def test_spread_is_maximum_minus_minimum():
    study = wb.repeat(iter([np.array([5, 0]), np.array([2, 0]), np.array([9, 0])]).__next__, runs=3)
    assert (study.max_ulp, study.varying_fraction, study.table["max_ulp"].to_list()) == (7, 0.5, [0, 3, 4])


def test_cancellation_is_named():
    study = wb.repeat(counting(lambda run: np.float32([1000, 1e-5 * run])), runs=2)
    assert "near zero" in study.summary
    assert "near zero" not in wb.repeat(counting(lambda run: np.float32([1000, run * 500])), runs=2).summary


def test_the_same_buffer_returned_each_time(xp):
    buffer = xp.zeros(4)
    study = wb.repeat(lambda: xp.add(buffer, 1, out=buffer), runs=3)
    assert [study.output(run)[0] for run in range(3)] == [1, 2, 3]


def test_none_is_judged_by_the_arguments_and_restore_spares_them(xp):
    def bump(state, *, step):
        state["x"] += step

    x, step = xp.zeros(3), xp.ones(3)
    assert wb.repeat(bump, ({"x": x},), kwargs={"step": step}, runs=4, restore=True).reproducible
    assert x.tolist() == [0, 0, 0]
    study = wb.repeat(bump, ({"x": x},), kwargs={"step": step}, runs=4)
    assert (study.distinct, study.table["first_path"][1], x.tolist()) == (4, "[\"args[0]['x']\"]", [4, 4, 4])


def test_a_changing_shape_is_a_finding(xp):
    study = wb.repeat(counting(lambda run: (xp.zeros(2 + run % 2), xp.ones(2))), runs=4)
    assert (study.distinct, study.structure_changes, study.varying_fraction) == (2, 2, 0.5)
    assert "output[0] is float64 (2,) in one and float64 (3,) in the other" in study.summary
    assert study.output(3)["[0]"].shape == (3,)


def test_changed_text_has_no_ulp():
    study = wb.repeat(counting(lambda run: {"label": f"run {run}", "loss": 1.0}), runs=3)
    assert (study.distinct, study.max_ulp, study.nan_mismatches, study.varying_fraction) == (3, 0, 0, 0.5)


@pytest.mark.parametrize(("keep", "kept"), [(0, [0, 2]), (320, [0, 2, 4, 6]), (None, list(range(0, 16, 2)))])
def test_keep_is_a_byte_budget(keep, kept):
    study = wb.repeat(counting(lambda run: np.full(10, run // 2)), runs=30, keep=keep)
    assert study.kept_runs == kept
    assert study.output(3)[0] == 1
    with pytest.raises(wb.WorkbenchError, match=r"run 29 was not kept.*keep="):
        study.output(29)


def test_error_against_a_reference_is_apart_from_spread(xp):
    study = wb.repeat(lambda x: x + np.float32(2**-22), (xp.ones(3, np.float32),), runs=3, reference=lambda x: x)
    assert (study.reproducible, study.max_ulp) == (True, 0)
    assert (study.accuracy[0].max_ulp, study.accuracy[0].max_absolute) == (2, 2**-22)


@pytest.mark.parametrize(
    ("outputs", "reference", "ulp", "absolute"),
    [
        (np.float32([1, 1 + 2**-22, 1 - 2**-24]), 1 + 2**-30, 2, 2**-22 - 2**-30),
        (np.float32([0.25]), Fraction(1, 4), 0, 0),
        (np.int32([-(2**31)]), 2**31, 2**32, 2**32),
        ([np.float64([1, 2])], [1, 2.5], 2**50, 0.5),
        ([np.eye(2)], [[1, 0], (0, 2.0)], 2**52, 1),
        (np.complex64([1 + 1j]), 1 + 2j, 2**23, 1),
    ],
)
def test_the_worst_run_counts_against_a_wider_reference(outputs, reference, ulp, absolute):
    (error,) = wb.repeat(iter(outputs).__next__, runs=len(outputs), reference=reference).accuracy
    assert (error.max_ulp, error.max_absolute) == (ulp, absolute)


def test_a_nan_in_a_later_run_counts_against_the_reference():
    assert wb.repeat(iter([1.0, np.nan]).__next__, runs=2, reference=1.0).accuracy[0].nan_mismatches == 1


def test_host_memory_running_out_loses_no_run(monkeypatch, tmp_path):
    def no_memory(self):
        raise MemoryError

    def make(run):
        if run == 1:
            monkeypatch.setattr(Leaf, "copy", no_memory)
            monkeypatch.setattr(HostFold, "spread", no_memory)
        return np.empty(1 << 60, np.uint8) if run == 3 else np.array([run])

    with pytest.raises(MemoryError, match="Unable to allocate"):
        wb.repeat(counting(make))
    study = wb.load(wb.last_partial().save(tmp_path / "partial.wb"))
    assert (study.runs, study.max_ulp, study.kept_runs) == (3, 2, [0])
    assert "Memory ran out" in study.notes[0]


@pytest.mark.gpu
def test_device_memory_running_out_loses_no_run_and_leaves_none_behind(tmp_path):
    import cupy

    pool, output = cupy.cuda.MemoryPool(), cupy.zeros(1 << 20, np.float32)
    pool.set_limit(int(1.5 * output.nbytes))  # room for the first run, and none for the extremes
    with cupy.cuda.using_allocator(pool.malloc), pytest.raises(MemoryError) as caught:
        wb.repeat(counting(lambda run: cupy.add(output, int(run == 3), out=output)))
    assert wb.load(caught.value.partial_result.save(tmp_path / "partial.wb")).runs == 3
    del caught
    with pytest.raises(ZeroDivisionError):
        wb.repeat(failing_at(1, ZeroDivisionError()))  # takes the place of the last partial result
    gc.collect()
    assert pool.used_bytes() == 0


def test_an_exception_reaches_the_user_with_the_finished_runs():
    with pytest.raises(ZeroDivisionError) as caught:
        wb.repeat(failing_at(3, ZeroDivisionError()), runs=10)
    assert caught.value.partial_result is wb.last_partial()
    assert (wb.last_partial().runs, wb.last_partial().stopped) == (3, "ended by ZeroDivisionError")


def test_an_interrupt_returns_the_finished_runs():
    assert "interrupted after 3 of 10 runs" in wb.repeat(failing_at(3, KeyboardInterrupt()), runs=10).summary
    with pytest.raises(KeyboardInterrupt):
        wb.repeat(failing_at(0, KeyboardInterrupt()))


def test_an_interrupt_waits_for_a_half_folded_run(monkeypatch):
    fold = HostFold.begin

    def interrupted_fold(self, leaf):
        signal.raise_signal(signal.SIGINT)
        return fold(self, leaf)

    monkeypatch.setattr(HostFold, "begin", interrupted_fold)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        study = wb.repeat(counting(lambda run: (np.array(run), np.array(run))), runs=10)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (study.runs, study.stopped, [leaf.flips.sum() for leaf in study.outputs]) == (2, "interrupted", [1, 1])


def test_updates_arrive_and_stop_ends_the_study():
    stop, seen = threading.Event(), []
    study = wb.repeat(counting(float), stop=stop, on_update=lambda so_far: (seen.append(so_far.runs), stop.set()))
    assert (seen, study.runs, study.stopped) == ([1], 1, "stopped")


@pytest.mark.parametrize("shown", [True, False])
def test_long_work_shows_progress(monkeypatch, capsys, shown):
    monkeypatch.setattr(monitor, "QUIET_SECONDS", 0)
    wb.repeat(float, runs=7, progress=shown)
    assert ("/7" in capsys.readouterr().err) == shown


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.repeat(float, runs=0), "runs=0.*from 1"),
        (lambda: wb.repeat(float, runs=2.5), "runs=2.5"),
        (lambda: wb.repeat(float, keep=-1), "keep=-1"),
        (lambda: wb.repeat(np.zeros(3)), "ndarray, not a function"),
        (lambda: wb.repeat(np.sum, np.zeros(3)), r"args=\(x,\)"),
        (lambda: wb.repeat(lambda: None), "returned None"),
        (lambda: wb.repeat(lambda: {"a": [object()]}), r"output\['a'\]\[0\] is a object"),
        (lambda: wb.repeat(lambda: np.zeros(2), reference=np.zeros(3)), r"\(2,\).*reference.*\(3,\)"),
        (lambda: wb.repeat(float, reference=5j), "reference is complex"),
        (lambda: wb.repeat(float, stop=True), "stop=True.*Event"),
        (lambda: wb.repeat(float, on_update=3), "on_update=3"),
        (lambda: wb.repeat(float).plot_order(), "recorded no order"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        call()
