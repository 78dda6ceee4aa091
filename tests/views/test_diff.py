"""A comparison's figures and examples are of the tensor that its table ranks first."""

import numpy as np
import pytest
from bs4 import BeautifulSoup

import workbench as wb
from workbench.views.page import Plot, page_of
from workbench.views.sides import short_pair

SIZE = 70_000


@pytest.fixture(params=["in memory", "in files", "too large to keep"])
def compare(request, tmp_path, monkeypatch):
    """Every element of `many` is off by 1 ULP, and so is the first of `few`, whose last is `value`."""
    if request.param == "too large to keep":
        monkeypatch.setattr("workbench.measure.comparing.checkpoints._KEPT_BYTES", 0)

    def compare(value, first=1 + 2**-23):
        a = {"many": np.ones(SIZE, np.float32), "few": np.ones(SIZE, np.float32)}
        b = {"many": a["many"] + 2**-23, "few": np.float32([first, *a["few"][2:], value])}
        if request.param == "in memory":
            return wb.compare(a, b)
        np.savez(tmp_path / "a.npz", **a)
        np.savez(tmp_path / "b.npz", **b)
        return wb.load(wb.compare(tmp_path / "a.npz", tmp_path / "b.npz").save(tmp_path / "diff.wb"))

    return compare


def first_rows(diff):
    tables = BeautifulSoup(diff._repr_html_(), "html.parser").select("tbody")
    return [[cell.text for cell in table.tr.select("td")] for table in tables]


@pytest.mark.parametrize("value", [1.5, np.nan])
def test_figures_and_examples_follow_the_ranking(compare, value):
    diff = compare(value)
    ranking, examples = first_rows(diff)
    assert ranking[0] == "output['few']"
    assert examples[:3] == [f"output['few'][{SIZE - 1}]", "1.0", str(value)]
    plots = [block for section in page_of(diff).all_sections() for block in section.blocks if isinstance(block, Plot)]
    figures = [diff.plot_bits(), diff.plot_positions(), diff.plot_ulp(), *(plot.draw() for plot in plots)]
    assert {figure.layout.title.text.partition(": ")[2] for figure in figures} == {"output['few']"}


def test_a_nan_mismatch_has_no_gap_of_zero(compare):
    diff = compare(np.nan, first=1)
    assert first_rows(diff)[0] == ["output['few']", "nan", f"1 of {SIZE:,}", "1", "", ""]
    assert diff.table.row(0) == ("['few']", SIZE, 1, 1, None, None, None)


@pytest.mark.parametrize(
    ("names", "short"),
    [
        (("a.npz", "b.npz"), ("a.npz", "b.npz")),
        (("one/model.pt", "two/model.pt"), ("one", "two")),
        (("llama3_8b_sft_seed1234_step500.pt", "llama3_8b_sft_seed1235_step500.pt"), ("…seed1234…", "…seed1235…")),
        (("llama3_8b_instruct_sft_final", "llama3_8b_instruct_sft_final_v2"), ("…final", "…final_v2")),
        (("x" * 40 + "1", "x" * 40 + "2"), ("x" * 40 + "1", "x" * 40 + "2")),
    ],
)
def test_long_names_keep_what_tells_them_apart(names, short):
    assert short_pair(*names) == short
