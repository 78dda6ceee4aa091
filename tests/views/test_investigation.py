import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.browser import chromium
from workbench.core.bundled import bundled

CUT_OR_OVERLAPPING = """() => [...document.querySelectorAll('.js-plotly-plot')].flatMap((plot) => {
    const frame = plot.querySelector('.main-svg').getBoundingClientRect();
    const texts = [...plot.querySelectorAll('text')].map((text) => [text.textContent, text.getBoundingClientRect()]);
    const shown = texts.filter(([text]) => text.trim());
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    const overlap = (a, b) => a !== b && shared(a, b, 'left', 'right') > 2 && shared(a, b, 'top', 'bottom') > 4;
    const right = Math.min(frame.right, document.body.getBoundingClientRect().right) + 2;
    return shown
        .filter(([, box]) => box.left < frame.left - 2 || box.right > right || shown.some(([, b]) => overlap(box, b)))
        .map(([text]) => text);
})"""
ALL_DRAWN = "[...document.querySelectorAll('[data-figure]')].every((host) => host.querySelector('.main-svg[viewBox]'))"


@pytest.fixture(scope="module")
def results():
    cases = (
        wb.load(bundled("data") / "cases" / f"{name}.wb") for name in ("nvbit/threads6_streams6", "pipeline/diagnosis")
    )
    return [wb.algorithms.get("atomic_sum").recorded(), wb.algorithms.get("tree_sum").recordings(), *cases]


@pytest.fixture(scope="module")
def written(results, tmp_path_factory):
    return wb.report(results, tmp_path_factory.mktemp("report") / "all.html", title="Why <b> drifts")


def test_every_verdict_comes_before_any_evidence_and_the_cause_leads(results, written):
    html = BeautifulSoup(written.read_text(encoding="utf-8"), "html.parser")
    verdicts = [verdict.text for verdict in html.select("[data-test=conclusion] [data-test=verdict]")]
    assert verdicts == [result.summary.replace("`", "") for result in (results[-1], *results[:-1])]
    assert html.select_one("section")["data-test"] == "conclusion"
    assert html.select_one("[data-test=title]").text == "Why <b> drifts"
    assert len(html.select("[data-test=provenance]")) == len(results)
    assert written.stat().st_size < 1.2 * results[0].to_html(written.with_name("one.html")).stat().st_size


@pytest.mark.parametrize(
    ("given", "name", "options", "words"),
    [
        ([], "r.html", {}, "no result"),
        (["study.wb"], "r.html", {}, "'study.wb' is not a result"),
        (None, "r.html", {}, "None is not a result"),
        ([wb.compare(1.0, 2.0)], "r.html", {"title": 3}, "title=3"),
        ([wb.compare(1.0, 2.0)], "study.wb", {}, "name an .html file"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, given, name, options, words):
    with pytest.raises(wb.WorkbenchError, match=words):
        wb.report(given, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.browser
def test_no_figure_is_cut_or_overlaps_on_a_phone(written):
    with chromium(width=375) as page:
        page.goto(written.as_uri())
        page.wait_for_function(ALL_DRAWN)
        assert page.evaluate(CUT_OR_OVERLAPPING) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert (page.outside, page.errors) == ([], [])


@pytest.mark.browser
def test_figures_shrink_to_the_paper_without_a_script(written):
    with chromium() as page:
        page.goto(written.as_uri())
        page.wait_for_function(ALL_DRAWN)
        assert not page.locator("[data-test=hint]").is_visible()
        page.emulate_media(media="print")
        page.evaluate("document.body.style.width = '18cm'")
        assert page.evaluate(CUT_OR_OVERLAPPING) == []
