"""Writes a run as programs and people would. A run is a list of (step, loss, accuracy, seconds)."""

import gzip
import json
import random

STEPS = 12


def run(seed, changed=None):
    """Only its timings depend on the seed. At the row and place `changed`, a value is a little larger."""
    results, clock = random.Random(0), random.Random(seed)
    rows = [[10 * n, results.uniform(1, 3), results.random(), clock.uniform(1, 9)] for n in range(STEPS)]
    if changed:
        rows[changed[0]][changed[1]] += 2e-5
    return [(step, *(round(value, 5) for value in values)) for step, *values in rows]


def _lines(form, header=""):
    return lambda rows: header + "".join(form.format(*row, int(row[3])) + "\n" for row in rows)


def _records(rows):
    return [dict(zip(("step", "loss", "acc", "elapsed"), row, strict=True)) for row in rows]


FORMATS = {
    "bars": _lines("[09:07:0{4}] step {0}/400 | loss: {1} | acc {2} | {3}ms/it"),
    "pairs": _lines("2026-01-02 10:00:0{4},123 INFO step={0} loss={1} acc={2} step_time={3}"),
    "dicts": _lines("{{'loss': {1}, 'acc': {2}, 'step': {0}, 'runtime': {3}}}"),
    "headings": _lines("Epoch {0}\n  loss: {1}\n  acc: {2}, took {3} s"),
    "columns": _lines("{0:6} {1:10} {2:10} {3:10}", "A solver, 2 threads\n  Step       loss        acc    Elapsed\n"),
    "csv": _lines("{0},{1},{2},{3}", "step,loss,acc,elapsed_s\n"),
    "tsv": _lines("{1}\t{2}\t{3}\t{0}", "loss\tacc\ttime\titeration\n"),
    "json lines": lambda rows: "".join(json.dumps(record) + "\n" for record in _records(rows)),
    "trainer": lambda rows: json.dumps({"epoch": 1.0, "log_history": _records(rows), "max_steps": 9}, indent=2) + "\n",
}
RESAVED = {
    "as it is": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "upper case": lambda text: text.upper().encode(),
    "empty rows": lambda text: text.replace("\n", "\n\n").encode(),
    "title": lambda text: f"Results of 3 March\n\n{text}".encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}
