"""Reads damaged copies of traces for a while: `python -m tests.measure.traces.fuzz SECONDS [FILE ...]`.

Only WorkbenchError may come out. Each other error is printed with the seed that makes it again.
"""

import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

import polars as pl

import workbench as wb
from tests.measure.traces import writers

SCRAPS = [b"", b'"', b",", b";", b"\n", b"\0", b"-", b".", b"e99", b"9" * 30, b"\xff", b"[", b"}", b"null", b" ", b"0"]


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 8])):
        lines = content.split(b"\n")
        at, line = rng.randrange(len(content) + 1), rng.randrange(len(lines))
        match rng.randrange(6):
            case 0:
                content = content[:at]
            case 1:
                content = b"\n".join(lines[:line] + lines[line + 1 :])
            case 2:
                content = b"\n".join([*lines[:line], rng.choice(lines), *lines[line:]])
            case _:
                content = content[:at] + rng.choice(SCRAPS) + content[at + rng.choice([0, 1, 1, 5, 40]) :]
    return content


def read_damaged(content, seed, folder):
    """Whether the damaged copy could be read. What is read must also compare."""
    (path := folder / "damaged").write_bytes(damaged(content, random.Random(seed)))
    try:
        trace = wb.read_trace(path)
    except wb.WorkbenchError:
        return False
    (path := folder / "whole").write_bytes(content)
    assert wb.compare_traces([path, trace]).alignment.height >= trace.launches.height
    return True


def fuzz(attempt, originals, words):
    """Calls `attempt(content, seed, folder)` on the originals, and on the files among the command line's words."""
    failures = seed = 0
    originals = originals | {name: Path(name).read_bytes() for name in words[1:]}
    with tempfile.TemporaryDirectory() as name:
        deadline = time.monotonic() + float(words[0])
        while time.monotonic() < deadline:
            seed += 1
            for title, content in originals.items():
                try:
                    attempt(content, seed, Path(name))
                except (Exception, pl.exceptions.PanicException):
                    failures += 1
                    print(f"{title}, seed {seed}: {traceback.format_exc(limit=-3)}")
    print(f"{seed * len(originals):,} damaged files, {failures} failures")
    return failures > 0


if __name__ == "__main__":
    traces = {w.__name__: w(writers.launches_for(w)).encode() for w in writers.TEXT_FORMATS}
    with tempfile.TemporaryDirectory() as temporary:
        traces["sqlite"] = writers.nsys_sqlite(Path(temporary, "db"), writers.LAUNCHES).read_bytes()
    sys.exit(fuzz(read_damaged, traces, sys.argv[1:]))
