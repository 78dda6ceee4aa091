"""A report of every kind of result, on screens of each width and on paper."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.browser import chromium
from tests.measure.traces.making import trace_of
from tests.views.screen import ALL_DRAWN, CUT_OR_OVERLAPPING, UNDER_THE_TOOLBAR, has_dark_paper
from workbench.cases import gpgpusim, nvbit
from workbench.core.installation import bundled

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
