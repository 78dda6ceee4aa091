import itertools

import ml_dtypes
import numpy as np
import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.browser import chromium
from workbench.core.provenance import Provenance
from workbench.measure.orders import OrderTally
from workbench.views import order_charts


def study_of(*outputs, **options):
    return wb.repeat(iter(outputs).__next__, runs=len(outputs), **options)


def floats(*patterns):
    return np.array(patterns, np.uint32).view(np.float32)


ONE = 0x3F800000
BIG = np.finfo(np.float64).max
AWKWARD = {
    "one run": [np.ones(3)],
    "identical": [np.ones(3), np.ones(3)],
    "empty": [np.ones(0), np.ones(0)],
    "zeros": [np.array([0.0, 1.0]), np.array([-0.0, 1.0])],
    "nan": [np.nan, 1.0, 2.0],
    "only nan": [np.array([np.nan, 1]), np.array([1.0, 1])],
    "infinite": [np.array([np.inf, -np.inf]), np.array([1.0, 1.0])],
    "widest": [np.array([BIG, 5e-324, 1.0]), np.array([-BIG, 0, 2.0])],
    "widest scalar": [BIG, -BIG],
    "subnormal scalar": [5e-324, 0.0],
    "uint64": [np.uint64(0), np.uint64(2**64 - 1)],
    "int8": [np.int8([-128, 0]), np.int8([127, 1])],
    "bool": [np.array([True, False]), np.array([False, False])],
    "float16": [np.float16([1, 2]), np.float16([1.001, 3])],
    "bfloat16": [np.array([1, 2], ml_dtypes.bfloat16), np.array([2, 2], ml_dtypes.bfloat16)],
    "complex": [np.array([1j, 2]), np.array([2j, 3])],
    "text": ["a", "b"],
    "reshaped": [np.ones(2), np.ones(3)],
    "nested": [{"<b>": np.ones((2, 2)), "n": 1}, {"<b>": np.eye(2), "n": 2}],
}


def test_flips_are_drawn_at_their_bits_inside_the_named_fields():
    figure = study_of(floats(ONE, ONE), floats(ONE ^ 1, ONE ^ (1 << 31)), floats(ONE ^ 1, ONE)).plot_bits()
    assert {bit: n for bit, n in enumerate(figure.data[0].y) if n} == {0: 2, 31: 1}
    fields = zip(figure.layout.annotations, figure.layout.shapes, strict=True)
    assert {label.text: (box.x0, box.x1) for label, box in fields} == {
        "sign": (31.5, 30.5),
        "exponent": (30.5, 22.5),
        "mantissa": (22.5, -0.5),
    }


def test_elements_are_counted_by_spread_with_absolute_spread_beside():
    ulps, absolute = study_of(floats(ONE, ONE, ONE, ONE), floats(ONE, ONE + 1, ONE + 4, ONE + 7)).plot_ulp().data
    assert list(ulps.y) == [1, 1, 0, 2, 0]
    assert list(absolute.y) == [1, 0, 2]
    assert absolute.hovertext[0].startswith(f"{2**-23:.2g} to")


def test_a_single_value_is_counted_by_run():
    study = study_of(*(floats(ONE + step)[0] for step in (0, 0, 2, 2, 2, -1)))
    assert list(study.plot_ulp().data[0].y) == [2, 1, 3]


def test_positions_of_a_large_output_are_binned():
    changed = np.zeros(1_000_000, np.float32)
    changed[700_000] = 1
    (trace,) = study_of(np.zeros_like(changed), changed).plot_positions().data
    (bar,) = np.flatnonzero(trace.y)
    assert len(trace.x) <= 256
    assert abs(trace.x[bar] - 700_000) <= trace.width[bar] / 2


def test_positions_in_an_excerpt_are_those_of_the_whole_output():
    changed = np.zeros(5000)
    changed[3000] = 1
    (trace,) = study_of(np.zeros(5000), changed).excerpt(100).diff().plot_positions().data
    (bar,) = np.flatnonzero(trace.y)
    assert trace.x[bar] == 3000
    assert "output[3000]" in trace.hovertext[bar]


