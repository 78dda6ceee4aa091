"""Recordings of code without PyTorch, and the folder as a stored format."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import workbench as wb
from workbench.formats.runs import reading, writing
from workbench.measure.runs import steps, verb


def solve(folder, xp=np, *, first=0, last=12, change=None):
    """Its state at each step is known, so that it can resume."""
    with wb.record(folder) as run:
        for step in range(first, last):
            field = xp.sin(xp.arange(3000, dtype=np.float32) * (step + 1))
            run.add("field", change(field, step) if change else field)
            run.add("state", {"count": step, "name": "wave"})
            run.step()
    return folder


def test_equal_runs_are_equal(xp):
    gap = wb.compare_runs(solve("a", xp), solve("b", xp))
    assert (gap.equal, gap.first, gap.beyond_rounding, gap.steps) == (True, None, None, 12)
    assert gap.table.columns[:6] == ["rank", "step", "name", "phase", "equal", "distance"]
    assert gap.table["name"].to_list() == ["field", "state['count']", "state['name']"] * 12


def test_it_gives_the_step_the_line_and_the_distance(xp):
    gap = wb.compare_runs(solve("a", xp), solve("b", xp, change=lambda x, step: x * 1.01 if step >= 7 else x))
    assert (gap.equal, gap.first.step, gap.first.variable, gap.first.rank) == (False, 7, "field", None)
    assert gap.first.text.startswith('run.add("field"')
    assert gap.beyond_rounding.step == 7
    assert gap.table.filter(~pl.col("equal"))["distance"].to_list() == pytest.approx([0.0099] * 5, rel=0.5)


def test_rounding_is_told_from_a_later_bug():
    def rounded(x, step):
        return np.nextafter(x, 2) * np.float32(1.001 if step >= 9 else 1)

    gap = wb.compare_runs(solve("a"), solve("b", change=rounded))
    assert (gap.first.step, gap.beyond_rounding.step) == (0, 9)
    assert wb.compare_runs(solve("c", last=9), solve("d", last=9, change=rounded)).beyond_rounding is None


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_another_float_type_differs_by_rounding(dtype):
    gap = wb.compare_runs(solve("a"), solve("b", change=lambda x, _: x.astype(dtype)))
    assert (gap.equal, gap.beyond_rounding) == (False, None)


@pytest.mark.parametrize(
    "change", [lambda x: np.where(x == x[9], np.nan, x), lambda x: x[:-1], lambda x: np.r_[x, np.float32(0)]]
)
def test_a_nan_or_another_size_is_beyond_rounding(change):
    gap = wb.compare_runs(solve("a"), solve("b", change=lambda x, step: change(x) if step == 3 else x))
    assert (gap.first.step, gap.beyond_rounding.step) == (3, 3)


def test_the_sign_of_a_zero_counts():
    gap = wb.compare_runs(solve("a"), solve("b", change=lambda x, _: np.where(x == 0, np.float32(-0.0), x)))
    assert (gap.equal, gap.beyond_rounding) == (False, None)


@pytest.mark.gpu
def test_the_gpu_compares_with_the_cpu(monkeypatch):
    import cupy

    monkeypatch.delitem(sys.modules, "torch", raising=False)  # once it has started CUDA, both runs name the GPU
    gap = wb.compare_runs(solve("a"), solve("b", change=lambda x, _: cupy.asarray(x)))
    assert gap.equal
    assert gap.settings["setting"].to_list() == ["device"]


@pytest.mark.slow
def test_jax_arrays_compare_with_numpy():
    jax = pytest.importorskip("jax")
    assert wb.compare_runs(solve("a"), solve("b", change=lambda x, _: jax.numpy.asarray(x))).equal


@pytest.mark.parametrize("order", [1, -1])
def test_a_run_that_ends_early_is_not_equal(order):
    gap = wb.compare_runs(*[solve("a"), solve("b", last=5)][::order])
    assert (gap.equal, gap.first.step, gap.inconclusive) == (False, 5, None)
    assert "`b` ends" in gap.summary


@pytest.mark.parametrize("order", [1, -1])
def test_a_resumed_run_is_aligned(order):
    gap = wb.compare_runs(*[solve("a"), solve("b", first=5)][::order])
    assert (gap.equal, gap.resumed_at, gap.steps) == (True, 5, 7)


def test_a_shifted_run_of_the_same_length_is_no_resume():
    gap = wb.compare_runs(solve("a"), solve("b", first=1, last=13))
    assert (gap.first.step, gap.resumed_at) == (0, None)


@pytest.mark.parametrize("name", ["field", "other"])
def test_a_value_that_only_one_run_adds_counts(name):
    for folder, count in (("a", 1), ("b", 2)):
        with wb.record(folder) as run:
            for each in ["field", name][:count]:
                run.add(each, np.ones(3))
    gap = wb.compare_runs("a", "b")
    assert not gap.equal
    assert f"only `b` has `{name}`" in gap.summary


@pytest.mark.parametrize("library", [random, np.random], ids=["random", "numpy"])
@pytest.mark.parametrize("draws", [False, True])
def test_a_generator_counts_once_it_is_drawn_from(library, draws):
    for folder, seed in (("a", 1), ("b", 2)):
        with wb.record(folder) as run:
            library.seed(seed)
            for step in range(4):
                if draws and step == 2:
                    library.random()
                run.add("x", 1.0)
                run.step()
    gap = wb.compare_runs("a", "b")
    assert (gap.equal, gap.first and gap.first.step) == ((False, 2) if draws else (True, None))


def test_functions_get_copies_of_their_arguments():
    def double(x):
        x *= 2

    x = np.ones(5)
    assert wb.compare_runs(double, double, args=(x,)).equal
    assert not wb.compare_runs(lambda x: x + 1, lambda x: x + 2, args=(x,)).equal
    assert x.tolist() == [1] * 5


def test_long_runs_are_read_in_blocks_and_sampled(monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(verb, "_TABLE_ROWS", 60)
    gap = wb.compare_runs(solve("a", last=300), solve("b", last=300, change=lambda x, n: x + (n >= 201)))
    kept = set(gap.table["step"])
    assert (gap.first.step, gap.steps) == (201, 300)
    assert {0, 201, 202, 288} <= kept
    assert len(kept) < 60


@pytest.mark.parametrize("wrong", [None, 3, 987])
def test_a_step_with_very_many_values_is_compared_in_parts(monkeypatch, wrong):
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(steps, "MOST_ROWS", 100)
    for folder in "ab":
        with wb.record(folder) as run:
            for number in range(1000):
                run.add("x", float(number + (folder == "b" and number == wrong)))
    gap = wb.compare_runs("a", "b")
    assert gap.equal == (wrong is None)
    assert wrong is None or f"({wrong} and {wrong + 1})" in gap.summary


def test_polars_scans_the_rows():
    rows = pl.scan_csv(f"{solve('a')}/*.csv", schema_overrides={"digest": pl.UInt64}).filter(size=3000).collect()
    norms = [np.linalg.norm(np.sin(np.arange(3000, dtype=np.float32) * step)) for step in range(1, 13)]
    assert rows["norm"].to_list() == pytest.approx(norms, rel=1e-5)


def test_no_text_secret_or_folder_is_stored(tmp_path):
    with wb.record("a") as run:
        run.add("config", {"prompt": "a private sentence".upper()})
    text = "".join(path.read_text() for path in Path("a").iterdir())
    assert "A PRIVATE SENTENCE" not in text
    assert str(tmp_path) not in text
    assert str(Path(__file__).parent) not in text


@pytest.mark.parametrize("is_recording", [True, False])
def test_nothing_is_overwritten(is_recording):
    if not is_recording:
        Path("a").mkdir()
        Path("a/model.pt").write_text("weights")
    before = {path: path.read_bytes() for path in Path(solve("a") if is_recording else "a").iterdir()}
    with pytest.raises(wb.WorkbenchError, match="not empty"):
        solve("a")
    assert {path: path.read_bytes() for path in Path("a").iterdir()} == before


def test_ranks_share_a_folder_but_not_with_another_job(monkeypatch):
    def as_rank(rank, ranks):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(ranks))
        return solve("a")

    as_rank(1, 2), as_rank(0, 2)
    for rank, ranks in ((0, 2), (3, 4)):
        with pytest.raises(wb.WorkbenchError, match="not empty"):
            as_rank(rank, ranks)
    monkeypatch.setenv("RANK", "0")
    gap = wb.compare_runs("a", solve("b"))
    assert (gap.equal, gap.first.rank) == (False, 1)


@pytest.mark.parametrize("given", ["3:", ":4", "2:4", 3, range(2, 4), slice(2, None), (2, 4)])
def test_windows_are_taken_as_people_write_them(given):
    with wb.record("a", steps=given) as run:
        assert run.window.has(3)
        assert not all(map(run.window.has, range(6)))


@pytest.mark.parametrize("options", [{"steps": "4:2"}, {"steps": -1}, {"steps": "a"}, {"steps": True}, {"level": "op"}])
def test_bad_options_are_refused_before_a_folder_is_made(options):
    with pytest.raises(wb.WorkbenchError, match="is not allowed"), wb.record("a", **options):
        pass
    assert not Path("a").exists()


def test_the_process_is_left_as_it_was_after_an_error():
    before = dict(os.environ), os._exit, list(sys.meta_path)
    with pytest.raises(KeyError), wb.record("a"):
        raise KeyError
    assert (dict(os.environ), os._exit, list(sys.meta_path)) == before


def test_a_full_disk_ends_the_recording_and_not_the_job(monkeypatch, capfd):
    solve("a")
    monkeypatch.setattr(writing.shutil, "disk_usage", lambda _: type("Usage", (), {"free": 100}))
    solve("b")
    assert "The job goes on" in capfd.readouterr().err
    with pytest.raises(wb.WorkbenchError, match="half of the room"):
        wb.compare_runs("a", "b")


def test_a_value_that_cannot_be_read_is_never_equal():
    for folder in "ab":
        with wb.record(folder) as run:
            run.add("x", np.ones(3))
            run.add("y", iter([1]))
    gap = wb.compare_runs("a", "b")
    assert not gap.equal
    assert "`y`" in gap.inconclusive


@pytest.mark.slow
def test_a_job_can_be_compared_while_it_hangs_and_once_it_is_killed():
    script = f"""import sys, time, numpy as np, workbench as wb
