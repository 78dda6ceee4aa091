"""The widget in real JupyterLab, with real clicks."""

import pytest

from tests.browser import chromium, write_notebook
from tests.execution.targets.test_kernel import TOTAL
from tests.views.screen import CUT_OR_OVERLAPPING, has_dark_paper
from tests.widgets.lab import (
    clear_cell,
    click,
    command,
    evaluate_in_kernel,
    open_notebook,
    run_cell,
    save_and_reload,
    workbench_lab,
)
from workbench.core.installation import bundled

pytestmark = [pytest.mark.slow, pytest.mark.browser]

DIAGNOSIS = bundled("data") / "cases" / "pipeline" / "diagnosis.wb"
SETUP = """import time
import numpy as np
import workbench as wb

def blocked_sum(x, block=64):
    print("blocks of", block)
    return x.reshape(-1, block).sum(axis=1).cumsum()[-1]

x, args = np.random.default_rng(0).normal(size=4096).astype(np.float32), (np.ones(64),)"""
OWN = "bench = wb.Workbench(blocked_sum, (x,), over={'block': [2, 1024]}, runs=3)\nbench"
# A task that never lets go of the GIL slows the kernel's answers, and a reloaded page can then take minutes.
ENDLESS = "bench = wb.Workbench(lambda: time.sleep(0.02) or time.perf_counter(), runs=10_000_000)\nbench"
PLOTTED_RUNS = """() => {
    const plot = document.querySelectorAll('.wb-bench .js-plotly-plot')[1];
    return plot?.data?.[0]?.y.reduce((total, count) => total + count) ?? 0;
}"""
CHOICE_FITS = """list => {
    const pen = Object.assign(new OffscreenCanvas(1, 1).getContext('2d'), { font: getComputedStyle(list).font });
    return pen.measureText(list.selectedOptions[0].text).width + 20 < list.clientWidth;
}"""
NOTHING_IS_CUT = """bench => {
    const shown = (selector) => [...bench.querySelectorAll(selector)].filter((part) => part.checkVisibility());
    const fits = (part, box) => part.getBoundingClientRect().right <= box.getBoundingClientRect().right + 1;
    return bench.scrollWidth <= bench.clientWidth
        && shown('.lm-TabBar-tabLabel, button').every((it) => it.scrollWidth <= it.clientWidth && fits(it, bench))
        && shown('.gtitle').length > 0
        && shown('.gtitle, .gtitle-subtitle, .xtitle').every((part) => fits(part, part.closest('.wb-plot')));
}"""
FIGURES_BEYOND_NARROW_PAPER = """bench => {
    bench.style.width = '12cm';  // and measured at once: on paper, no script draws the figures again
    const right = (part) => part.getBoundingClientRect().right;
    const isCut = (svg) => right(svg) > right(svg.closest('.wb-plot')) + 1;
    const cut = [...bench.querySelectorAll('.main-svg')].filter(isCut);
    bench.style.width = '';
    return cut.length;
}"""

