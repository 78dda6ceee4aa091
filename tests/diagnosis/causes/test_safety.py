"""The user's data and process are as they were, however a diagnosis ends."""

import concurrent.futures
import contextlib
import copy
import gc
import os
import queue
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import workbench as wb
from tests.diagnosis.causes.gallery import host
from workbench.core.arrays import to_host
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import Seed
from workbench.execution.harness import Harness
from workbench.execution.targets.function import Function


def process_state():
    patched = (np.empty, np.zeros, os.urandom, random.seed, time.sleep, time.time, threading.Thread.start)
    classes = (threading.Condition, concurrent.futures.Future, random.Random)
    return (
        patched,
        [dict(vars(cls)) for cls in classes],
        random.getstate(),
        np.random.get_state()[1].tobytes(),
        dict(os.environ),
        sys.gettrace(),
        np.geterr(),
        set(threading.enumerate()),
        {child.pid for child in psutil.Process().children(recursive=True)},
    )


def vandal(xp):
    """A function that writes to all that it can reach, with a way to read all of that."""
    base, kept = xp.arange(40.0), xp.ones(5)
    model = SimpleNamespace(weights=xp.ones(3), steps=0)
    nested, generator = {"views": [base[::2], base[3:9]], "names": ["a"]}, np.random.default_rng(1)

    def fn(nested, generator):
        nested["views"][0] += 1
        nested["names"].append("b")
        kept[:] *= 2
        model.weights, model.steps = model.weights + 1, model.steps + 1
        return nested["views"][1].sum() + generator.random() + np.random.random() + random.random()

    def look():
        arrays = [to_host(array).tobytes() for array in (base, kept, model.weights)]
        return arrays, model.steps, list(nested["names"]), copy.deepcopy(generator.bit_generator.state)

    return fn, (nested, generator), look


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["diagnose", "diagnose here", "locate"])
def test_data_and_process_are_left_as_they_were(verb, xp, request, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fn, args, look = vandal(xp)
    run = request.getfixturevalue("diagnose_here") if verb == "diagnose here" else getattr(wb, verb)
    before = look(), process_state()
    found = run(fn, args, budget=120)
    assert (look(), process_state()) == before
    assert not list(tmp_path.iterdir())
    if verb != "locate":
        assert found.causes == ["input-mutation", "unseeded-rng"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_nothing_is_left_when_a_call_is_cut_short_in_an_experiment(error, diagnose_here):
    inner, args, look = vandal(np)
    usual_empty = id(np.empty)

    def fn(*args):
        result = inner(*args)
        if id(np.empty) != usual_empty:
            raise error
        return result

    before = look(), process_state()
    if error is KeyboardInterrupt:
        found = diagnose_here(fn, args)
        assert (found.stopped, found.verdict, found.causes) == ("interrupted", "varies", [])
    else:
        with pytest.raises(error):
            diagnose_here(fn, args)
    assert (look(), process_state()) == before


def test_an_error_in_the_first_call_is_raised_with_the_data_restored():
    x = np.zeros(3)
    with pytest.raises(ZeroDivisionError):
        wb.diagnose(lambda: (x.fill(1), 1 / 0))
    assert not x.any()


def test_a_write_past_a_view_does_not_reach_its_base(diagnose_here):
    base = np.zeros(12)

    def overrun(x):
        np.lib.stride_tricks.as_strided(x, (len(x) + 1,))[:] = 7
        return x.sum()

    found = diagnose_here(overrun, (base[:8],))
    assert (found.causes, found.findings[0].subject) == (["out-of-bounds"], "`x`")
    assert not base.any()


@pytest.mark.slow
def test_copies_keep_strides_aliasing_and_alignment_in_children_too(xp):
    base = xp.arange(600, dtype=np.float32)
    a, b = base[3:203].reshape(10, 20).T, base[101:301][::-2]

    def layout(a, b):
        addresses = [x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr for x in (a, b)]
        return a.strides, b.strides, addresses[1] - addresses[0], addresses[0] % 256

    expected = layout(a, b)

    def fn(a, b):
        assert layout(a, b) == expected
        return a.sum()

    found = wb.diagnose(fn, (a, b), budget=120)
    assert found.verdict == "reproducible"
    assert found.notes == []


def test_other_threads_meet_no_patch(diagnose_here):
    requests, answers = threading.Semaphore(0), []
    done = threading.Semaphore(0)

    def bystander():
        while requests.acquire() and not answers.count(None):
            answers.append(os.urandom(16))
            done.release()

    def fn():
        requests.release()
        done.acquire()
        return 0

    thread = threading.Thread(target=bystander)
    thread.start()
    try:
        diagnose_here(fn)
    finally:
        answers.append(None)
        requests.release()
        thread.join()
    assert len(set(answers)) == len(answers) > 100


def test_two_at_once_leave_no_patch(diagnose_here):
    before = process_state()[:2]
    programs = (host.stencil_skips_its_edges, host.verlet_step_moves_the_callers_particles)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda program: diagnose_here(*program.build()), programs))
    assert [set(each.causes) for each in found] == [program.causes for program in programs]
    assert process_state()[:2] == before


