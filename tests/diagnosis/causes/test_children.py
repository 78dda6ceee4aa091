"""A child that crashes or hangs is reported, and the diagnosis goes on."""

import contextlib
import ctypes
import importlib
import os
import random
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import workbench as wb
from workbench.diagnosis.audit import sanitizer
from workbench.execution.children import serialization
from workbench.execution.targets.function import Function

pytestmark = pytest.mark.slow

SETTING = {"noise": 0.0}
WEIGHTS = np.random.default_rng().random(3)


def conclusions(found):
    return " ".join(found.evidence["conclusion"])


def follows_a_setting(x):
    return x @ WEIGHTS + SETTING["noise"] * np.random.random()


def test_a_first_call_that_hangs_in_every_child_is_ended_and_reported(monkeypatch):
    monkeypatch.setattr("workbench.execution.function_runner.FunctionRunner.least_patience_seconds", 0.3)
    monkeypatch.setattr("workbench.diagnosis.causes.process_choice._START_UP_SHARE", 0.02)
    parent, children = os.getpid(), psutil.Process().children()

    def fn(x):
        while os.getpid() != parent:
            time.sleep(0.1)
        return x + np.random.random()

    found = wb.diagnose(fn, (np.zeros(3),), budget=100)
    assert found.causes == ["unseeded-rng"]
    assert found.evidence.filter(experiment="replay in fresh processes")["status"].to_list() == ["not run"]
    assert psutil.Process().children() == children


def test_a_hang_under_a_treatment_is_ended_and_reported(monkeypatch):
    monkeypatch.setattr("workbench.execution.function_runner.FunctionRunner.least_patience_seconds", 2)
    parent = os.getpid()

    def fn():
        while np.isnan(np.empty(500)).all() and os.getpid() != parent:
            time.sleep(0.1)
        return 1

    found = wb.diagnose(fn, budget=120)
    assert found.causes == ["uninitialized-memory"]
    assert "ended as hung, with allocations filled with NaN" in conclusions(found)


@pytest.fixture
def slow_to_import(tmp_path, monkeypatch):
    """A module that takes so many seconds to import in a child."""

    def make(seconds):
        name = f"slow_{seconds}"
        source = f"import os, time\ntime.sleep({seconds} * (os.getpid() != {os.getpid()}))\ndef fn():\n    return 1.5\n"
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(name).fn

    return make


def test_slow_imports_are_no_hang(slow_to_import, monkeypatch):
    monkeypatch.setattr("workbench.execution.function_runner.FunctionRunner.least_patience_seconds", 2)
    found = wb.diagnose(slow_to_import(4), budget=200)
    assert (found.verdict, set(found.evidence["status"])) == ("reproducible", {"ran", "not needed"})


def test_children_that_never_come_up_leave_it_inconclusive_and_name_a_budget(slow_to_import):
    found = wb.diagnose(slow_to_import(600), budget=6)
    assert (found.verdict, found.stopped) == ("inconclusive", "out of time")
    assert "still importing" in conclusions(found)
    assert "hung" not in conclusions(found)
    assert any("budget of about 30 seconds" in note for note in found.notes)


def test_fresh_processes_that_come_up_late_are_waited_for_at_the_end(slow_to_import, monkeypatch):
    monkeypatch.setattr("workbench.diagnosis.causes.process_choice._START_UP_SHARE", 0.001)
    found = wb.diagnose(slow_to_import(3), budget=200)
    assert found.verdict == "reproducible"
    assert found.evidence.filter(status="not run")["experiment"].to_list() == ["move to a child process"]


KILLED_IN_AN_EXPERIMENT = """
import os, signal, subprocess, sys, time, workbench as wb
parent = os.getpid()
def fn():
    if os.getpid() != parent:
        print(subprocess.Popen(["sleep", "600"]).pid, os.getpid(), file=open(record, "w"), flush=True)
        os.kill(parent, signal.SIGKILL)
        time.sleep(600)
    return 1
record = sys.argv[1]
wb.diagnose(fn, budget=120)
"""