RETITLE_WHILE_HIDDEN = """host => {
    const zeroOnce = () => { delete host.clientWidth; return 0; };
    Object.defineProperty(host, 'clientWidth', { configurable: true, get: zeroOnce });
    const old = host.querySelector('wb-figure');
    const [next, figure] = [document.createElement('wb-figure'), JSON.parse(old.dataset.figure)];
    figure.layout.title.text = 'Retitled';
    next.dataset.figure = JSON.stringify(figure);
    old.replaceWith(next);
}"""
# anywidget gives a widget two seconds to start. After that, it passes on none of its messages.
ALWAYS_A_SLOW_START = """AbortSignal.timeout = () => ({ addEventListener: (_, expire) => expire() });"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    write_notebook(folder / "widgets.ipynb", SETUP, "", "")
    with workbench_lab(folder) as address_of, chromium(1366, 900) as page:
        page.add_init_script(ALWAYS_A_SLOW_START)
        yield page, address_of
        assert page.outside == []
        assert set(page.errors) <= {"[anywidget] Failed to initialize model."}


@pytest.fixture(scope="module")
def page(lab):
    page, address_of = lab
    open_notebook(page, address_of("widgets.ipynb"))
    run_cell(page, 0)
    return page


def widget_of(page, source):
    clear_cell(page, 1)
    page.locator(".wb-bench").wait_for(state="detached")
    run_cell(page, 1, source)
    return page.locator(".wb-bench")


def finish(page, bench, label="Run"):
    """Presses the button, and waits for a result that is not the one before."""
    evaluate_in_kernel(page, "globals().update(before=bench.result)")
    click(bench, label)
    while evaluate_in_kernel(page, "bench.wait(60) is before") == "True":
        page.wait_for_timeout(50)
    bench.locator(".wb-status", has_text="Done in").wait_for()


def set_width(page, width):
    if page.evaluate("!jupyterapp.shell.leftCollapsed"):
        command(page, "application:toggle-left-area")
    page.set_viewport_size({"width": width, "height": 900})


def start_endless(page):
    bench = widget_of(page, ENDLESS)
    click(bench, "Run")
    bench.locator(".js-plotly-plot").first.wait_for()
    evaluate_in_kernel(page, "globals().update(old=bench)")
    return bench


def wait_for_more_runs_than(page, runs):
    page.wait_for_function(f"({PLOTTED_RUNS})() > {runs}")
    return page.evaluate(PLOTTED_RUNS)


def test_typed_numbers_are_run_as_typed_or_refused(page):
    bench = widget_of(page, "bench = wb.Workbench('tree_sum')\nbench")
    for name, text in (("size", "1e4"), ("runs", "1e1")):
        bench.get_by_role("textbox", name=name).fill("")
        page.keyboard.type(text)
    finish(page, bench)
    assert evaluate_in_kernel(page, "bench.result.parameters['size'], bench.result.runs") == "(10000, 10)"
    assert bench.get_by_role("textbox", name="size").input_value() == "10,000"
    bench.get_by_role("textbox", name="grid").fill("1.5")
    click(bench, "Run")
    assert "grid='1.5' is not allowed" in bench.get_by_role("alert").inner_text()
    assert bench.locator(".wb-illegal input").input_value() == "1.5"
    bench.get_by_role("textbox", name="grid").fill("2")
    page.keyboard.press("Tab")
    bench.get_by_role("alert").wait_for(state="detached")


@pytest.mark.nvrtc
def test_a_kernels_illegal_launch_and_compile_error_show(page):
    kernel = f"wb.Kernel({TOTAL!r}, 'total', grid=132, block=256, defines={{'SCALE': 1}})"
    bench = widget_of(page, f"wb.Workbench({kernel}, (x, x, x.size))")
    bench.get_by_role("textbox", name="block").fill("64 x 32")
    click(bench, "Run")
    bench.locator("[role=alert]", has_text="the limit is 1,024").wait_for()
    assert bench.locator(".wb-illegal input").input_value() == "64 x 32"
    bench.get_by_role("textbox", name="block").fill("64")
    bench.get_by_role("textbox", name="SCALE").fill("two")
    click(bench, "Run")
    bench.locator("[role=alert] pre", has_text='source.cu(7): error: identifier "two" is undefined').wait_for()
    assert bench.locator(".wb-illegal").count() == 0


def test_an_edit_changes_the_guarantee_and_fades_the_verdict_and_all_fits_a_phone(page):
    bench = widget_of(page, "wb.Workbench('ops_sum')")
    level = bench.get_by_label("determinism")
    level.select_option("not_guaranteed")
    bench.locator(".wb-hint", has_text="Guarantee: none").wait_for()
    bench.locator(".wb-status", has_text="Edited since this result").wait_for()
    assert float(bench.locator(".wb-outdated .wb-card").evaluate("card => getComputedStyle(card).opacity")) < 1
    assert level.evaluate(CHOICE_FITS)

    bench.get_by_role("tab", name="Order").click()
    set_width(page, 390)
    bench.get_by_text("This result holds").wait_for()
    page.wait_for_function(f"!({CUT_OR_OVERLAPPING})().length")
    set_width(page, 1366)


def test_audit_and_invariance_show_their_verdicts_and_are_exported_together(page):
    bench = widget_of(page, "bench = wb.Workbench(lambda rows: rows / rows.max(), (x.reshape(16, -1),))\nbench")
    finish(page, bench, "Audit")
    bench.locator(".wb-card", has_text="no kernel and no PyTorch operation was seen").wait_for()
    finish(page, bench, "Invariance")
    bench.locator(".wb-card", has_text="depends on neighbours").wait_for()
    bench.locator(".gtitle", has_text="Trials, by what they changed").wait_for()
    click(bench, "Export")
    bench.get_by_text("with 2 parts").wait_for()
    assert bench.locator(".wb-set-aside option").inner_text().startswith("Audit:")
    set_width(page, 390)
    page.wait_for_function(f"({NOTHING_IS_CUT})(document.querySelector('.wb-bench'))")
    set_width(page, 1366)
    click(bench, "Bring it back")
    bench.locator(".wb-card", has_text="no kernel and no PyTorch operation was seen").wait_for()


def test_a_result_that_gave_way_is_brought_back(page):
    bench = widget_of(page, "bench = wb.Workbench('tree_sum', size=100, runs=2)\nbench")
    finish(page, bench)
    bench.get_by_label("algorithm").select_option(index=0)
    bench.locator(".wb-card", has_text="Sum with float atomics").wait_for()
    click(bench, "Bring it back")
    bench.locator(".wb-card", has_text="Identical in 2 runs").wait_for()
    assert bench.get_by_role("textbox", name="size").input_value() == "100"


def test_prints_show_and_the_pasted_line_repeats_the_result(page):
    bench = widget_of(page, OWN)
    finish(page, bench)
    assert bench.locator(".wb-printed pre").inner_text() == "blocks of 2  (3 times)"
    run_cell(page, 2, f"again = {bench.locator('.wb-code pre').inner_text()}")
    assert evaluate_in_kernel(page, "again.digest == bench.result.digest") == "True"
    assert "blocks of 2" in page.locator(".jp-CodeCell").nth(2).locator(".jp-OutputArea").inner_text()


def test_a_function_is_named_has_a_budget_and_is_followed_when_it_is_redefined(page):
    run_cell(page, 2, "def drawn(): return np.random.random()")
    bench = widget_of(page, "bench = wb.Workbench(drawn, runs=3)\nbench")
    assert bench.get_by_role("textbox", name="budget").is_editable()
    assert bench.locator(".wb-name code").evaluate("name => getComputedStyle(name).fontSize") == "16px"
    finish(page, bench)
    bench.locator(".wb-card", has_text="Varies").wait_for()
    run_cell(page, 2, "def drawn(): return np.random.default_rng(0).random()")
    finish(page, bench)
    bench.locator(".wb-card", has_text="Identical in 3 runs").wait_for()
    assert bench.get_by_text("now runs the new definition").is_visible()


def test_a_diagnosis_fits_a_phone(page):
    bench = widget_of(page, "bench = wb.Workbench(float)\nbench")
    evaluate_in_kernel(page, f"setattr(bench, 'result', wb.load({str(DIAGNOSIS)!r}))")
    set_width(page, 390)
    bench.get_by_role("cell", name="In float64 the variation is gone").wait_for()
    assert bench.locator(".wb-table").evaluate("box => box.scrollWidth - box.clientWidth") == 0
    set_width(page, 1366)


@pytest.mark.parametrize(("width", "is_stacked"), [(1366, False), (960, True), (700, True), (390, True)])
def test_a_pin_is_compared_and_nothing_is_cut(page, width, is_stacked):
    page.set_viewport_size({"width": 1366, "height": 900})
    bench = widget_of(page, OWN)
    finish(page, bench)
    click(bench, "Pin")
    bench.get_by_label("block").select_option("1024")
    finish(page, bench)
    bench.locator(".wb-comparison", has_text="The answer changed").wait_for()
    set_width(page, width)
    page.wait_for_function(f"({NOTHING_IS_CUT})(document.querySelector('.wb-bench'))")
    boxes = "cards => cards.map(card => card.getBoundingClientRect().toJSON())"  # at once, as the page may yet scroll
    pinned, new = bench.locator(".wb-result .wb-card").evaluate_all(boxes)[:2]
    assert (pinned["x"] == new["x"], pinned["y"] > new["y"]) == (is_stacked, is_stacked)
    page.set_viewport_size({"width": 1366, "height": 900})


@pytest.mark.parametrize("take_away", [run_cell, clear_cell])
@pytest.mark.parametrize("reloads", [0, 1])
def test_a_task_stops_when_its_widget_is_gone(page, take_away, reloads):
    bench = start_endless(page)
    for _ in range(reloads):
        save_and_reload(page)
        bench.locator(".js-plotly-plot").first.wait_for()
        assert evaluate_in_kernel(page, "old.running") == "True"
    take_away(page, 1)
    wait_until_stopped(page)


def test_running_the_cell_stops_a_task_whose_widget_did_not_come_back(page):
    clear_cell(page, 1)
    command(page, "docmanager:save")
    start_endless(page)
    page.reload()
    run_cell(page, 1, ENDLESS)
    wait_until_stopped(page)


def wait_until_stopped(page):
    """The kernel must be free between two questions, to hear from the browser."""
    for _ in range(600):
        if evaluate_in_kernel(page, "old.running") == "False":
            break
        page.wait_for_timeout(100)
    assert evaluate_in_kernel(page, "old.wait(1).stopped") == "'stopped'"


def wait_for_a_receipt(page):
    for _ in range(600):
        if evaluate_in_kernel(page, "bench._snapshots._received > 0") == "True":
            return
        page.wait_for_timeout(100)
    pytest.fail("The browser acknowledged no live update.")


def test_run_watch_stop_reload_and_take_into_python(page):
    bench = widget_of(page, "bench = wb.Workbench('concurrent_kernels', runs=10_000_000)\nbench")
    assert bench.locator("[data-test=source]").text_content().startswith("recorded")
    recorded = wait_for_more_runs_than(page, 0)

    click(bench, "Run")
    wait_for_more_runs_than(page, wait_for_more_runs_than(page, recorded))
    assert not bench.locator("[data-test=source]").text_content().startswith("recorded")
    wait_for_a_receipt(page)
    click(bench, "Stop")
    bench.locator(".wb-status", has_text="Stopped after").wait_for()
    runs = int(evaluate_in_kernel(page, "bench.result.runs"))
    assert wait_for_more_runs_than(page, runs - 1) == runs

    save_and_reload(page)
    assert wait_for_more_runs_than(page, 0) == runs

    click(bench, "To Python")
    bench.get_by_text("study_1").wait_for()
    assert evaluate_in_kernel(page, "study_1 is bench.result") == "True"


def test_plots_follow_the_dark_theme_and_are_light_and_whole_on_paper(page):
    bench = widget_of(page, "wb.Workbench()")
    plot = bench.locator(".js-plotly-plot").first
    assert plot.evaluate("plot => getComputedStyle(plot).filter") == "none"
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    page.locator("[data-jp-theme-light=false]").wait_for(state="attached")
    assert "invert" in plot.evaluate("plot => getComputedStyle(plot).filter")
    page.emulate_media(media="print")
    try:
        assert not has_dark_paper(plot)
        assert bench.evaluate("bench => getComputedStyle(bench).color") == "rgb(17, 17, 17)"
        assert not bench.get_by_role("button", name="Run", exact=True).is_visible()
        assert bench.evaluate(FIGURES_BEYOND_NARROW_PAPER) == 0
    finally:
        page.emulate_media(media="screen")


def test_a_plot_is_drawn_though_the_page_was_hidden_for_less_than_a_frame(page):
    """As it is when JupyterLab changes its theme."""
    host = widget_of(page, "wb.Workbench()").locator(".wb-plot:has(.gtitle)").first
    host.evaluate(RETITLE_WHILE_HIDDEN)
    host.locator(".gtitle", has_text="Retitled").wait_for()


def test_the_tour_keeps_its_widget_over_a_reload_and_says_so_once_the_kernel_is_gone(lab):
    page, address_of = lab
    open_notebook(page, address_of("00_tour.ipynb"))
    run_cell(page, 1)
    bench, still = page.locator(".wb-bench"), page.locator(".wb-still").first
    click(bench, "Pin")
    bench.locator(".wb-pinned .js-plotly-plot").first.wait_for()
    assert not still.is_visible()
    assert page.get_by_text("official Jupyter news").count() == 0

    save_and_reload(page)
    bench.locator(".wb-pinned .js-plotly-plot").first.wait_for()

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    open_notebook(page, address_of("00_tour.ipynb"))
    error = page.get_by_text("model not found")
    error.wait_for(state="attached")
    assert not error.is_visible()
    assert still.is_visible()
    assert "a live widget stands here" in still.inner_text()
