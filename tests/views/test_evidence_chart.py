import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import workbench as wb
from workbench.core.installation import bundled
from workbench.views import palette
from workbench.views.diagnosis import evidence_table
from workbench.views.page import page_of


def red_bars(figure):
    bars = (bar for side in figure.data for bar in zip(side.y, side.text, side.x, side.marker.color, strict=True))
    return [(text.partition(":")[0], share) for _, text, share, colour in sorted(bars) if colour == palette.RED]


@pytest.mark.slow
def test_the_cause_comes_first_and_each_bar_names_its_condition():
    figure = wb.diagnose(lambda x: np.add(x, 1, out=x), (np.zeros((16, 3)),)).plot_evidence()
    control = figure.data[0]
    assert figure.layout.yaxis.ticktext[0] == "the arguments<br><b>input-mutation</b>"
    assert (control.text[0].partition(":")[0], control.x[0]) == ("restored", 0)
    assert red_bars(figure) == [("not restored", 1)]
    assert {"the batch size", "the batch's layout"} <= set(figure.layout.yaxis.ticktext)
    assert not [text for text in control.text if text.startswith("control")]


def test_the_figure_accounts_for_the_experiments_that_the_card_counts():
    found = wb.load(Path(__file__).parents[1] / "released" / "v1" / "diagnosis.wb")
    layout = found.plot_evidence().layout
    assert (page_of(found).facts["experiments made"], len(layout.yaxis.ticktext)) == ("8", 7)
    assert "7 of the 8" in layout.title.text


@pytest.mark.parametrize("path", sorted(bundled("data").glob("cases/*/*diagnosis.wb")), ids=lambda path: path.stem)
def test_a_notebooks_card_figure_table_and_caption_tell_of_the_same_experiments(path):
    found = wb.load(path)
    page, layout = page_of(found), found.plot_evidence().layout
    made, drawn = int(page.facts["experiments made"]), len(layout.yaxis.ticktext)
    assert drawn == made or f"{drawn} of the {made}" in layout.title.text
    assert re.findall(r"(\d+) experiments", page.verdict) in ([], [str(made)])
    table = evidence_table(found)
    assert table.frame.filter(pl.col("experiment") != "unmodified runs").height == made + int(page.facts["not run"])
    assert set(re.findall(r'"(.+?)"', table.caption)) <= set(table.frame["experiment"])


def test_a_treatment_that_ends_the_variation_is_not_the_red_one():
    figure = wb.load(bundled("data") / "cases" / "pipeline" / "diagnosis.wb").plot_evidence()
    assert [condition for condition, _ in red_bars(figure)] == ["other fills", "as given"]
