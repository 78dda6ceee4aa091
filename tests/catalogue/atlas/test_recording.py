import pytest

import workbench as wb
from tests.browser import chromium
from workbench.catalogue.atlas.recording import export
from workbench.core.installation import bundled

FOLDER = bundled("data") / "atlas"


def test_the_recording_is_of_this_catalogue_and_whole():
    atlas = wb.atlas.recorded()
    assert (atlas.source, atlas.stopped) == ("recorded", None)
    assert "H100" in atlas.provenance.device
    assert atlas.table["call"].to_list() == wb.atlas.names()
    assert atlas.measurements["error"].count() == 0


def test_the_shipped_table_is_that_of_the_recording(tmp_path):
    export(wb.atlas.recorded(), tmp_path)
    assert (tmp_path / "atlas.csv").read_text() == (FOLDER / "atlas.csv").read_text()
    assert wb.atlas.recorded().summary in (FOLDER / "atlas.html").read_text(encoding="utf-8")


def test_a_search_narrows_the_text_and_the_card():
    found = wb.atlas.recorded().search("BinCount")
    assert found.table["call"].to_list() == ["bincount(index)", "bincount(index, weights=x)"]
    header, first, second, *_ = found.to_text().splitlines()
    at = header.index("verdict")
    assert (first[at:].split()[0], second[at:].split()[0]) == ("fixed", "identical")
    assert "recorded on NVIDIA H100" in found.to_text()
    assert "bincount(index, weights=x)" in found._repr_html_()


@pytest.mark.slow
@pytest.mark.browser
def test_the_shipped_report_can_be_searched_offline():
    with chromium() as page:
        page.goto((FOLDER / "atlas.html").as_uri())
        calls = page.locator("section").first
        calls.locator("[data-test=search]").fill("bincount fixed")
        assert calls.locator("tbody tr:visible td:first-child").all_inner_texts() == ["bincount(index, weights=x)"]
        assert (page.outside, page.errors) == ([], [])
