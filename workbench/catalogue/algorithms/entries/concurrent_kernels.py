"""Several kernels, launched from several streams and host threads, that add into one total."""

from __future__ import annotations

import dataclasses
import string
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

from workbench.catalogue.algorithms.algorithm import Algorithm
from workbench.catalogue.algorithms.entries.sums import exact_sum
from workbench.catalogue.algorithms.fixed_order import block_tree_sums, sum_in_order
from workbench.catalogue.algorithms.inputs import one_float_array
from workbench.catalogue.algorithms.parameters import BLOCK, FLOAT_INPUT, GRID, Parameter
from workbench.catalogue.algorithms.trial import Trial, arrival_log, catalogue_kernel
from workbench.core.arrays import Array

# The model's times, in units of one launch on the host.
_THREAD_START_JITTER = 2.0
_KERNEL_TIME = 4.0
_KERNEL_JITTER = 0.4


def _parts(p: SimpleNamespace, values: Array) -> list[Array]:
    edges = [p.size * part // p.kernels for part in range(p.kernels + 1)]
    return [values[edges[part] : edges[part + 1]] for part in range(p.kernels)]


def _on_gpu(p: SimpleNamespace, values: Array) -> Trial:
    import cupy

    kernel, parts = catalogue_kernel("sums", "add_part", p), _parts(p, values)
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(p.streams)]
    logs = {"start": arrival_log(p.kernels), "finish": arrival_log(p.kernels)}
    scratch = cupy.empty(p.kernels * p.grid, p.dtype), cupy.zeros(p.kernels, np.uint32)
    total = cupy.zeros((), p.dtype)
    arguments = [
        (part, np.uint64(part.size), np.uint32(number), np.uint32(p.kernels), *scratch, total, *logs.values())
        for number, part in enumerate(parts)
    ]

    def launch_share(thread: int, ready: threading.Barrier) -> None:
        ready.wait()
        values.device.use()
        for number in range(thread, p.kernels, p.threads):
            kernel((p.grid,), (p.block,), arguments[number], stream=streams[number % p.streams])

    def call() -> Array:
        total.fill(0)
        values.device.synchronize()
        ready = threading.Barrier(p.threads)
        with ThreadPoolExecutor(p.threads) as pool:
            try:
                list(pool.map(launch_share, range(p.threads), [ready] * p.threads))
            finally:
                ready.abort()  # after an interrupt, no thread may wait for one that never started
        return total

    return Trial(call, lambda: logs[p.order].get()[1:], string.ascii_uppercase[: p.kernels], "kernel")


def _twin(p: SimpleNamespace, rng: np.random.Generator, values: np.ndarray) -> Trial:
    sums = np.zeros(p.kernels, values.dtype)
    for number, part in enumerate(_parts(p, values)):
        if part.size:
            sums[number] = sum_in_order(block_tree_sums(part, p.grid, p.block, 1))
    numbers = np.arange(p.kernels)
    times = {"start": np.zeros(p.kernels), "finish": np.zeros(p.kernels)}

    def call() -> np.ndarray:
        launched = rng.exponential(_THREAD_START_JITTER, p.threads)[numbers % p.threads] + numbers // p.threads
        free_at = np.zeros(p.streams)
        for number in np.argsort(launched):
            start = times["start"][number] = max(launched[number], free_at[number % p.streams])
            duration = _KERNEL_TIME + abs(rng.normal(0, _KERNEL_JITTER))
            free_at[number % p.streams] = times["finish"][number] = start + duration
        return sum_in_order(sums[np.argsort(times["finish"])])

    return Trial(call, lambda: np.argsort(times[p.order]), string.ascii_uppercase[: p.kernels], "kernel")


ALGORITHMS = (
    Algorithm(
        name="concurrent_kernels",
        title="Kernels from several streams and threads",
        group="Common kernels",
        description="Each kernel sums one part in a fixed order and adds it to a common total. "
        "Host threads race to launch, and streams race to finish.",
        guarantee="not_guaranteed",
        parameters=(
            Parameter("kernels", 6, "Kernels in a run", low=2, high=16, launch=True),
            Parameter("streams", 6, "Streams, taken in turn", high=16, launch=True),
            Parameter("threads", 6, "Host threads, which share the launches", high=16, launch=True),
            dataclasses.replace(GRID, default=4),
            BLOCK,
            Parameter("order", "start", "Which order to record", ("start", "finish"), launch=True),
            *FLOAT_INPUT,
        ),
        make_inputs=one_float_array,
        on_gpu=_on_gpu,
        twin=_twin,
        right_answer=exact_sum,
        recorded_settings=(
            {},
            {"order": "finish"},
            {"streams": 1, "threads": 1},
            {"threads": 1},
            {"threads": 1, "order": "finish"},
            {"streams": 1},
            {"threads": 2},
        ),
    ),
)
