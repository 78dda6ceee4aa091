"""A report of every kind of result, on screens of each width and on paper."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.browser import chromium
from tests.measure.traces.making import trace_of
from tests.views.screen import ALL_DRAWN, BEYOND_THE_PAGE, CUT_OR_OVERLAPPING, UNDER_THE_TOOLBAR, has_dark_paper
from workbench.cases import gpgpusim, nvbit
from workbench.core.installation import bundled
from workbench.views.page import Code
from workbench.views.report import fragment

pytestmark = [pytest.mark.slow, pytest.mark.browser]

TABLES_THAT_OVERFLOW = """() => [...document.querySelectorAll('.wb-table')]
    .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.querySelector('thead').textContent)"""

CELLS_THAT_SPILL = """() => [...document.querySelectorAll('th, td')]
    .filter((cell) => cell.scrollWidth > cell.clientWidth + 1).map((cell) => cell.textContent)"""
NUMBERS_ON_TWO_LINES = """() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) {
        if (texts.currentNode.parentElement.closest('script, svg')) continue;
        for (const { 0: number, index } of texts.currentNode.data.matchAll(/\\de-\\d+/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, index);
            range.setEnd(texts.currentNode, index + number.length);
            if (range.getClientRects().length > 1) broken.push(number);
        }
    }
    return broken;
}"""

FIGURES_ON_TWO_LINES = """() => [...document.querySelectorAll('td')].filter((cell) => {
    const range = new Range();
    range.selectNodeContents(cell);
    return /^(\\d+ of \\d+|\\(\\d+, \\d+\\))$/.test(cell.textContent) && range.getClientRects().length > 1;
}).map((cell) => cell.textContent)"""
SHADOWS_THAT_MISLEAD = """() => [...document.querySelectorAll('.wb-table')]
    .filter((box) => box.scrollWidth > box.clientWidth + 1 && getComputedStyle(box).boxShadow === 'none'
        || box.scrollWidth === box.clientWidth && getComputedStyle(box).boxShadow !== 'none')
    .map((box) => box.querySelector('thead').textContent)"""
LEFT_EDGES_OF = """(code, word) => {
    const texts = document.createTreeWalker(code, NodeFilter.SHOW_TEXT), range = new Range();
    while (!texts.nextNode().data.includes(word));
    range.setStart(texts.currentNode, texts.currentNode.data.indexOf(word));
    range.setEnd(texts.currentNode, texts.currentNode.length);
    return [...range.getClientRects()].map((line) => line.left);
}"""


def with_long_names():
    kernels = [
        f"void at::vectorized_elementwise_kernel<4, CUDAFunctorOnSelf_add{each}<float>>(int)" for each in range(8)
    ]
    times = {"start_ns": range(0, 80, 10), "end_ns": range(9, 89, 10), "stream": [7] * 8}
    yield wb.compare_traces([trace_of(kernels, **times), trace_of(kernels[::-1], **times)])
    calls = itertools.count()

    def a_training_step_with_a_very_long_function_name():
        return {"model.encoder.layers.11.self_attention.output_projection.weight": np.float32([1, next(calls)])}

    yield wb.repeat(a_training_step_with_a_very_long_function_name, runs=3)


def files_with_long_names(folder):
    a, b = (folder / f"llama3_8b_instruct_sft_lr2e5_bs128_warmup500_node{node}_checkpoint_00012000" for node in "AB")
    for path, losses in ((a, [1, 2, 3, 4]), (b, [1.5, np.nan, np.nan, 5])):
        np.savez(path, **{"model.encoder.layers.11.self_attention.output_projection.weight": np.float64(losses) / 7})
        path.with_suffix(".log").write_text("".join(f"step {step} loss {loss}\n" for step, loss in enumerate(losses)))
    return [wb.compare(a.with_suffix(suffix), b.with_suffix(suffix)) for suffix in (".npz", ".log")]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    hosts = gpgpusim.LATE_HOST, gpgpusim.EARLY_HOST
    results = [
        *map(wb.load, sorted((Path(__file__).parents[1] / "released" / "v1").glob("*.wb"))),
        wb.algorithms.get("atomic_sum").recorded(),
        wb.algorithms.get("tree_sum").recordings(),
        nvbit.recorded().orders["6 threads, 6 streams"],
        wb.compare_traces([gpgpusim.trace("original", host, seed=0) for host in hosts]),
        *(wb.load(bundled("data") / "cases" / name) for name in ("pipeline/diagnosis.wb", "training/audit.wb")),
        wb.compare(np.float64(1), np.float64(1.5)),  # whose exponent has the narrowest band
        wb.compare(*({"encoder.layers.0.attention.weight" * 2: np.eye(64) * x, "bias": np.ones(2)} for x in (1, 2))),
        *with_long_names(),
        *files_with_long_names(tmp_path_factory.mktemp("files")),
    ]
    return wb.report(results, tmp_path_factory.mktemp("layout") / "all.html").as_uri()


@pytest.mark.parametrize("width", [375, 680, 1366], ids=["phone", "half a window", "laptop"])
def test_no_figure_is_cut_or_overlaps(address, width):
    with chromium(width=width) as page:
        page.goto(address)
        page.wait_for_function(ALL_DRAWN)
        assert page.evaluate(CUT_OR_OVERLAPPING) == []
        assert page.evaluate(UNDER_THE_TOOLBAR) == []
        assert page.evaluate(CELLS_THAT_SPILL) == []
        assert page.evaluate(NUMBERS_ON_TWO_LINES) == []
        assert page.evaluate(FIGURES_ON_TWO_LINES) == []
        assert page.evaluate(SHADOWS_THAT_MISLEAD) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert (page.outside, page.errors) == ([], [])


def test_figures_follow_a_dark_screen_and_are_light_and_whole_on_paper(address):
    with chromium() as page:
        page.goto(address)
        page.wait_for_function(ALL_DRAWN)
        figure = page.locator(".js-plotly-plot").first
        assert not has_dark_paper(figure)
        page.emulate_media(color_scheme="dark")
        assert has_dark_paper(figure)
        page.emulate_media(media="print")
        page.evaluate("document.body.style.width = '18cm'")  # as on paper, no script learns of this
        assert not has_dark_paper(figure)
        assert page.evaluate(CUT_OR_OVERLAPPING) == []
        assert page.evaluate(TABLES_THAT_OVERFLOW) == []


def test_on_a_phone_each_experiments_conclusion_is_in_sight(tmp_path):
    diagnosis = wb.load(bundled("data") / "cases" / "pipeline" / "diagnosis.wb")
    with chromium(width=390) as page:
        page.goto(diagnosis.to_html(tmp_path / "r.html").as_uri())
        assert page.get_by_role("cell", name="In float64 the variation is gone").is_visible()
        assert page.evaluate(BEYOND_THE_PAGE, "td") == []
        count = page.get_by_role("cell", name="13 of 13")
        assert "treatment" in count.evaluate("cell => getComputedStyle(cell, '::before').content")


def test_code_that_wraps_keeps_its_indentation_and_is_copied_as_it_is():
    code = "def step(x):\n\n    with seed(0):\n        return " + " + ".join(["f(x) < 1"] * 12)
    with chromium(width=390) as page:
        page.set_content(fragment(Code(code)))
        block = page.locator("pre")
        start, *continued = block.evaluate(LEFT_EDGES_OF, "return")
        assert continued
        assert min(continued) > start
        block.select_text()
        assert page.evaluate("getSelection().toString()") == code
