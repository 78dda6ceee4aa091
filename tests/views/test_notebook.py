import nbformat
import pytest

import workbench as wb
from tests.browser import chromium, write_notebook

FIGURE = "import workbench as wb; wb.compare([1.0, 2.0], [1.0, 2.5]).plot_bits()"
WIDGET = "wb.widgets.UlpPanel(wb.compare([1.0, 2.0], [1.0, 2.5]))"


@pytest.mark.slow
@pytest.mark.browser
def test_export_shows_figures_and_widgets_offline(tmp_path):
    source = write_notebook(tmp_path / "n.ipynb", FIGURE, WIDGET)
    before = source.read_bytes()
    exported = wb.export_notebook(source, tmp_path / "n.html", execute=True)
    assert source.read_bytes() == before
    with chromium() as page:
        page.goto(exported.as_uri())
        page.wait_for_function("document.querySelectorAll('.gtitle').length === 2")
        assert page.locator(".gtitle").all_text_contents() == ["Flips per bit", "ULP difference"]
        assert page.locator(".js-plotly-plot").first.bounding_box()["width"] > 600
        assert (page.outside, page.errors) == ([], [])


@pytest.mark.slow
def test_a_failing_cell_is_reported_and_nothing_is_written(tmp_path):
    source = write_notebook(tmp_path / "n.ipynb", "1 / 0")
    with pytest.raises(wb.WorkbenchError, match="ZeroDivisionError"):
        wb.export_notebook(source, tmp_path / "n.html", execute=True)
    assert not (tmp_path / "n.html").exists()


@pytest.mark.parametrize("content", [None, b"", b"[1]", b'{"nbformat": 4}', b"\xff\xfe"])
def test_a_missing_or_damaged_notebook_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.ipynb").write_bytes(content)
    with pytest.raises(wb.WorkbenchError, match=r"bad\.ipynb"):
        wb.export_notebook(tmp_path / "bad.ipynb", tmp_path / "n.html")


def test_the_notebook_is_never_overwritten(tmp_path):
    source = write_notebook(tmp_path / "n.ipynb", "1")
    with pytest.raises(wb.WorkbenchError, match="overwrite"):
        wb.export_notebook(source, source)
    assert nbformat.read(source, 4).cells[0].source == "1"
