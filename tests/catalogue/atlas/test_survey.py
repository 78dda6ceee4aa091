import contextlib
import dataclasses
import itertools
import types

import numpy as np
import polars as pl
import pytest

import workbench as wb
from workbench.catalogue.atlas import survey
from workbench.catalogue.atlas.entry import Entry


@pytest.fixture
def planted(monkeypatch):
    """Surveys host functions whose behaviour is known, with a switch that only raises a flag."""
    state = types.SimpleNamespace(on=False, rerouted={"planted": 1})
    ticks = itertools.count()

    @contextlib.contextmanager
    def switch(unfixable):
        state.on = True
        try:
            yield state
        finally:
            state.on = False

    def interrupt(x):
        if x.size > 64:
            raise KeyboardInterrupt
        return x

    functions = {
        "steady": lambda x: x,
        "curable": lambda x: np.float32([4, 1 + (x.size > 64 and not state.on) * (next(ticks) % 2) * 2.0**-21]),
        "hopeless": lambda x: np.array(next(ticks)),
        "failing": lambda x: open("/no/such/folder/file"),  # noqa: SIM115
        "interrupted": interrupt,
    }
    entries = {name: Entry(name, function) for name, function in functions.items()}
    monkeypatch.setattr(survey, "_FAMILY_OF", dict.fromkeys(entries.values(), "planted"))
    monkeypatch.setattr(survey, "deterministic", switch)
    monkeypatch.setattr(survey, "require_cupy", lambda *_: np)
    return lambda *names: wb.atlas.run(names, sizes=[256, 64, 128], dtypes=[np.float32], runs=4)


def test_it_tells_the_four_verdicts_apart(planted):
    atlas = planted("steady", "curable", "hopeless", "failing")
    assert atlas.table.select("call", "verdict", "varies_from", "largest").rows() == [
        ("steady", "identical", None, 256),
        ("curable", "fixed", 128, 256),
        ("hopeless", "still varies", 64, 256),
        ("failing", "not run", None, None),
    ]
    assert atlas.search("CURABLE").table.select("max_ulp", "relative_spread").rows() == [(4, 2.0**-23)]
    assert (atlas.varying, atlas.unfixed) == (["curable", "hopeless"], ["hopeless"])
    assert atlas.summary == (
        "2 of 3 CuPy calls varied; with the switch on, 1 still did; 3 measurements could not be made."
    )
    assert "/no/such" not in atlas.measurements["error"][-1]


def test_the_cost_is_that_of_float32_at_the_largest_size_measured(planted):
    atlas = planted("steady")
    rows = [
        {"dtype": "float32", "size": 64, "seconds_on": 20.0},
        {"dtype": "float32", "size": 128, "seconds_on": 6.0},
        {"dtype": "float64", "size": 128, "seconds_on": 10.0},
        {"dtype": "float32", "size": 256, "seconds_on": None, "error": "out of memory"},
    ]
    common = atlas.measurements.row(0, named=True) | {"seconds": 2.0}
    measurements = pl.DataFrame([common | row for row in rows], atlas.measurements.schema)
    assert dataclasses.replace(atlas, measurements=measurements).table["cost"].to_list() == [3]


def test_record_writes_a_result_a_table_and_a_report(planted, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.catalogue.atlas.recording.run", lambda: planted("curable"))
    wb.atlas.record(tmp_path / "new")
    assert wb.load(tmp_path / "new/atlas.wb").varying == ["curable"]
    assert pl.read_csv(tmp_path / "new/atlas.csv")["distinct"].to_list() == [1, 2, 2]
    assert "recorded on" in (tmp_path / "new/atlas.html").read_text(encoding="utf-8")


def test_an_interrupt_keeps_what_was_measured(planted):
    atlas = planted("steady", "interrupted")
    assert atlas.measurements.select("call", "size").rows() == [("steady", 64), ("steady", 128), ("interrupted", 64)]
    assert atlas.summary.endswith("interrupted before the end.")


def test_a_saved_atlas_comes_back_as_a_recording(planted, tmp_path):
    atlas = planted("curable", "failing")
    loaded = wb.load(atlas.save(tmp_path / "atlas.wb"))
    assert (atlas.source, loaded.source) == ("measured", "recorded")
    assert loaded.table.equals(atlas.table)
    assert "FileNotFoundError" in loaded.to_html(tmp_path / "atlas.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calls": ["cumsum", "cumsun"]}, "No call in the atlas matches 'cumsun'"),
        ({"calls": 3}, "give a word"),
        ({"sizes": [8]}, "size=8"),
        ({"sizes": []}, "does not run"),
        ({"dtypes": "float8"}, "dtype='float8'"),
        ({"calls": "svd", "dtypes": "int32"}, "does not run"),
        ({"runs": 1}, "runs=1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.atlas.run(**options)


@pytest.mark.no_gpu
def test_without_a_gpu_it_points_to_the_recording():
    with pytest.raises(wb.WorkbenchError, match=r"needs a GPU.*recorded\(\)"):
        wb.atlas.run()


@pytest.mark.gpu
def test_on_a_gpu_it_measures_with_the_switch_off_and_on():
    atlas = wb.atlas.run(["weights=x", "max(x)"], sizes=1024, dtypes="float32", runs=3)
    rerouted = dict(atlas.measurements.select("call", "rerouted").rows())
    assert (rerouted["bincount(index, weights=x)"], rerouted["max(x)"]) == ("bincount", None)
    assert (atlas.source, atlas.unfixed) == ("measured", [])
    with wb.deterministic(), pytest.raises(wb.WorkbenchError, match="outside"):
        wb.atlas.run()
