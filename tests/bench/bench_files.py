"""Compares logs, checkpoints and a JAX trace at ten times a usual size: `python -m tests.bench.bench_files [CASE ...]`.

Each case is written by one fresh process and compared by another, which gives its CPU time and its peak memory.
"""

import importlib.util
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import workbench as wb
from tests.logs.writers import FORMATS
from tests.targets import test_checkpoints as saving
from tests.traces import writers

STEPS, TENSORS, ELEMENTS, LAUNCHES = 200_000, 64, 1 << 22, 300_000
LOGS = ("bars", "columns", "csv", "json lines")
CHECKPOINTS = {
    "safetensors": saving.save_safetensors,
    "torch": saving.save_torch,
    "h5py": saving.save_hdf5,
    "polars": saving.save_parquet,
}


def write(case, path, run):
    rng = np.random.default_rng(0)
    if case in LOGS:
        values = (rng.uniform(1, 9, (STEPS, 3)) + run * 1e-4).round(5).tolist()
        path.write_text(FORMATS[case]([(step, *row) for step, row in enumerate(values)]))
    elif case in CHECKPOINTS:
        tensors = {f"t{n}": rng.random(ELEMENTS, np.float32) * np.float32(1 + run * 1e-6) for n in range(TENSORS)}
        CHECKPOINTS[case](tensors, path)
    else:
        path.write_text(writers.xla([(f"loop_fusion_{n % 200}", 128, 0) for n in range(LAUNCHES)]))


def compare(a, b):
    started = time.process_time()
    summary = wb.compare(a, b).summary
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return time.process_time() - started, peak * 1024 / 1e9, summary


def apart(fn, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(fn, *args).result()


if __name__ == "__main__":
    for case in sys.argv[1:] or (*LOGS, *filter(importlib.util.find_spec, CHECKPOINTS), "xla"):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in "ab"]
            for run, path in enumerate(paths):
                apart(write, case, path, run)
            seconds, peak, summary = apart(compare, *paths)
            print(f"{case:12} {paths[0].stat().st_size / 1e6:6,.0f} MB {seconds:6.1f} s {peak:5.2f} GB  {summary[:60]}")
