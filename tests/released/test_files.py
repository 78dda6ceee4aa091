"""The files in v1/ were written by format version 1. They are never remade: every release must open them whole."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import workbench as wb
from workbench.core import records, storage
from workbench.measure import loading

FOLDER = Path(__file__).with_name("v1")


def assert_holds(now, stored, where):
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(
                now[key], "recorded" if (key, str(value)) == ("source", "measured") else value, f"{where}.{key}"
            )
    elif isinstance(stored, list):
        for position, pair in enumerate(zip(now, stored, strict=True)):
            assert_holds(*pair, f"{where}[{position}]")
    elif isinstance(stored, pl.DataFrame):
        assert now.select(stored.columns).equals(stored), where
    else:
        np.testing.assert_equal(now, stored, where)


@pytest.mark.parametrize("kind", loading._CLASSES)
def test_every_kind_opens_whole_and_makes_a_report(kind, tmp_path):
    result = wb.load(FOLDER / f"{kind}.wb")
    assert_holds(records.to_tree(result), storage.read(FOLDER / f"{kind}.wb")[1], kind)
    assert result.source in result.to_html(tmp_path / "report.html").read_text()


def test_a_study_means_what_it_meant():
    study = wb.load(FOLDER / "study.wb")
    assert (study.runs, study.distinct, study.max_ulp, study.nan_mismatches) == (3, 3, 2, 1)
    assert study.output(1)["['x']"].tolist() == [1 + 2**-22, -0.0, 5]
    assert wb.repeat(lambda: {"x": np.float32([1, 0, 5]), "label": "a", "none": None}, runs=1).digest == study.digest


def test_the_others_mean_what_they_meant():
    diff, grid, trace, order, found, where = (
        wb.load(FOLDER / f"{kind}.wb")
        for kind in ("diff", "sweep", "trace", "trace_comparison", "diagnosis", "location")
    )
    assert (diff.differing, diff.max_ulp) == (2, 2)
    assert (grid.reproducible, grid.invariant) == (True, False)
    assert trace.launches["name"].to_list() == ["fill", "scale"]
    assert (order.verdict, order.first_divergence) == ("reordered", 0)
    assert (found.verdict, found.causes) == ("varies", ["unseeded-rng"])
    assert (where.line, where.variable) == (4, "noise")


def test_recorded_runs_mean_what_they_meant(tmp_path):
    runs = FOLDER.with_name("v1-runs")
    gap = wb.compare_runs(runs / "whole", runs / "resumed")
    assert (gap.resumed_at, gap.not_restored, gap.first.step) == (1, ["generator"], 1)
    assert (gap.first.operation, gap.first.module, gap.first.line) == ("aten.bernoulli_", "1", 9)
    with wb.record(tmp_path / "now") as run:
        run.add("x", np.arange(1000, dtype=np.float32) / 8)
        run.add("y", np.arange(1000) / 4)
    gap = wb.compare_runs(runs / "arrays", tmp_path / "now")
    assert gap.table["equal"].to_list() == [True, False]
    assert gap.table["distance"][1] == pytest.approx(0.5, rel=0.5)
