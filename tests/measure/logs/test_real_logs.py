"""Logs that LAMMPS (22 Jul 2025) and the transformers Trainer (5.27) wrote, and two runs on an H100.

In samples/, `first` and `again` are the same run. In `other`, LAMMPS sorted its atoms more often, which reorders its
sums, and the Trainer's embeddings were scaled by 1 + 2**-8 after step 6.
"""

import json
from pathlib import Path

import polars as pl
import pytest

import workbench as wb

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize(
    ("name", "step", "columns", "compared", "timing"),
    [
        ("lammps_one_{}.log", 800, ["PotEng", "Press"], "Time", "S/CPU"),
        ("lammps_yaml_{}.log", 200, ["Temp", "TotEng", "Press"], "Time", "CPU"),
        ("lammps_multi_{}.log", 1000, ["Temp", "Press"], "E_pair", "CPU (sec)"),
        ("trainer_{}.log", 1, ["eval_loss"], "grad_norm", "progress bars"),
        ("trainer_state_{}.json", 6, ["eval_loss"], "learning_rate", "eval_samples_per_second"),
    ],
)
def test_where_real_runs_part(name, step, columns, compared, timing):
    first, again, other = (SAMPLES / name.format(run) for run in ("first", "again", "other"))
    same, drift = wb.compare_logs([first, again]), wb.compare_logs([first, again, other])
    assert first.read_bytes() != again.read_bytes()
    assert (same.equal, same.first_step, same.first_columns) == (True, None, [])
    assert compared in same.table["column"]
    assert timing in same.ignored
    assert (drift.equal, drift.first_step, drift.first_columns) == (False, step, columns)


def test_a_version_counts_and_does_not_hide_the_step(tmp_path):
    first = SAMPLES / "lammps_one_first.log"
    (other := tmp_path / "b.log").write_text(first.read_text().replace("3.119", "2.5"))
    assert wb.compare_logs([first, other]).equal
    other.write_text(first.read_text().replace("Update 5", "Update 6"))
    assert wb.compare_logs([first, other]).first_line == 1
    other.write_text((SAMPLES / "lammps_one_other.log").read_text().replace("Update 5", "Update 6"))
    assert wb.compare_logs([first, other]).first_step == 800


@pytest.mark.parametrize(
    ("name", "twin", "step", "column"),
    [
        ("keras", "changed", 5, "loss"),
        ("keras", "final", 6, "Test accuracy"),
        ("mlperf-ssd", "changed", 5080, "Loss function"),
        ("mlperf-ssd", "final", 5160, "Current AP"),
        ("detectron2", "changed", 59, "total_loss"),
        ("llmc-main", "changed", 100, "trl"),
    ],
)
def test_public_logs(shared_files, name, twin, step, column):
    base, timings, other = (next((shared_files / "logs" / name).glob(f"{n}.*")) for n in ("base", "timings", twin))
    assert wb.compare_logs([base, timings]).equal
    drift = wb.compare_logs([base, other])
    assert (drift.first_step, drift.inconclusive) == (step, None)
    assert column in drift.first_columns


@pytest.mark.slow
def test_a_trainer_state_that_is_cut_anywhere_is_not_equal(tmp_path):
    whole = SAMPLES / "trainer_state_first.json"
    content = whole.read_bytes().rstrip()
    for size in [*range(1, len(content), 131), len(content) - 1]:
        (tmp_path / "cut").write_bytes(content[:size])
        assert not wb.compare_logs([whole, tmp_path / "cut"]).equal, size


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {"indent": 4}, {"indent": 2}])
def test_a_trainer_state_that_was_saved_again(tmp_path, layout):
    for run, step in (("again", None), ("other", 6)):
        text = (SAMPLES / f"trainer_state_{run}.json").read_text()
        state = json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs)))
        (tmp_path / "b.json").write_text(json.dumps(state, **layout))
        drift = wb.compare_logs([SAMPLES / "trainer_state_first.json", tmp_path / "b.json"])
        assert (drift.equal, drift.first_step) == (step is None, step)


def test_the_segmenter_as_a_table(shared_files):
    drift = wb.compare_logs([shared_files / "segmenter/a.csv", shared_files / "segmenter/b.csv"])
    assert (drift.first_step, drift.first_columns, drift.ignored) == (3, ["train_loss"], ["elapsed_s"])
    assert drift.growth.select("column", "differing").rows() == [("train_loss", 397)]
    gaps = drift.table.filter(pl.col("column") == "train_loss", pl.col("step").is_in([5, 50, 399]))["relative"]
    assert [f"{gap:.1e}" for gap in gaps] == ["7.6e-08", "9.4e-05", "4.0e-04"]


def test_the_segmenter_as_printed(shared_files):
    drift = wb.compare(shared_files / "segmenter/a.log", shared_files / "segmenter/b.log")
    assert (drift.first_step, drift.first_columns, drift.ignored) == (20, ["loss"], ["clock", "ms/it"])
    assert "unprinted digits" in drift.summary
