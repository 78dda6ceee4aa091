"""Tries each limit at its full size: `python -m tests.bench.try_limits [NAME ...]`. Needs no GPU.

Each case runs in a fresh process, which is ended if it passes its cap on time or memory.
The exit status is 1 if one is ended, is not refused past a limit, or is refused within one.
"""

import functools
import gzip
import itertools
import json
import multiprocessing
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import workbench as wb
from tests.measure.traces import writers
from tests.measure.traces.making import trace_of
from workbench.core import storage
from workbench.formats.checkpoints.file_format import MAX_TENSORS
from workbench.formats.logs import reading
from workbench.formats.traces import limits
from workbench.measure.loop import MAX_RUNS
from workbench.measure.sweep import MAX_SETTINGS

REFUSAL_CAP, WORK_CAP = (120, 2), (1800, 16)  # seconds and GB
LAUNCH = ("fill", 2, 640)
PER_PART = 100_000


def packed(path, *parts):
    """A gzip file of (text, times) parts. Members can be joined, so each text is packed only once."""
    with path.open("wb") as file:
        for text, times in parts:
            file.writelines(itertools.repeat(gzip.compress(text.encode(), 6), times))
    return functools.partial(wb.read_trace, path)


def nvbit_log(path, launches):
    line = writers.lines(writers.nvbit_lines([LAUNCH]))
    return packed(path, (line * PER_PART, launches // PER_PART), (line, launches % PER_PART))


def nsys_csv(path, launches):
    header, _, line = (f"{line}\n" for line in writers.nsys_lines([LAUNCH]))
    return packed(path, (header, 1), (line * PER_PART, launches // PER_PART), (line, launches % PER_PART))


def pytorch_json(path, launches):
    event = json.dumps(json.loads(writers.kineto([LAUNCH]))["traceEvents"][-1]) + ",\n"
    parts = (event * PER_PART, launches // PER_PART), (event, launches % PER_PART)
    return packed(path, ('{"traceEvents": [\n', 1), *parts, ("{}]}", 1))


def file_on_disk(path):
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    return functools.partial(wb.read_trace, path)


def file_unpacked(path):
    return packed(path, (writers.nvbit([LAUNCH]), 1), ("\n" * (1 << 24), limits.MAX_FILE_BYTES >> 24))


def preamble(path):
    return packed(path, ("\n" * (1 << 20), (limits.MAX_PREAMBLE_BYTES >> 20) + 16), (writers.nvbit([LAUNCH]), 1))


def line(path):
    return packed(path, (writers.nvbit([LAUNCH]), 1), ("x" * (1 << 24), 512))


def json_event(path):
    return packed(path, ('{"traceEvents": [{"ph": "X", "name": "', 1), ("x" * (1 << 24), 512))


def json_nesting(path):
    return packed(path, ('{"traceEvents": [', 1), ("[" * (1 << 24), 16))


def log_bytes(path):
    packed(path, ("x" * (1 << 24), (reading.MAX_BYTES >> 24) + 1))
    return functools.partial(wb.compare_logs, [path, path])


def log_numbers(path, numbers=reading.MAX_NUMBERS + 10):
    """Each row counts as four numbers and a line, in each of two logs."""
    path.write_text("".join(f"step {n} | loss {n}.5 | lr 0.1 | 8.1ms/it\n" for n in range(numbers // 10)))
    return functools.partial(wb.compare_logs, [path, path])


def tensors(path, count=MAX_TENSORS + 1):
    with path.open("wb") as file:
        np.savez(file, *np.zeros((count, 4)))
    return functools.partial(wb.compare, path, path)


def compared_launches(path):
    trace = trace_of(["fill"] * 1_000_000)
    return lambda: wb.compare_traces([trace] * (limits.MAX_LAUNCHES // 1_000_000 + 1))


def compared_runs(path):
    return lambda: wb.compare_traces(itertools.repeat(trace_of("AB"), 10**9))


def runs(path):
    return lambda: wb.repeat(float, runs=MAX_RUNS + 1)


def settings(path):
    return lambda: wb.sweep(dict, over={"a": itertools.count(), "b": range(10**9)})


def output_nesting(path):
    output = functools.reduce(lambda inner, _: [inner], range(100_000), np.zeros(1))
    return lambda: wb.repeat(lambda: output)


def result_file(path, result, members=()):
    manifest = {"format": storage.FORMAT, "version": 1, "kind": "study", "result": result}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for name, content, declared_bytes in members:
            archive.writestr(name, content)
            archive.getinfo(name).file_size = declared_bytes or len(content)
    return functools.partial(wb.load, path)


def saved_manifest(path):
    return result_file(path, " " * storage.MAX_MANIFEST_BYTES)


def saved_bytes(path):
    return result_file(path, {"$array": "a"}, [("a", b"", storage.MAX_UNPACKED_BYTES)])


def saved_cells(path):
    pl.LazyFrame().select(
        pl.repeat(None, (storage.MAX_TABLE_CELLS >> 4) + 1, dtype=pl.Boolean).alias(str(n)) for n in range(16)
    ).sink_parquet(path)
    return result_file(path, {"$table": "t"}, [("t", path.read_bytes(), 0)])


def saving_a_manifest(path):
    study = wb.repeat(lambda: "x" * storage.MAX_MANIFEST_BYTES, runs=1, progress=False)
    return lambda: study.save(path)


def whole_life(path, measure):
    """Make a result, save it, open it and report it."""
    return lambda: wb.load(measure().save(path)).to_html(path.with_suffix(".html"))


def most_runs(path):
    return whole_life(path, lambda: wb.repeat(itertools.count().__next__, runs=MAX_RUNS, progress=False))


def most_settings(path):
    over = {"start": range(MAX_SETTINGS)}
    return whole_life(path, lambda: wb.sweep(lambda start: np.arange(9.0) + start, over=over, runs=2, progress=False))


def most_compared_runs(path):
    return whole_life(
        path, lambda: wb.compare_traces([trace_of("ABCDEF"), trace_of("ABDCEF")] * (limits.MAX_RUNS // 2))
    )


def many_leaves(path):
    rows = [(number, float(number)) for number in range(50_000)]
    return whole_life(path, lambda: wb.repeat(lambda: rows, runs=3, progress=False))


FORMATS = (nvbit_log, nsys_csv, pytorch_json)
PAST = {
    **{case.__name__: case for case in (file_on_disk, file_unpacked, preamble, line, json_event, json_nesting)},
    **{
        f"launches_{case.__name__}": functools.partial(case, launches=limits.MAX_LAUNCHES + PER_PART)
        for case in FORMATS
    },
    **{case.__name__: case for case in (log_bytes, log_numbers, tensors)},
    **{case.__name__: case for case in (compared_launches, compared_runs, runs, settings, output_nesting)},
    **{case.__name__: case for case in (saved_manifest, saved_bytes, saved_cells, saving_a_manifest)},
}
WITHIN = {
    **{f"most_{case.__name__}": functools.partial(case, launches=limits.MAX_LAUNCHES) for case in FORMATS},
    **{case.__name__: case for case in (most_runs, most_settings, most_compared_runs, many_leaves)},
    "most_log_numbers": functools.partial(log_numbers, numbers=reading.MAX_NUMBERS),
    "most_tensors": functools.partial(tensors, count=MAX_TENSORS),
}


def attempt(name, folder, messages):
    work = (PAST | WITHIN)[name](folder / "file")
    messages.send("ready")
    try:
        work()
        messages.send("done")
    except wb.WorkbenchError as error:
        messages.send(f"refused: {str(error).replace(str(folder), '…')}")


def under_cap(name, seconds, gigabytes):
    """What came of it, with its seconds and peak GB."""
    context = multiprocessing.get_context("spawn")
    inbox, outbox = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        child = context.Process(target=attempt, args=(name, Path(folder), outbox))
        child.start()
        outbox.close()
        inbox.recv()
        started, peak, ending = time.monotonic(), 0, None
        while ending is None:
            peak = max(peak, psutil.Process(child.pid).memory_info().rss / 1e9)
            if inbox.poll(0.02):
                ending = inbox.recv()
            elif peak > gigabytes or time.monotonic() - started > seconds:
                ending = "ended at its cap"
        taken = time.monotonic() - started
        child.kill()
        child.join()
    return ending, taken, peak


if __name__ == "__main__":
    failed = False
    for name in sys.argv[1:] or PAST | WITHIN:
        ending, taken, peak = under_cap(name, *(REFUSAL_CAP if name in PAST else WORK_CAP))
        is_right = ending.startswith("refused" if name in PAST else "done")
        failed |= not is_right
        print(f"{'ok   ' if is_right else 'WRONG'} {name}: {taken:.1f} s, {peak:.2f} GB; {ending[:170]}", flush=True)
    sys.exit(failed)
