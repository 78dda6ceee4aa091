"""Compares checkpoints and a JAX trace at ten times a usual size: `python -m tests.bench.bench_files [CASE ...]`.

Each case is written by one fresh process and compared by another, which gives its CPU time and its peak memory.
A plain NumPy script gets the safetensors files too.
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
from tests.measure.files import test_checkpoints as saving
from tests.measure.traces import writers

TENSORS, ELEMENTS, LAUNCHES = 64, 1 << 22, 300_000
CHECKPOINTS = {
    "safetensors": saving.save_safetensors,
    "torch": saving.save_torch,
    "h5py": saving.save_hdf5,
    "polars": saving.save_parquet,
}


def write(case, path, run):
    rng = np.random.default_rng(0)
    if case in CHECKPOINTS:
        noise = np.random.default_rng(run + 1)
        tensors = {
            f"t{n}": rng.standard_normal(ELEMENTS, np.float32) + noise.standard_normal(ELEMENTS, np.float32) / 1000
            for n in range(TENSORS)
        }
        CHECKPOINTS[case](tensors, path)
    else:
        path.write_text(writers.xla([(f"loop_fusion_{n % 200}", 128, 0) for n in range(LAUNCHES)]))


def workbench(a, b):
    return wb.compare(a, b).summary


def script(a, b):
    """The figures of the workbench's summary, without its histograms and tolerances."""
    from safetensors import safe_open

    differing = ulp = absolute = relative = 0
    with safe_open(a, "numpy") as left, safe_open(b, "numpy") as right:
        for name in left.keys():  # noqa: SIM118
            x, y = left.get_tensor(name), right.get_tensor(name)
            differing += np.count_nonzero(x != y)
            i, j = (bits.astype(np.int64) for bits in (x.view(np.int32), y.view(np.int32)))
            ulp = max(ulp, np.abs(np.where(i < 0, -(2**31) - i, i) - np.where(j < 0, -(2**31) - j, j)).max())
            gaps = np.abs(x.astype(np.float64) - y)
            absolute = max(absolute, gaps.max())
            relative = max(relative, (gaps / np.maximum(np.abs(x), np.abs(y))).max())
    return f"{differing:,} elements changed, by up to {ulp:,} ULP; {absolute:.2g} absolute, {relative:.2g} relative"


def measured(compare, a, b):
    started = time.process_time()
    summary = compare(a, b)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return time.process_time() - started, peak * 1024 / 1e9, summary


def apart(fn, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(fn, *args).result()


if __name__ == "__main__":
    for case in sys.argv[1:] or (*filter(importlib.util.find_spec, CHECKPOINTS), "xla"):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in "ab"]
            for run, path in enumerate(paths):
                apart(write, case, path, run)
            for compare in (workbench, script) if case == "safetensors" else (workbench,):
                seconds, peak, summary = apart(measured, compare, *paths)
                size = paths[0].stat().st_size / 1e6
                print(
                    f"{case:12} {compare.__name__:10} {size:6,.0f} MB {seconds:6.1f} s {peak:5.2f} GB  {summary[:90]}"
                )
