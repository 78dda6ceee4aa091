"""Times reading and comparing long traces: `python -m tests.bench.bench_traces [LAUNCHES]`. Needs no GPU.

Each row runs in a fresh process, so that its peak memory is its own. The exit status is 1 if a row misses its limit.
"""

import multiprocessing
import platform
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import workbench as wb
from tests.measure.traces import writers
from tests.measure.traces.making import trace_of

LIMIT_SECONDS, LIMIT_GB, LIMITS_ARE_FOR = 10, 2, 1_000_000
MOVES = 300
NAMES = [f"void at::native::kernel_{index}<{'at::detail::Array<char*, 3>, ' * 6}float>(int, T2)" for index in range(40)]

FILES = {
    "NVBit log": writers.nvbit_lines,
    "NVBit log, 3 opcodes a launch": lambda launches: writers.nvbit_lines(launches, opcodes=True),
    "Nsight Systems CSV": writers.nsys_lines,
}


def moved(sequence, rng):
    order = list(range(len(sequence)))
    for _ in range(MOVES):
        order.insert(rng.integers(len(order)), order.pop(rng.integers(len(order))))
    return sequence[order]


def loop(period, count, rng):
    return np.resize(rng.integers(len(NAMES), size=period) if period > len(NAMES) else np.arange(period), count)


def as_trace(kernels, **columns):
    return trace_of(pl.Series(NAMES + [f"other {name}" for name in NAMES]).gather(kernels), **columns)


def with_moves(kernels, rng):
    return as_trace(kernels), as_trace(moved(kernels, rng))


def on_streams(kernels, rng):
    return [
        as_trace(run, stream=run % 4, end_ns=np.arange(len(run)) + run % 3) for run in (kernels, moved(kernels, rng))
    ]


def with_jitter(work, rng):
    jittered = (run * rng.uniform(0.999, 1.001, len(run)) for run in (work, moved(work, rng)))
    return [as_trace(np.zeros(len(run), int), instructions=run.astype(int)) for run in jittered]


PAIRS = {
    "300 moves, a loop of 200 launches": lambda n, rng: with_moves(loop(200, n, rng), rng),
    "300 moves, a loop of 3 launches": lambda n, rng: with_moves(loop(3, n, rng), rng),
    "300 moves, 4 streams with times": lambda n, rng: on_streams(loop(200, n, rng), rng),
    "300 moves, one name, jittered work": lambda n, rng: with_jitter(rng.uniform(1e6, 1e7, n), rng),
    "unrelated orders of 40 kernels": lambda n, rng: [as_trace(rng.integers(40, size=n)) for _ in range(2)],
    "no kernel in common": lambda n, rng: [as_trace(rng.integers(40, size=n) + 40 * run) for run in range(2)],
}


def timed(action):
    began = time.perf_counter()
    note = action()
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, note


def read(path):
    return timed(lambda: f"{wb.read_trace(path).launches.height:,} launches in {path.stat().st_size / 1e6:.0f} MB")


def compare(title, count):
    traces = PAIRS[title](count, np.random.default_rng(0))
    return timed(lambda: "{verdict}, {moved:,} moved".format(**wb.compare_traces(traces).table.row(1, named=True)))


def report(title, count, function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        seconds, gigabytes, note = child.submit(function, *arguments).result()
    missed = count <= LIMITS_ARE_FOR and (seconds > LIMIT_SECONDS or gigabytes > LIMIT_GB)
    print(f"{title:46} {seconds:6.1f} s {gigabytes:5.2f} GB  {note}{'  MISSED' * missed}", flush=True)
    return missed


def main(count):
    print(f"{count:,} launches a run; {pl.thread_pool_size()} threads, {platform.machine()}, polars {pl.__version__}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for title, write in FILES.items():
            path = Path(folder) / "trace"
            with path.open("w") as file:
                launches = ((NAMES[index % 40], 1 + index % 7, 1000 + index % 999) for index in range(count))
                file.writelines(f"{line}\n" for line in write(launches))
            missed |= report(f"read: {title}", count, read, path)
    for title in PAIRS:
        missed |= report(f"compare: {title}", count, compare, title, count)
    return missed


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else LIMITS_ARE_FOR))
