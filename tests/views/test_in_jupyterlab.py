"""Reports and figures as JupyterLab shows them."""

import pytest

import workbench as wb
from tests.browser import chromium, jupyterlab, run_all_cells, write_notebook
from tests.views.screen import has_dark_paper

pytestmark = [pytest.mark.slow, pytest.mark.browser]

CELLS = (
    "import workbench as wb; diff = wb.compare([1.0, 2.0], [1.0, 2.5]); diff.plot_bits()",
    "import plotly.graph_objects as go; go.Figure(go.Bar(y=[1]), {'template': 'plotly_dark', 'height': 200})",
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    write_notebook(folder / "figures.ipynb", *CELLS)
    write_notebook(folder / "widget.ipynb", "import workbench as wb; wb.Workbench()")
    wb.report([wb.compare([1.0, 2.0], [1.0, 2.5]), wb.algorithms.get("atomic_sum").recorded()], folder / "report.html")
    with jupyterlab(folder) as address, chromium() as page:
        yield page, address


def set_theme(page, name):
    page.evaluate(f"jupyterapp.commands.execute('apputils:change-theme', {{theme: 'JupyterLab {name}'}})")
    page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
    page.wait_for_selector("#jupyterlab-splash", state="detached")


def is_dark(page, number):
    return has_dark_paper(page.locator(".js-plotly-plot:has(.barlayer .point)").nth(number))


def test_our_figure_follows_the_theme_and_the_users_is_left_alone(lab):
    page, address = lab
    run_all_cells(page, address("figures.ipynb"))
    set_theme(page, "Dark")
    assert (is_dark(page, 0), is_dark(page, 1)) == (True, True)
    set_theme(page, "Light")
    assert (is_dark(page, 0), is_dark(page, 1)) == (False, True)


def test_a_widgets_figure_follows_the_theme(lab):
    page, address = lab
    run_all_cells(page, address("widget.ipynb"))
    set_theme(page, "Dark")
    assert is_dark(page, 0)
    set_theme(page, "Light")
    assert not is_dark(page, 0)


def test_an_untrusted_report_gives_its_verdicts_and_says_how_to_see_the_figures(lab):
    page, address = lab
    page.goto(address("report.html"))
    report = page.frame_locator(".jp-HTMLViewer iframe")
    report.locator("[data-test=hint]").wait_for()
    assert "Trust HTML" in report.locator("[data-test=hint]").text_content()
    assert report.locator("[data-test=verdict]").first.is_visible()
    page.get_by_text("Trust HTML", exact=True).click()
    report.locator(".js-plotly-plot .gtitle").last.wait_for()
    assert report.locator("[data-test=hint]").count() == 0
