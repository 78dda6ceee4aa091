import pytest
from bs4 import BeautifulSoup

import workbench as wb
from workbench.core.installation import bundled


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
    assert len(html.select("[data-test=provenance]")) == 1
    assert written.stat().st_size < 1.2 * results[0].to_html(written.with_name("one.html")).stat().st_size


def test_a_dependence_on_the_batch_leads_a_result_that_found_nothing(tmp_path):
    linear = wb.load(bundled("data") / "cases" / "torch_linear" / "invariance.wb")
    written = wb.report([wb.algorithms.get("tree_sum").recorded(), linear], tmp_path / "both.html")
    html = BeautifulSoup(written.read_text(encoding="utf-8"), "html.parser")
    assert "depends on batch size" in html.select_one("[data-test=verdict]").text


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


def test_keys_name_results_whose_titles_are_alike(tmp_path):
    before, after = wb.compare(1.0, 2.0), wb.compare(1.0, 1.0)
    path = wb.report({"before <b>": before, "after": after}, tmp_path / "r.html")
    html = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")
    assert [card.b.text for card in html.select(".wb-card")] == ["1. before <b>: a against b", "2. after: a against b"]


def test_each_device_is_listed_once_with_its_results(results, tmp_path):
    path = wb.report([wb.compare(1.0, 2.0), results[0], wb.compare(1.0, 3.0)], tmp_path / "r.html")
    versions = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser").select_one("[data-test=provenance]")
    sources = {heading.text: heading.find_next("td").text.split()[0] for heading in versions.select("h3")}
    assert sources == {"Results 1 and 3": "measured", "Result 2": "recorded"}


def test_every_link_has_its_evidence(written):
    html = BeautifulSoup(written.read_text(encoding="utf-8"), "html.parser")
    assert [link["href"] for link in html.select(".link a")] == [f"#{part['id']}" for part in html.select("h2[id]")]
    assert len(html.select(".link a")) == 4
