import itertools
import multiprocessing
import os
import platform
import queue
import random
import signal
import subprocess
import threading
import time
import zipfile
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from tests.measure import oracle
from tests.measure.serial import assert_equals_serial
from workbench.measure.pool import dispatch


class InTurns(Executor):
    """Workers that take tasks strictly in turn, one at a time, so that a test knows who makes which run."""

    def __init__(self, count):
        self.threads = [ThreadPoolExecutor(1, f"{number}") for number in range(count)]
        self.turns = itertools.cycle(self.threads)
        self.reports = []

    def submit(self, fn, *args):
        future = next(self.turns).submit(fn, *args)
        self.reports.append(future.result())
        return future

    def shutdown(self, wait=True, *, cancel_futures=False):
        for thread in self.threads:
            thread.shutdown()


def turn():
    return int(threading.current_thread().name.partition("_")[0])


def handing_out(outputs):
    waiting = queue.SimpleQueue()
    for output in outputs:
        waiting.put(output)
    return waiting.get_nowait


def spawned(workers):
    return ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn"))


@pytest.fixture(autouse=True)
def patient_batches(monkeypatch):
    """On a busy machine a batch could run out of time, and change whose turn it is."""
    monkeypatch.setattr(dispatch, "BATCH_SECONDS", 600)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(3) as executor:
        yield executor


@pytest.fixture
def in_turns():
    with InTurns(3) as executor:
        yield executor


@pytest.fixture(scope="module")
def processes():
    with spawned(2) as executor:
        yield executor


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_merged_statistics_are_exact(xp, threads, dtype):
    runs = oracle.awkward_runs(dtype, 301, 14, seed=5)
    study = wb.repeat(handing_out([oracle.to(xp, run) for run in runs]), runs=14, executor=threads)
    by_digest = {oracle.digest(run): run for run in runs}
    right = oracle.statistics([by_digest[digest] for digest in study.table["digest"]])
    assert sorted(study.table["digest"]) == sorted(map(oracle.digest, runs))
    assert study.table.select("digest", "differing", "max_ulp", "nan_mismatches", "first_index").rows() == right["rows"]
    (leaf,) = study.outputs
    assert (leaf.flips.tolist(), leaf.ulp_histogram.tolist()) == (right["flips"], right["histogram"])
    assert (leaf.spread.changed, study.max_ulp) == (right["changed"], right["max_ulp"])
    assert_equals_serial(study, runs)


@pytest.mark.parametrize("keep", [None, 0, 4000])
def test_nested_outputs_text_shapes_and_keep_merge_too(threads, keep):
    rng = np.random.default_rng(0)
    kinds = [{"x": rng.random(100), "y": np.zeros(3 + (k % 5 == 4)), "label": f"kind {k % 2}"} for k in range(20)]
    outputs = [kinds[0], *(kinds[k] for k in rng.integers(0, 20, 399))]
    study = wb.repeat(handing_out(outputs), runs=400, executor=threads, keep=keep, reference=kinds[1])
    assert study.structure_changes
    assert_equals_serial(study, kinds, keep=keep, reference=kinds[1])


@pytest.mark.slow
def test_processes_take_a_lambda_and_merge_exactly(xp, processes):
    runs = oracle.awkward_runs("float32", 70_001, 6, seed=1)
    arrays = [oracle.to(xp, run) for run in runs]
    # Whichever is drawn, the study must be the serial one for those draws.
    study = wb.repeat(lambda arrays: random.SystemRandom().choice(arrays), (arrays,), runs=40, executor=processes)
    assert study.runs == 40
    assert_equals_serial(study, runs)


def test_differences_between_workers_are_told_from_variation_within(in_turns):
    study = wb.repeat(lambda: float(turn() == 2), runs=31, executor=in_turns)
    assert (study.varies_within_workers, study.differs_between_workers) == (False, True)
    assert sorted(study.worker_table.select("runs", "distinct", "unlike_run_0").rows()) == [
        (10, 1, 0),
        (10, 1, 10),
        (11, 1, 0),
    ]
    assert "each of 3 workers repeats its own result, but they differ" in study.summary


@pytest.mark.parametrize(
    ("result", "within", "between", "words"),
    [
        (lambda call: 0, False, False, "on 3 workers."),
        (lambda call: call, True, None, "varies within 3 of 3 workers."),
        (lambda call: call % 2, True, None, "varies within 3 of 3 workers."),
        (lambda call: call % 2 if turn() == 1 else 0, True, True, "1 of 3 workers, and workers differ too."),
        (lambda call: call == 9, True, None, "varies within 1 of 3 workers."),
        (lambda call: call % 2 if turn() == 1 else 7, True, True, "1 of 3 workers, and workers differ too."),
    ],
)
def test_what_the_workers_show(in_turns, result, within, between, words):
    calls = itertools.count()
    study = wb.repeat(lambda: result(next(calls)), runs=61, executor=in_turns)
    assert (study.varies_within_workers, study.differs_between_workers) == (within, between)
    assert study.summary.endswith(words)