@pytest.mark.slow
def test_a_torch_model_and_its_optimiser_are_left_as_they_were(diagnose_here):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
    optimiser, x = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), torch.randn(8, 4)

    def step(x):
        optimiser.zero_grad()
        loss = model(x).pow(3).mean()
        loss.backward()
        optimiser.step()
        return loss

    def look():
        tensors = [(each.data_ptr(), each.numpy().tobytes()) for each in model.state_dict().values()]
        return tensors, [each.grad for each in model.parameters()], len(optimiser.state)

    before = look()
    assert diagnose_here(step, (x,), budget=120).causes == ["hidden-state"]
    assert look() == before


@pytest.mark.gpu
def test_no_device_memory_or_allocator_is_left(diagnose_here):
    import cupy

    x, pool = cupy.arange(1 << 20, dtype=np.float32), cupy.get_default_memory_pool()
    gc.collect()
    before = pool.used_bytes(), cupy.cuda.get_allocator(), dict(vars(cupy.cuda.Stream))
    diagnose_here(lambda x: cupy.sqrt(x), (x,))
    gc.collect()
    assert (pool.used_bytes(), cupy.cuda.get_allocator(), dict(vars(cupy.cuda.Stream))) == before


@pytest.mark.parametrize("is_shared", [False, True], ids=["own pool", "the call's pool"])
def test_tasks_that_another_thread_submits_keep_the_systems_entropy(is_shared):
    asked, answers, drawn = queue.Queue(), queue.Queue(), {"call": [], "other": []}

    def elsewhere():
        while asked.get():
            with contextlib.nullcontext(pool) if is_shared else ThreadPoolExecutor(1) as chosen:
                answers.put(chosen.submit(lambda: os.urandom(8)).result())

    def fn():
        drawn["call"].append(pool.submit(lambda: os.urandom(8)).result())
        asked.put(True)
        drawn["other"].append(answers.get())
        return 1

    other = threading.Thread(target=elsewhere)
    with ThreadPoolExecutor(1) as pool:
        other.start()
        with Harness.around(Function(lambda: 1, (), {})) as harness:
            harness.function.fn = fn
            for _ in range(3):
                assert not harness.run(Conditions().plus(Restore(harness.cold, lambda _: False), Seed())).error
        asked.put(False)
        other.join()
    assert (len(set(drawn["call"])), len(set(drawn["other"]))) == (1, 3)


@pytest.mark.parametrize("option", [{"stop": 1}, {"on_update": "print"}])
def test_bad_options_are_named(option):
    with pytest.raises(wb.WorkbenchError, match=f"{next(iter(option))}="):
        wb.diagnose(lambda: 1, **option)


def test_what_could_not_be_put_back_is_named(diagnose_here):
    numbers = (number for number in range(10**6))
    for found in diagnose_here(lambda: next(numbers)), wb.locate(lambda: next(numbers) + np.random.random()):
        assert any(note.startswith("Not protected: `numbers`") for note in found.notes)
