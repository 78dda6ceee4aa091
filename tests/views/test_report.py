import itertools
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import polars as pl
import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.browser import chromium
from workbench import WorkbenchError, repeat
from workbench.core.installation import bundled
from workbench.core.provenance import Provenance
from workbench.views import theme
from workbench.views.drift import page as drift_page
from workbench.views.page import Bullets, Code, Page, Plot, Section, Table, Text
from workbench.views.report import card, fragment, write_report

RELEASED = Path(__file__).parents[1] / "released" / "v1"
RECORDED = Provenance("recorded", "NVIDIA H100", "2026-01-02", {"cupy": "14.2.0"})
MARKUP = "reduce<b, &c>($x$, %{y})</script><i>"


def page_of(*blocks, **fields):
    defaults = {"title": "sum", "verdict": "It varies.", "tone": "differs", "provenance": RECORDED}
    return Page(**defaults | fields, sections=[Section("Evidence", blocks)])


def bars(name="a"):
    return theme.figure(name, RECORDED).add_bar(x=[theme.escape(name)], y=[1])


def parse(html):
    return BeautifulSoup(html, "html.parser")


def test_card_states_verdict_and_source_and_draws_nothing():
    html = card(page_of(Plot(lambda: pytest.fail("the card drew a figure"))))
    assert parse(html).select_one("[data-test=verdict]").text == "It varies."
    assert parse(html).select_one("[data-test=source]").text == "recorded on NVIDIA H100"
    assert "<script" not in html


def test_report_gives_verdict_then_evidence_then_versions(tmp_path):
    text = write_report(page_of(Text("The proof.")), tmp_path / "r.html").read_text()
    assert text.index("It varies.") < text.index("The proof.") < text.index("14.2.0")


def test_user_text_stays_text_everywhere(tmp_path):
    blocks = [Text(MARKUP), Bullets([MARKUP]), Code(MARKUP, MARKUP), Table(pl.DataFrame({MARKUP: [MARKUP]}))]
    page = page_of(*blocks, verdict=f"`{MARKUP}`", facts={MARKUP: MARKUP}, notes=[MARKUP], title=MARKUP)
    body = parse(write_report(page, tmp_path / "r.html").read_text()).body
    assert body.text.count(MARKUP) == 11
    assert body.find("i") is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_in_tables_round_trip(dtype):
    values = np.array([np.nextafter(dtype(1), dtype(2)), -0.0, np.finfo(dtype).smallest_subnormal], dtype)
    cells = parse(fragment(Table(pl.DataFrame({"x": values})))).select("td")
    assert np.array([cell.text for cell in cells], dtype).tobytes() == values.tobytes()


def test_long_table_says_what_it_leaves_out():
    html = parse(fragment(Table(pl.DataFrame({"run": range(1200)}), max_rows=3)))
    assert len(html.select("td")) == 3
    assert "The first 3 of 1,200 rows" in html.text


def test_missing_folder_is_a_workbench_error(tmp_path):
    with pytest.raises(WorkbenchError, match="nowhere"):
        write_report(page_of(), tmp_path / "nowhere" / "r.html")


def test_figures_name_their_source():
    assert bars().layout.title.subtitle.text == "recorded on NVIDIA H100"


@pytest.mark.slow
@pytest.mark.browser
def test_no_toolbar_offers_to_upload_the_data(tmp_path):
    bars().write_html(tmp_path / "ours.html")
    write_report(page_of(Plot(lambda: go.Figure(go.Bar(y=[1])))), tmp_path / "foreign.html")
    with chromium() as page:
        for name in ("ours.html", "foreign.html"):
            page.goto((tmp_path / name).as_uri())
            page.wait_for_selector(".modebar-btn[data-title^=Download]", state="attached")
            assert page.locator(".modebar-btn[data-title^=Share]").count() == 0


def test_long_labels_lose_their_middle():
    assert theme.escape("abcdefghijklmnopqrstuvwxyz", 10) == "abcdef…xyz"


@pytest.mark.slow
@pytest.mark.browser
def test_a_searchable_table_keeps_the_rows_with_every_word(tmp_path):
    frame = pl.DataFrame({"call": ["cumsum", "cumsum", "sum"], "dtype": ["float32", "int32", "float32"]})
    report = write_report(page_of(Table(frame, searchable=True)), tmp_path / "r.html")
    with chromium() as page:
        page.goto(report.as_uri())
        page.fill("[data-test=search]", "FLOAT cum")
        assert page.locator("td:visible").all_text_contents()[:3] == ["cumsum", "float32", RECORDED.describe()]
        assert page.text_content("[data-test=matches]") == "1 of 3 rows"
        page.fill("[data-test=search]", "zzz")
        assert page.text_content("[data-test=matches]").startswith("Nothing matches")


def test_a_report_names_no_folder_of_keys_or_text_outputs(tmp_path):
    calls = itertools.count()

    def weights():
        return {"/home/someone/run/w.npy": np.float32([1, next(calls)]), "log": f"in /home/someone/{next(calls)}.txt"}

    study = repeat(weights, runs=3)
    for result in (study, study.diff()):
        text = result.to_html(tmp_path / "report.html").read_text()
        assert "someone" not in text
        assert "…/w.npy" in text


@pytest.mark.parametrize("wrap", [str, lambda text: {"log": text, "n": 1}], ids=["alone", "nested"])
def test_a_report_names_neither_host_nor_user_in_a_text_output(tmp_path, monkeypatch, wrap):
    monkeypatch.setattr("platform.node", lambda: "gpubox.cluster")
    monkeypatch.setattr("getpass.getuser", lambda: "someone")
    calls = itertools.count()
    study = repeat(lambda: wrap(f"/data/secret plans/{next(calls)}/someone@gpubox.log"), runs=3)
    for result in (study, study.diff()):
        text = result.to_html(tmp_path / "report.html").read_text()
        assert [word for word in ("someone", "gpubox", "secret plans") if word in text] == []
        assert "may look alike" in text


def test_a_large_difference_is_not_rounded_to_zeros_that_look_exact():
    card = wb.compare(np.float64(0), np.float64(2_067_718_144))._repr_html_()
    assert BeautifulSoup(card, "html.parser").select("td")[-1].text == "2067718144.0"


def test_a_findings_line_of_source_follows_its_place_and_not_its_remedy():
    card = BeautifulSoup(wb.load(RELEASED / "fixes.wb").diagnosis._repr_html_(), "html.parser")
    assert card.pre.find_previous("li").text.startswith("Where:")
    assert card.pre.find_next("li").text.startswith("Remedy:")


def test_a_sample_of_elements_says_how_it_was_chosen():
    where = wb.load(bundled("data") / "cases" / "pipeline" / "first_line.wb")
    card = parse(where._repr_html_())
    assert card.td.text == "total[0, 0]"
    assert "The first 4 of 6,759 differing elements." in card.text
    values = np.arange(20.0)  # the first has the most ULPs, and the last the widest gap
    card = parse(wb.compare(values, values * 1.5 + 1)._repr_html_())
    assert card.td.text == "output[19]"
    assert "The 8 worst of 20 differing elements, by absolute difference." in card.text


def test_a_logs_table_names_the_step_as_its_plot_does(tmp_path):
    for name, loss in (("a.csv", 1), ("b.csv", 2)):
        (tmp_path / name).write_text(f"epoch,loss\n1,1\n2,{loss}\n")
    drift = wb.compare(tmp_path / "a.csv", tmp_path / "b.csv")
    plot, table = drift_page(drift).all_sections()[0].blocks
    assert table.frame.columns[0] == plot.draw().layout.xaxis.title.text == "epoch"