def test_too_few_runs_or_workers_decide_nothing(in_turns):
    with pytest.raises(queue.Empty) as raised:  # the second worker's second run fails
        wb.repeat(handing_out([0, 1]), runs=3, executor=in_turns)
    study = raised.value.partial_result
    assert (study.varies_within_workers, study.differs_between_workers) == (None, None)
    assert "too few runs each" in study.summary
    with ThreadPoolExecutor(1) as alone:
        study = wb.repeat(float, runs=9, executor=alone)
    assert study.differs_between_workers is None
    assert "One worker made all the runs" in study.notes[0]
    assert wb.repeat(float, runs=2).worker_table.is_empty()


def test_equal_runs_send_back_no_array(in_turns):
    wb.repeat(np.ones, (1000,), runs=20, executor=in_turns)
    assert [(report.outputs, report.totals) for report in in_turns.reports[1:]] == [({}, {})] * 9


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_a_changed_argument_shows_and_the_callers_is_spared(request, executor):
    def bump(x):
        x += 1

    x, options = np.zeros(3), {"runs": 12, "executor": request.getfixturevalue(executor)}
    assert not wb.repeat(bump, (x,), **options).reproducible
    assert wb.repeat(bump, (x,), restore=True, **options).reproducible
    assert x.tolist() == [0, 0, 0]


def test_a_sweep_numbers_its_workers_once(in_turns):
    grid = wb.sweep(lambda scale: scale * turn(), over={"scale": [1, 0, 2]}, runs=9, executor=in_turns)
    assert grid.summary == "Differs between workers, though not within one, at 2 of 3 settings."
    assert "executor=executor" in grid.code
    one, _, two = (
        {worker: int(study.output(run)) for run, worker in study.table.select("run", "worker").rows()}
        for study in grid.studies
    )
    assert two == {worker: 2 * value for worker, value in one.items()}