def test_a_diagnosis_that_is_killed_leaves_no_process_and_no_copy_of_the_data(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    command = [sys.executable, "-c", KILLED_IN_AN_EXPERIMENT, tmp_path / "pids"]
    assert subprocess.run(command, env=os.environ | {"TMPDIR": str(temporary)}).returncode == -9

    def is_running(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    pids, deadline = list(map(int, (tmp_path / "pids").read_text().split())), time.monotonic() + 30
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (len(pids), any(map(is_running, pids)), list(temporary.iterdir())) == (2, False, [])


def test_a_crash_that_a_fill_brings_about_names_the_cause():
    parent = os.getpid()

    def fn():
        if np.isnan(np.empty(500)).all() and os.getpid() != parent:
            ctypes.string_at(0)
        return 1

    found = wb.diagnose(fn, budget=120)
    assert (found.verdict, found.causes) == ("fragile", ["uninitialized-memory"])
    assert "crashed (SIGSEGV), with allocations filled with NaN" in conclusions(found)


def test_a_child_gets_the_globals_of_an_imported_module_as_they_are_now(monkeypatch):
    monkeypatch.setitem(SETTING, "noise", 1.0)
    found = wb.diagnose(follows_a_setting, (np.ones(3),), budget=120)
    assert found.causes == ["unseeded-rng"]
    assert "The experiments were made in a child process" in conclusions(found)


def test_a_read_past_a_ufuncs_result_meets_a_band():
    def fn(x):
        y = np.abs(x) + 1
        return np.lib.stride_tricks.as_strided(y, (len(y) + 1,)).sum()

    (finding,) = wb.diagnose(fn, (np.arange(100.0),), budget=120).findings
    assert finding.cause == "out-of-bounds"
    assert finding.subject.endswith(f"test_children.py:{fn.__code__.co_firstlineno + 1}")


def test_a_function_that_cannot_be_sent_is_diagnosed_here_and_says_what_was_left_out():
    unsendable = (number for number in range(3))
    found = wb.diagnose(lambda: unsendable and 1)
    assert found.verdict == "reproducible"
    assert "more could not be made" in found.summary
    assert any("fresh processes" in note and "cannot be sent" in note for note in found.notes)


@pytest.mark.gpu
def test_an_illegal_access_in_an_experiment_ends_only_the_child():
    import cupy

    source = """extern "C" __global__ void poke(float* x, const long long* at) { if (*at > 1000) x[*at / 64] = 1; }"""
    poke = cupy.RawKernel(source, "poke")
    zeroed = [cupy.zeros(1, np.int64) for _ in range(64)]
    del zeroed

    def fn(x, parent):
        at = cupy.empty(1, np.int64)
        if os.getpid() == parent:
            at[:] = 0
        poke((1,), (1,), (x, at))
        return x.sum()

    found = wb.diagnose(fn, (cupy.zeros(4, np.float32), os.getpid()), budget=120)
    assert "uninitialized-memory" in found.causes
    assert "crashed" in conclusions(found)
    assert int(cupy.arange(4).sum()) == 6


def test_the_sanitizers_errors_count_and_its_warnings_and_library_kernels_do_not():
    report = """========= COMPUTE-SANITIZER
========= Error: Race reported between Write access at no_barrier+0xe0 in a.cu:2
=========     and Read access at no_barrier+0xf0 in a.cu:2 [1024 hazards]
========= Warning: Race reported between Read access at within_a_warp+0x250 in a.cu:3
========= Error: Race reported between Read access at void cub::DeviceScanKernel<int>(int *)+0x250
========= Invalid __global__ read of size 4 bytes
=========     at void gather<float>(float *, int)+0x70
"""
    assert sanitizer.faulty_kernels(report) == ["no_barrier", "gather<float>"]


@pytest.mark.gpu
def test_a_child_shares_the_deterministic_switch():
    import cupy

    def scatter(index, values):
        total = cupy.zeros(64, np.float32)
        cupy.add.at(total, index, values)
        return total + np.random.random()

    with wb.deterministic():
        values = cupy.sin(cupy.arange(1 << 18, dtype=np.float32))
        found = wb.diagnose(scatter, (cupy.arange(1 << 18) % 64, values), budget=120)
    assert found.causes == ["unseeded-rng"]
    assert "The experiments were made in a child process" in conclusions(found)


@pytest.mark.gpu
def test_an_illegal_access_as_written_says_that_the_context_is_lost_and_spares_host_data():
    script = """
import cupy, numpy, workbench as wb
wild = cupy.RawKernel('extern "C" __global__ void wild(float* x) { x[1ll << 40] = 1; }', "wild")
kept = numpy.zeros(3)
try:
    wb.diagnose(lambda x: (kept.fill(1), wild((1,), (1,), (x,)), x), (cupy.zeros(4, "f"),))
except wb.WorkbenchError as error:
    print(kept.any(), error)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120).stdout
    assert printed.startswith("False A kernel failed with CUDA_ERROR_ILLEGAL_ADDRESS, and the CUDA context is lost.")


def test_a_global_generator_imported_by_a_function_of_its_own_is_the_childs_global_one(tmp_path):
    draws = random.random, np.random.rand
    serialization.dump(Function(lambda: [draw() for draw in draws], [], {}), tmp_path / "function")
    copy = serialization.load(tmp_path / "function", as_imported=False)
    random.seed(0)
    np.random.seed(0)
    assert copy() == [0.8444218515250481, 0.5488135039273248]
