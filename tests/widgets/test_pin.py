"""What a pinned result and the next say of each other."""

import dataclasses
import itertools

import numpy as np
import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.widgets.screen import parts, press
from workbench.views import palette
from workbench.widgets.panel import ChartPanel

pytestmark = pytest.mark.slow

ONES = np.ones(64, np.float32)


def nudged(x=ONES, ulps=0, count=1, unused="a"):
    bits = x.view(np.uint32).copy()
    bits[:count] += ulps
    return bits.view(np.float32)


def study_of(*outputs):
    return wb.repeat(iter(outputs).__next__, runs=len(outputs))


def run(bench, button="Run", **labels):
    for name, label in labels.items():
        bench.controls[name].label = label
    press(bench, button)
    return bench.wait()


def comparison(bench):
    (card,) = (part for part in parts(bench) if "wb-comparison" in part._dom_classes)
    return BeautifulSoup(card.value, "html.parser")


def verdict(bench):
    card = comparison(bench)
    (tone,) = (tone for tone, colour in palette.TONES.items() if f"solid {colour}" in card.div["style"])
    return card.select_one("[data-test=verdict]").text, tone


def differences(bench):
    tables = [table for table in comparison(bench).select("table") if table.th.text == "what differs"]
    return [[cell.text for cell in row.select("td")] for table in tables for row in table.select("tbody tr")]


def beside(bench_for, pinned, new):
    bench = bench_for(nudged)
    bench.result, bench.pinned = new, pinned
    return bench


def layouts(bench, kind):
    """Of each chart in that panel: the pinned side's, and the new one's."""
    sides = [part.figures for part in parts(bench) if isinstance(part, ChartPanel) and type(part).__name__ == kind]
    return [[figure.layout for figure in figures] for figures in zip(*sides, strict=True)]


def test_two_stable_results_with_other_bits_say_by_how_much(bench_for):
    bench = bench_for(nudged, over={"ulps": [0, 3], "unused": ["a", "<b>"]}, runs=5)
    run(bench)
    press(bench, "Pin")
    run(bench, unused="<b>")
    assert verdict(bench) == ("The answer did not change: the same bits in all 10 runs.", "same")
    assert differences(bench) == [["unused", "a (default)", "<b>"]]
    bench.controls["restore"].value = True
    run(bench, ulps="3", unused="a")
    assert verdict(bench) == ("The answer changed: 1 of 64 elements moved by up to 3 ULP.", "differs")
    assert differences(bench) == [["ulps", "0 (default)", "3"], ["restore", "False", "True"]]
    assert all(text in comparison(bench).text for text in ("0x3f800003", f"{3 * 2**-23:.3g}"))


def test_a_result_from_elsewhere_has_the_functions_defaults(bench_for):
    bench = bench_for(nudged, over={"ulps": [0, 3]}, runs=2)
    bench.pinned = wb.repeat(nudged, runs=2)
    run(bench)
    assert "No parameter differs" in comparison(bench).text
    run(bench, ulps="3")
    assert differences(bench) == [["ulps", "0 (default)", "3"]]


def test_recordings_are_compared_with_each_other_and_with_a_simulation(bench_for):
    tree = wb.algorithms.get("tree_sum")
    bench = bench_for("tree_sum", device="cpu", runs=2)
    press(bench, "Pin")
    bench.controls["recording"].index = 2
    distance = wb.ulp_distance(tree.recorded().output(), tree.recorded(grid=1, block=32).output())
    assert verdict(bench)[0].startswith(f"The answer changed: the value moved by up to {distance} ULP")
    assert differences(bench) == [["grid", "132 (default)", "1"], ["block", "256 (default)", "32"]]
    run(bench)
    assert ["source", "recorded", "simulated"] in differences(bench)
    assert comparison(bench).select_one("[data-test=source]").text.startswith("simulated")


def test_equal_first_runs_do_not_hide_variation(bench_for):
    bench = beside(bench_for, study_of(ONES, ONES), study_of(ONES, nudged(ulps=5)))
    text, tone = verdict(bench)
    assert (text.startswith("The new result varies"), "1 result in common" in text, tone) == (True, True, "caution")
    assert "moves by up to 5 ULP between its own runs" in comparison(bench).text


def test_outputs_of_other_shapes_are_named(bench_for):
    bench = beside(bench_for, study_of(ONES, ONES), study_of(ONES[:2], ONES[:2]))
    assert verdict(bench)[1] == "differs"
    assert "(64,)" in comparison(bench).text


def test_sweeps_are_compared_setting_by_setting(bench_for):
    sweeps = [wb.sweep(nudged, over={"count": [0, 2]}, kwargs={"ulps": ulps}, runs=2) for ulps in (1, 8)]
    bench = beside(bench_for, *sweeps)
    assert verdict(bench) == ("The answer changed: 2 of 128 elements moved by up to 7 ULP.", "differs")
    assert differences(bench) == [["ulps", "1", "8"]]


def test_results_of_other_kinds_get_no_verdict(bench_for):
    assert verdict(beside(bench_for, wb.compare(1.0, 2.0), study_of(ONES, ONES)))[1] == "neutral"


@pytest.mark.parametrize("kind", ["OverviewPanel", "BitsPanel", "UlpPanel", "RunsPanel"])
@pytest.mark.parametrize("size", [1, 64])
def test_both_sides_have_the_same_axes(bench_for, kind, size):
    small = study_of(*(nudged(ONES[:size], ulps, count=2) for ulps in range(2)))
    large = study_of(*(nudged(ONES[:size], ulps**2, count=size) for ulps in range(300)))
    pairs = [pair for pair in layouts(beside(bench_for, small, large), kind) if pair[0].xaxis.visible]
    assert pairs
    for (pinned, new), axis in itertools.product(pairs, ("xaxis", "yaxis")):
        assert pinned[axis].range is not None or pinned[axis].autorange
        assert all(pinned[axis][name] == new[axis][name] for name in ("range", "type", "ticktext", "dtick"))


def test_a_bar_of_absolute_spread_stands_at_its_own_label(bench_for):
    bench = beside(bench_for, *(study_of(ONES, nudged(ulps=ulps, count=4)) for ulps in (1, 8)))
    panels = [part for part in parts(bench) if type(part).__name__ == "UlpPanel"]
    assert [list(panel.figures[1].data[0].y) for panel in panels] == [[4, 0, 0, 0], [0, 0, 0, 4]]
    assert panels[0].figures[1].layout.xaxis.ticktext[::3] == (f"{2**-23:.2g}", f"{2**-20:.2g}")


def test_unpinning_gives_a_result_its_own_axes_back(bench_for):
    bench = beside(bench_for, None, study_of(ONES, nudged(ulps=1)))
    alone = layouts(bench, "BitsPanel")[0][0].yaxis.range
    bench.pinned = study_of(ONES, -ONES)
    assert layouts(bench, "BitsPanel")[0][1].yaxis.range[1] > 64 > alone[1]
    press(bench, "Unpin")
    assert layouts(bench, "BitsPanel")[0][0].yaxis.range == alone


def test_the_new_time_is_given_as_a_multiple_of_the_pinned(bench_for):
    def taking(seconds):
        study = study_of(1.0, 1.0)
        return dataclasses.replace(study, table=study.table.with_columns(seconds=seconds))

    assert "1.50× the pinned" in comparison(beside(bench_for, taking(2.0), taking(3.0))).text