with wb.record("b") as run:
    for step in range(5):
        run.add("field", np.sin(np.arange(3000, dtype=np.float32) * (step + 1)))
        run.add("state", {{"count": step, "name": "wave"}})
        run.step()
    time.sleep({10**6})"""
    solve("a")
    with subprocess.Popen([sys.executable, "-c", script]) as job:
        try:
            deadline = time.monotonic() + 120
            while not any("\n4," in path.read_text() for path in Path("b").glob("*.csv")):
                assert time.monotonic() < deadline
                time.sleep(0.1)
            running = wb.compare_runs("a", "b")
        finally:
            job.send_signal(signal.SIGKILL)
    (rows,) = Path("b").glob("*.csv")
    rows.write_bytes(rows.read_bytes()[:-7])
    for gap in (running, wb.compare_runs("a", "b")):
        assert (gap.equal, gap.inconclusive) == (False, "`b` is still running, or was killed")
        assert gap.table["equal"].all()
        assert gap.steps >= 3


def rewrite(pattern, change):
    (path,) = Path("b").glob(pattern)
    path.write_bytes(change(path.read_bytes()))


DAMAGE = {
    "no rows": (lambda: next(Path("b").glob("*.csv")).unlink(), "damaged"),
    "no entries": (lambda: next(Path("b").glob("*.jsonl")).unlink(), "damaged"),
    "rows cut": (lambda: rewrite("*.csv", lambda data: data[: len(data) // 2]), "rows that were written"),
    "rows emptied": (lambda: rewrite("*.csv", lambda data: b""), "damaged"),
    "rows garbled": (lambda: rewrite("*.csv", lambda data: data.replace(b"\n3,", b"\n\xff,")), "damaged"),
    "other columns": (lambda: rewrite("*.csv", lambda data: data.replace(b",", b";")), "columns"),
    "a site lost": (lambda: rewrite("*.jsonl", lambda data: data.replace(b'"site": 1,', b'"site": 77,')), "known site"),
    "entries garbled": (lambda: rewrite("*.jsonl", lambda data: b"[]\n" + data), "damaged"),
    "manifest cut": (lambda: rewrite("*.json", lambda data: data[:60]), "damaged"),
    "newer": (
        lambda: rewrite("*.json", lambda data: json.dumps(json.loads(data) | {"version": 2}).encode()),
        "Upgrade",
    ),
    "no manifest": (lambda: Path("b/recording.json").unlink(), "is no recording"),
    "absent": (lambda: shutil.rmtree("b"), "does not exist"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_folder_is_refused_with_the_cause(damage):
    solve("a"), solve("b")
    DAMAGE[damage][0]()
    with pytest.raises(wb.WorkbenchError, match=DAMAGE[damage][1]):
        wb.compare_runs("a", "b")


@pytest.mark.parametrize("change", [lambda data: data.replace(b"\n", b"\r\n"), lambda data: data + b"\n\n"])
def test_a_copy_with_other_line_ends_reads_the_same(change):
    solve("a"), solve("b", change=lambda x, step: x + (step == 4))
    before = wb.compare_runs("a", "b")
    for pattern in ("*.csv", "*.jsonl", "*.json"):
        rewrite(pattern, change)
    assert wb.compare_runs("a", "b").table.equals(before.table)


def test_empty_and_unrelated_recordings_are_refused():
    with wb.record("empty"), pytest.raises(wb.WorkbenchError, match="already being recorded"):
        solve("inner")
    with wb.record("other") as run:
        run.add("pressure", np.ones(3))
    with pytest.raises(wb.WorkbenchError, match="Nothing was recorded"):
        wb.compare_runs(solve("a"), "empty")
    with pytest.raises(wb.WorkbenchError, match="no recorded value in common"):
        wb.compare_runs("a", "other")
    with pytest.raises(wb.WorkbenchError, match="no replicas"):
        wb.compare_runs("a")


def test_the_result_is_saved_and_drawn():
    gap = wb.compare_runs(solve("a"), solve("<b>", change=lambda x, step: x + (step >= 4)))
    loaded = wb.load(gap.save("gap.wb"))
    assert (loaded.summary, loaded.first.step) == (gap.summary, 4)
    assert loaded.table.equals(gap.table)
    assert list(gap.plot().layout.yaxis.ticktext) == ["field", "state['count']", "state['name']"]
    assert "against <b>" not in gap.to_html("gap.html").read_text()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.ones((2, 3)), np.ones((3, 2))),
        (np.float32([1]), np.float32([1]).view(np.int32)),
        (np.uint8([1]), np.uint8([1, 0])),
    ],
    ids=["shape", "type", "size"],
)
def test_the_same_bytes_in_another_layout_differ(a, b):
    gap = wb.compare_runs(lambda: a, lambda: b)
    assert (gap.equal, gap.beyond_rounding is not None) == (False, True)


def test_a_run_that_ends_with_an_error_is_not_equal_to_one_that_does_not():
    with wb.record("a") as run:
        run.add("x", 1.0)
    with pytest.raises(KeyError), wb.record("b") as run:  # noqa: PT012
        run.add("x", 1.0)
        raise KeyError("a private value")
    gap = wb.compare_runs("a", "b")
    assert (gap.equal, gap.first.finding) == (False, "`b` ends with KeyError")
