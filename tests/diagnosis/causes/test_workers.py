"""Random numbers in threads and worker processes. The diagnosis forces each order that these tests rely on."""

import itertools
import multiprocessing
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.diagnosis.causes.gallery.host import in_threads

pytestmark = pytest.mark.slow


def in_a_pool(work):
    with ThreadPoolExecutor(4) as pool:
        return np.array(list(pool.map(work, range(6))))


def from_a_closure():
    rng = np.random.default_rng(1)
    return in_a_pool(lambda _: rng.normal(size=50).mean())


def from_the_global_generator():
    random.seed(1)
    return in_a_pool(lambda k: k + random.random())


def as_a_threads_argument():
    out, rng = np.zeros(4), np.random.RandomState(1)
    threads = [threading.Thread(target=lambda g, k: out.put(k, g.normal()), args=(rng, k)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return out


@pytest.mark.parametrize(
    ("fn", "subject"),
    [(from_a_closure, "`rng`"), (from_the_global_generator, "`random`"), (as_a_threads_argument, "`args[0]`")],
)
def test_a_generator_that_threads_share_is_named(diagnose_here, fn, subject):
    (finding,) = diagnose_here(fn).findings
    assert (finding.cause, finding.subject) == ("race", subject)
    assert "default_rng([seed, k])" in finding.remedy


def test_the_remedy_holds(diagnose_here):
    found = diagnose_here(lambda: in_a_pool(lambda k: np.random.default_rng([1, k]).normal(size=50).mean()))
    assert found.verdict == "reproducible"


@pytest.mark.parametrize(("shared", "causes"), [(True, {"race", "output-order"}), (False, {"output-order"})])
def test_an_order_of_arrival_is_told_from_a_shared_generator(diagnose_here, shared, causes):
    def fn():
        arrived, rngs = [], [np.random.default_rng(k) for k in range(5)]
        in_threads(lambda k: arrived.append(10 * k + rngs[0 if shared else k].normal()), 5)
        return np.array(arrived)

    assert set(diagnose_here(fn).causes) == causes


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_entropy_in_forked_workers_is_no_race(diagnose_here, monkeypatch):
    context = multiprocessing.get_context("fork")
    # Out of the function's reach, as the system's choice of a worker is.
    monkeypatch.setattr(os, "turn_for_test", itertools.count().__next__, raising=False)

    def fn():
        out, first_of_second = context.RawArray("d", 4), 1 + os.turn_for_test() % 3

        def task(k):
            out[k] = np.random.default_rng().normal()

        for tasks in (range(first_of_second), range(first_of_second, 4)):
            worker = context.Process(target=list, args=(map(task, tasks),))
            worker.start()
            worker.join()
        return np.array(out)

    (finding,) = diagnose_here(fn, budget=120).findings
    assert (finding.cause, finding.subject) == ("unseeded-rng", "the system's entropy")
