"""Compares two logs of 200,000 steps beside a polars script that is told their layout, and reads a program's long text.

`python -m tests.bench.bench_logs [CASE ...]`. Each case runs in a fresh process, which gives its CPU time and its peak
memory. Imports are not timed.
"""

import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from tests.measure.logs.writers import FORMATS

STEPS = 200_000
LOGS = ("bars", "columns", "csv", "json lines", "resumed")
PRINTED_MB = {"prints 1 kB": 0.001, "prints 100 MB": 100, "prints 1 GB": 1000}
PATTERNS = {"bars": r"step (\d+)/400 \| loss: (\S+) \| acc (\S+)", "columns": r"^ *(\d+) +(\S+) +(\S+)"}


def log(case, run, steps=STEPS):
    values = (np.random.default_rng(0).uniform(1, 9, (steps, 3)) + run * 1e-4).round(5).tolist()
    rows = [(step, *row) for step, row in enumerate(values)]
    return FORMATS["bars"](rows[run * 1000 :]) if case == "resumed" else FORMATS[case](rows)


def write(case, paths):
    for run, path in enumerate(paths):
        if case in LOGS:
            path.write_text(log(case, run))
        elif run == 0:
            text, size = log("bars", 0, 20_000), int(PRINTED_MB[case] * 1e6)
            with path.open("w") as file:
                file.writelines(text[: size - start] for start in range(0, size, len(text)))


def plain(case, paths):
    def read(path):
        if case in ("csv", "json lines"):
            return (pl.read_csv if case == "csv" else pl.read_ndjson)(path).select("step", "loss", "acc")
        lines = pl.read_csv(path, has_header=False, separator="\x1f", quote_char=None).to_series()
        groups = lines.str.extract_groups(PATTERNS.get(case, PATTERNS["bars"]))
        return groups.struct.rename_fields(["step", "loss", "acc"]).struct.unnest().drop_nulls().cast(pl.Float64)

    both = read(paths[0]).join(read(paths[1]), on="step")
    differing = both.filter((pl.col("loss") != pl.col("loss_right")) | (pl.col("acc") != pl.col("acc_right")))
    return f"first step {differing['step'].min():.0f}"


def measure(name, case, paths):
    if name == "polars":
        started = time.process_time()
        answer = plain(case, paths)
    elif case in LOGS:
        from workbench.measure.logs.comparing import compare_logs

        started = time.process_time()
        answer = compare_logs(paths).summary
    else:
        from workbench.execution.programs.program_text import TextReader

        paths[1].write_text("step 1 took 2 s\n")
        TextReader("a first text", None, (), ()).read(paths[1], 0)
        started = time.process_time()
        answer = TextReader("it", None, (), ()).read(paths[0], 0)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return time.process_time() - started, peak * 1024 / 1e9, answer


def apart(fn, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(fn, *args).result()


if __name__ == "__main__":
    for case in sys.argv[1:] or (*LOGS, *PRINTED_MB):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("a.log", "b.log")]
            apart(write, case, paths)
            for name in ("workbench", "polars") if case in LOGS else ("workbench",):
                seconds, peak, answer = apart(measure, name, case, paths)
                print(f"{case:14} {name:10} {seconds:7.3f} s {peak:5.2f} GB  {answer[:60]}", flush=True)