def test_many_runs_are_thinned_without_losing_the_last():
    counter = itertools.count()
    distinct, times = wb.repeat(lambda: next(counter) // 10, runs=3000).plot_runs().data
    assert max(len(distinct.x), len(times.x)) <= 400
    assert (distinct.x[-1], distinct.y[-1]) == (3000, 300)


def test_error_is_shown_apart_from_spread():
    ulps, _ = study_of(floats(ONE + 10)[0], floats(ONE + 12)[0], reference=1.0).plot_error().data
    assert dict(zip(ulps.y, ulps.text, strict=True)) == {"error": "12", "spread": "2"}


def test_the_leaf_that_changed_is_the_default_and_others_can_be_named():
    study = study_of({"a": np.ones(9), "b": np.ones(2)}, {"a": np.ones(9), "b": np.zeros(2)})
    assert study.plot_bits().layout.title.text.endswith("output['b']")
    assert not any(study.plot_bits("['a']").data[0].y)
    with pytest.raises(wb.WorkbenchError, match=r"'c'.*\['a'\]"):
        study.plot_bits("c")


def test_orders_are_counted_and_placed():
    tally = OrderTally("kernel", ["scan<int>", "sum"])
    for order in ([0, 1], [0, 1], [0, 1], [1, 0]):
        tally.add(np.array(order))
    counts, places = order_charts.plot(tally.snapshot(), Provenance.here()).data
    assert list(counts.y) == [3, 1]
    assert places.z.tolist() == [[0.75, 0.25], [0.25, 0.75]]
    assert "scan&lt;int&gt; sum" in counts.hovertext[0]


def test_diff_card_marks_the_digits_that_differ():
    card = BeautifulSoup(wb.compare(floats(ONE), floats(ONE + 1))._repr_html_(), "html.parser")
    assert [cell.text for cell in card.select("td")][1:6] == ["1.0", "1.0000001", "0x3f800000", "0x3f800001", "1"]
    assert [mark.text for mark in card.select("td b")] == ["000001", "0", "1"]


def test_sweep_shows_each_setting():
    counter = itertools.count()
    grid = wb.sweep(lambda tag: next(counter) if tag == "<i>" else 0, over={"tag": ["a", "<i>"]}, runs=3)
    figure = grid.plot()
    assert list(figure.data[0].x) == [1, 3]
    assert [label.strip() for label in figure.layout.yaxis.ticktext] == ["tag=a", "tag=&lt;i&gt;"]
    assert "tag=<i>" in BeautifulSoup(grid._repr_html_(), "html.parser").text


@pytest.mark.slow
@pytest.mark.parametrize("outputs", AWKWARD.values(), ids=AWKWARD)
def test_awkward_outputs_give_every_view_with_its_source(outputs, tmp_path):
    study = study_of(*outputs, reference=outputs[0])
    figures = [study.plot_bits(), study.plot_positions(), study.plot_ulp(), study.plot_runs()]
    figures += [study.plot_error()] if study.accuracy else []
    if not study.structure_changes:
        figures.append(study.diff().plot_ulp())
        study.diff().to_html(tmp_path / "diff.html")
    assert {figure.layout.title.subtitle.text for figure in figures} == {study.provenance.describe()}
    assert "Device and versions" in study.to_html(tmp_path / "study.html").read_text()


@pytest.mark.slow
@pytest.mark.browser
def test_report_draws_all_its_figures_offline(tmp_path):
    report = study_of(*AWKWARD["nested"], reference=AWKWARD["nested"][0]).to_html(tmp_path / "r.html")
    with chromium() as page:
        page.goto(report.as_uri())
        page.wait_for_function("document.querySelectorAll('.gtitle').length === 7")
        assert page.locator("[data-figure]").count() == 7
        assert page.locator(".gtitle").first.text_content() == "Flips per bit: output['<b>']"
        assert (page.outside, page.errors) == ([], [])
