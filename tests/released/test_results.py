"""The attributes and table columns of results, as today's code makes them.

To note additions: python -m tests.released.test_results
"""

import dataclasses
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import workbench as wb
from tests.measure.traces import writers
from tests.released.promises import broken, extend

TABLE_METHODS = ("elements", "opcode_differences", "counter_differences")


def noisy(x, scale=1):
    noise = np.random.default_rng().random(x.shape)
    return x + scale * noise


def results(folder):
    args = (np.zeros(3),)
    with ThreadPoolExecutor(2) as pool:
        yield wb.repeat(noisy, args, runs=4, reference=args[0], executor=pool)
    yield wb.algorithms.get("atomic_sum").run(2, "cpu", size=4096)
    yield wb.sweep(noisy, args, over={"scale": [1, 2]}, runs=2)
    yield wb.compare(1.0, 2.0)
    yield (found := wb.diagnose(noisy, args, budget=120, progress=False))
    yield wb.try_fixes(noisy, args, diagnosis=found, progress=False)
    yield wb.locate(noisy, args, progress=False)
    yield wb.audit(noisy, args, progress=False)
    yield wb.invariance(np.cumsum, (np.ones((3, 2)), 0), progress=False)
    (log := folder / "run.log").write_text(writers.nvbit(writers.launches_for(writers.nvbit)), encoding="utf-8")
    yield wb.read_trace(log)
    yield wb.compare_traces([log, log])
    yield wb.atlas.recorded()
    for name, loss in (("a", 2.5), ("b", 2.6)):
        (folder / name).write_text(f"step 1 loss 3\nstep 2 loss {loss}\n")
    yield wb.compare_logs([folder / "a", folder / "b"])
    yield wb.compare_runs(noisy, noisy, args)
    yield wb.investigate(noisy, args, progress=False)


def members(name, value):
    if isinstance(value, pl.DataFrame):
        yield from (f"{name}[{column!r}] {dtype}" for column, dtype in value.schema.items())
    elif isinstance(value, list) and value:
        yield from members(f"{name}[0]", value[0])
    elif dataclasses.is_dataclass(value) and name.count(".") < 2:
        for member in (member for member in dir(value) if not member.startswith("_")):
            item = getattr(value, member)
            yield f"{name}.{member}"
            yield from members(f"{name}.{member}", item() if member in TABLE_METHODS else item)


def promises(folder):
    for result in results(folder):
        yield from members(type(result).__name__, result)


def test_no_released_attribute_or_column_has_changed(tmp_path):
    assert broken("results.txt", promises(tmp_path)) == set()


def test_the_switch_and_the_widget_keep_their_attributes():
    switch, widget = wb.deterministic(), wb.Workbench(noisy, (np.zeros(3),), over={"scale": [1]})
    assert (switch.rerouted, switch.unfixed, switch.broken) == ({}, {}, {})
    assert (widget.result, widget.pinned, widget.error, widget.running) == (None, None, None, False)
    assert {"runs", "restore", "scale"} <= widget.controls.keys()
    widget.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        extend("results.txt", promises(Path(temporary)))
