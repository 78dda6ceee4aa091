import nbformat
import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.browser import chromium, write_notebook
from tests.views.screen import ALL_DRAWN, BEYOND_THE_PAGE, WORDS_ON_TWO_LINES, has_dark_paper
from workbench.core.installation import bundled
from workbench.views import notebook, report, widget_stills
from workbench.views.page import Code

FIGURE = "import workbench as wb; wb.compare([1.0, 2.0], [1.0, 2.5]).plot_bits()"
WIDGET = "wb.widgets.UlpPanel(wb.compare([1.0, 2.0], [1.0, 2.5]))"
FIGURE_WIDGET = (
    "import numpy as np, plotly.graph_objects as go; go.FigureWidget(go.Bar(y=np.ones(3)), {'title': 'Mine'})"
)
WIDE_CARD = f"wb.compare(*({{'{'encoder.layer.' * 6}': np.float64([x, 2 * x]) / 7}} for x in (1, 2)))"
WIDE_FRAME = "import polars as pl; pl.DataFrame({f'a_long_heading_{n}': [n] for n in range(10)})"


@pytest.mark.slow
@pytest.mark.browser
def test_export_shows_everything_offline_on_any_screen_and_on_paper(tmp_path):
    source = write_notebook(tmp_path / "n.ipynb", FIGURE, WIDGET, FIGURE_WIDGET, WIDE_CARD, WIDE_FRAME)
    before = source.read_bytes()
    exported = wb.export_notebook(source, tmp_path / "n.html", execute=True)
    assert source.read_bytes() == before
    with chromium() as page:
        page.goto(exported.as_uri())
        page.wait_for_function(ALL_DRAWN)
        assert page.locator(".gtitle").all_text_contents() == ["Flips per bit", "ULP difference", "Mine"]
        assert page.locator(".js-plotly-plot").last.locator(".point").count() == 3
        figure, cell = page.locator(".js-plotly-plot").first, page.locator(".jp-InputArea-editor").first
        assert figure.bounding_box()["width"] > 600
        assert "left out" not in page.inner_text("main")

        assert (has_dark_paper(figure), has_dark_paper(cell)) == (False, False)
        page.emulate_media(color_scheme="dark")
        assert (has_dark_paper(figure), has_dark_paper(cell)) == (True, True)

        page.set_viewport_size({"width": 375, "height": 800})
        assert page.evaluate(BEYOND_THE_PAGE, "pre") == []

        page.set_viewport_size({"width": 680, "height": 800})
        page.emulate_media(media="print")
        assert not has_dark_paper(cell)
        assert page.evaluate(BEYOND_THE_PAGE, "th, td, pre") == []
        assert (page.outside, page.errors) == ([], [])


@pytest.mark.slow
@pytest.mark.browser
def test_a_stored_notebook_is_dark_but_for_the_users_pictures_and_breaks_no_printed_word(tmp_path):
    document = notebook.read(bundled("notebooks") / "00_tour.ipynb")
    ours = next(output for output in document.cells[1].outputs if "image/png" in output.data)
    added = [ours.data, {"text/html": report.fragment(Code("my code"))}]
    document.cells[-2].outputs += [nbformat.v4.new_output("display_data", data) for data in added]
    nbformat.write(document, tmp_path / "n.ipynb")
    with chromium(width=390) as page:
        page.goto(wb.export_notebook(tmp_path / "n.ipynb", tmp_path / "n.html").as_uri())
        pictures = page.locator(".jp-RenderedImage img")
        assert not has_dark_paper(pictures.first)
        page.emulate_media(color_scheme="dark")
        assert (has_dark_paper(pictures.first), has_dark_paper(pictures.last)) == (True, False)
        assert page.locator(".jp-RenderedText pre").count()
        assert page.evaluate(WORDS_ON_TWO_LINES, ".jp-RenderedText pre") == []
        assert "monospace" in page.locator("pre", has_text="my code").evaluate(
            "pre => getComputedStyle(pre).fontFamily"
        )
        page.emulate_media(media="print")
        assert not has_dark_paper(pictures.first)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ({}, "For a FigureWidget, export with execute=True"),
        ({"text/plain": "IntSlider(value=0)"}, "The widget IntSlider is left out"),
        ({"text/plain": "  0%|          | 0/3 [00:00<?, ?it/s]"}, ""),
    ],
    ids=["a figure without its state", "a slider", "a progress bar"],
)
def test_a_widget_that_cannot_be_shown_says_so(text, words):
    output = nbformat.v4.new_output("display_data", {widget_stills.WIDGET: {"model_id": "1"}, **text})
    document = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    widget_stills.replace_widgets(document)
    notes = [BeautifulSoup(output.data["text/html"], "html.parser").text for output in document.cells[0].outputs]
    assert [words in note for note in notes] == ([True] if words else [])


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