def test_workers_are_saved_and_reported_without_the_host_name(in_turns, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(platform, "node", lambda: f"secret-host-{turn() // 2}")
        study = wb.repeat(turn, runs=13, executor=in_turns)
    assert sorted(study.worker_table["machine"]) == [0, 0, 1]
    loaded = wb.load(study.save(tmp_path / "study.wb"))
    assert loaded.worker_table.equals(study.worker_table)
    assert loaded.summary == study.summary
    assert b"secret-host" not in zipfile.ZipFile(tmp_path / "study.wb").read("manifest.json")
    html = study.to_html(tmp_path / "study.html").read_text(encoding="utf-8")
    assert "runs unlike run 0" in html
    assert "secret-host" not in html


def test_an_error_comes_with_every_finished_run(in_turns):
    calls, finished = itertools.count(), []

    def flaky():
        if next(calls) == 4:
            raise ZeroDivisionError
        finished.append(1)
        return 1.0

    with pytest.raises(ZeroDivisionError) as caught:
        wb.repeat(flaky, runs=21, executor=in_turns)
    assert caught.value.partial_result.runs == len(finished) == 20


def test_an_error_in_a_process_brings_its_traceback(processes):
    def divide():
        return 1 // 0

    with pytest.raises(ZeroDivisionError) as caught:
        wb.repeat(divide, executor=processes)
    assert "in divide" in caught.value.__notes__[0]


def test_what_cannot_travel_is_named_and_breaks_no_pool(processes):
    def raise_with_lock():
        raise ValueError(threading.Lock())

    class Unreadable:
        def __reduce__(self):
            return __import__, ("a_package_that_workers_lack",)

    with pytest.raises(wb.WorkbenchError, match=r"Cannot send id with its arguments.*lock"):
        wb.repeat(id, (threading.Lock(),), executor=processes)
    with pytest.raises(wb.WorkbenchError, match=r"Cannot unpack.*a_package_that_workers_lack"):
        wb.repeat(id, (Unreadable(),), executor=processes)
    with pytest.raises(wb.WorkbenchError, match=r"(?s)cannot be sent back.*ValueError"):
        wb.repeat(raise_with_lock, executor=processes)
    assert wb.repeat(float, runs=3, executor=processes).runs == 3


@pytest.mark.slow
def test_a_dead_process_is_an_error_that_keeps_the_finished_runs(tmp_path):
    def die_in_run_6(log):
        with log.open("a") as file:
            file.write(".")
        return os._exit(1) if log.stat().st_size == 6 else 1.0

    with spawned(1) as executor, pytest.raises(wb.WorkbenchError, match="BrokenProcessPool") as caught:
        wb.repeat(die_in_run_6, (tmp_path / "log",), runs=21, executor=executor)
    assert caught.value.partial_result.runs == 5


def test_stop_cancels_what_has_not_begun_and_loses_no_run(threads, monkeypatch):
    monkeypatch.setattr(dispatch, "BATCH_SECONDS", 0.1)
    stop, calls = threading.Event(), []

    def work():
        calls.append(1)
        if len(calls) > 1:
            stop.set()
            time.sleep(0.05)
        return 1.0

    study = wb.repeat(work, runs=100_000, executor=threads, stop=stop)
    threads.shutdown()
    assert (study.stopped, study.runs) == ("stopped", len(calls))


def test_an_interrupt_gives_up_on_a_worker_that_hangs(monkeypatch):
    class HangsAfterRun0(InTurns):
        def submit(self, fn, *args):
            if not self.reports:
                return super().submit(fn, *args)
            never = Future()
            never.set_running_or_notify_cancel()
            if len(self.reports) == 2:
                signal.raise_signal(signal.SIGINT)
            self.reports.append(None)
            return never

    monkeypatch.setattr(dispatch, "GRACE_SECONDS", 0.01)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with HangsAfterRun0(1) as executor:
            study = wb.repeat(float, runs=50, executor=executor)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (study.runs, study.stopped) == (1, "interrupted")


def test_a_batch_that_runs_out_of_time_leaves_the_rest_to_others(in_turns, monkeypatch):
    monkeypatch.setattr(dispatch, "BATCH_SECONDS", 0)
    monkeypatch.setattr(dispatch, "_BYTES_A_SECOND", float("inf"))
    study = wb.repeat(itertools.count().__next__, runs=300, executor=in_turns)
    assert (study.runs, study.distinct, study.max_ulp) == (300, 300, 299)
    assert max(len(report.rows) for report in in_turns.reports) == 2


def test_updates_arrive(threads):
    seen = []
    wb.repeat(float, runs=9, executor=threads, on_update=seen.append)
    assert (seen[0].runs, len(seen[0].workers)) == (1, 1)


def test_an_executor_that_cancels_its_work_is_not_waited_for():
    class CancelsAfterRun0(InTurns):
        def submit(self, fn, *args):
            future = Future() if self.reports else super().submit(fn, *args)
            future.cancel()
            return future

    with CancelsAfterRun0(1) as executor, pytest.raises(wb.WorkbenchError, match="CancelledError") as caught:
        wb.repeat(float, executor=executor)
    assert caught.value.partial_result.runs == 1


def test_a_wrong_or_closed_executor_is_named(threads):
    with pytest.raises(wb.WorkbenchError, match=r"executor is a int, not a concurrent\.futures\.Executor"):
        wb.repeat(float, executor=4)
    threads.shutdown()
    with pytest.raises(wb.WorkbenchError, match="after shutdown"):
        wb.repeat(float, executor=threads)


@pytest.mark.gpu
@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_each_workers_gpu_is_named(request, executor):
    import cupy

    study = wb.repeat(cupy.arange, (1000,), runs=20, executor=request.getfixturevalue(executor))
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True).stdout
    assert study.reproducible
    for device, gpu_id in study.worker_table.select("device", "gpu_id").rows():
        assert f"{device} (UUID: {gpu_id}-" in listed


@pytest.mark.gpu
def test_a_stream_is_refused_before_it_can_crash_a_worker(processes):
    import cupy

    with pytest.raises(wb.WorkbenchError, match="holds a CUDA Stream"):
        wb.repeat(id, (cupy.cuda.Stream(),), executor=processes)
    null = wb.repeat(lambda stream: stream.ptr, (cupy.cuda.Stream.null,), runs=2, executor=processes)
    assert null.output() == 0


@pytest.mark.gpu
def test_a_worker_that_loses_its_context_hands_over_its_finished_runs(tmp_path):
    def crash_in_run_5(log):
        import cupy

        with log.open("a") as file:
            file.write(".")
        if (calls := log.stat().st_size) == 5:
            cupy.RawKernel('extern "C" __global__ void crash() { *(volatile int*)8 = 1; }', "crash")((1,), (1,), ())
        return cupy.full(100, calls)

    with spawned(1) as executor, pytest.raises(wb.WorkbenchError, match="context is lost") as caught:
        wb.repeat(crash_in_run_5, (tmp_path / "log",), runs=21, executor=executor)
    partial = wb.load(caught.value.partial_result.save(tmp_path / "partial.wb"))
    assert (partial.runs, partial.max_ulp, len(partial.workers)) == (4, 3, 1)
    assert "lost its CUDA context" in partial.notes[0]


@pytest.mark.parametrize("runs", [2, 3, 4])
def test_a_changed_argument_shows_in_the_fewest_runs(runs):
    def bump(x):
        x += 1

    with ThreadPoolExecutor(2) as executor:
        study = wb.repeat(bump, (np.zeros(3, int),), runs=runs, executor=executor)
    assert (study.runs, study.reproducible, study.varying_fraction) == (runs, False, 1)
    assert study.max_ulp == study.distinct - 1
