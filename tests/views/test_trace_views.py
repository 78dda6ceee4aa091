import json

import numpy as np
import pytest

import workbench as wb
from tests.measure.traces import writers
from tests.measure.traces.making import trace_of
from workbench.views import trace_names
from workbench.views.page import page_of

MARKUP = '<img src=x onerror="alert(1)">%{x}$a$</script>'
PLOTS = ("plot_orders", "plot_positions", "plot_alignment", "plot_timeline", "plot_opcodes", "plot_counters")


def timed(names):
    positions = np.arange(len(names))
    return trace_of(names, stream=positions % 2, start_ns=1000 * positions, duration_ns=np.full(len(names), 500))


def from_files(folder, writer, *runs):
    for index, launches in enumerate(runs):
        (folder / f"{index}.log").write_text(writer(launches), encoding="utf-8")
    return wb.compare_traces(sorted(folder.glob("*.log")))


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void at::native::(anonymous namespace)::fill<float, 3>(int, T2)", "fill<…>"),
        ("void unnamed>::gemm<32>(const float *)", "gemm<…>"),
        ("saxpy(float*, int)", "saxpy"),
        ("_Z12lud_diagonalPfii", "lud_diagonal"),
        ("_ZN2at6native4fillIfEEvi", "fill<…>"),
        ("__amd_rocclr_copyBuffer.kd", "__amd_rocclr_copyBuffer.kd"),
        ("forward/gemm", "forward/gemm"),
        (None, "(unnamed)"),
    ],
)
def test_shortens_names(name, short):
    assert trace_names.short(name) == short


def test_short_names_stay_distinct_and_are_the_same_everywhere():
    names = ["f<1>()", "f<2>()", "g()"]
    labels = trace_names.labels(names)
    assert (len(set(labels.values())), labels["g()"]) == (3, "g")
    assert labels == trace_names.labels(reversed(names))


@pytest.mark.parametrize(
    ("names", "shorts"),
    [
        (["void fill<4, Op<float>>(float*)", "void fill<4, Op<double>>(double*)"], ["fill<float>", "fill<double>"]),
        (["gemm<32, 64>()", "gemm<64, 32>()"], ["gemm<32, 64>", "gemm<64, 32>"]),
        (["f<int>()", "f<unsigned int>()"], ["f<…>", "f<unsigned>"]),
        (
            ["f<List<1>, Op<float>, std::plus<float>>()", "f<List<2>, Sqrt<float>>()", "f<List<1>, Op<float>>()"],
            ["f<plus>", "f<Sqrt>", "f<Op>"],
        ),
        (
            [f"K<cutlass_80_tensorop_s1688gemm_256x64_16x4_{each}_align4>()" for each in ("nn", "nt")],
            ["K<nn>", "K<nt>"],
        ),
        (["_ZN2at4fillIfEEvi", "_ZN2at4fillIdEEvi"], ["fill<f>", "fill<d>"]),
    ],
)
def test_names_that_would_be_alike_show_where_they_differ(names, shorts):
    assert list(trace_names.labels(names).values()) == shorts


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({"grid_x": [8], "grid_y": [1], "grid_z": [1]}, {"grid_x": [4], "grid_y": [2]}, "grid 8×1×1 → 4×2×1"),
        ({"threads": [64]}, {"threads": [128]}, "threads 64 → 128"),
        ({"instructions": [900]}, {"instructions": [3000]}, "instructions 900 → 3,000"),
    ],
)
def test_a_changed_launch_says_what_changed(before, after, words, tmp_path):
    order = wb.compare_traces([trace_of("k", **before), trace_of("k", **before | after)])
    assert words in list(order.plot_alignment().select_traces({"mode": "text"}))[1].text[0]
    assert f">{words}</td>" in order.to_html(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("runs", "kernels"),
    [
        (["abc", "abc", "acb"], {"kernel in run 0": "b", "kernel in run 2": "c"}),
        (["ab", "a"], {"kernel in run 0": "b", "kernel in run 1": "none: the run has ended"}),
    ],
)
def test_the_card_names_the_kernels_at_the_first_divergence(runs, kernels):
    facts = page_of(wb.compare_traces(map(timed, runs))).facts
    assert {label: name for label, name in facts.items() if label.startswith("kernel")} == kernels


def test_the_card_names_a_kernel_whose_launch_changed():
    order = wb.compare_traces([trace_of(["void ns::fill<int>(int)"], threads=[size]) for size in (64, 128)])
    assert page_of(order).facts["kernel"] == "fill<…>"


def test_different_work_alone_is_not_counted_as_another_finishing_order():
    order = wb.compare_traces(map(timed, ["abc", "ac", "ac"]))
    assert order.changes["finishing_order"] is False
    assert "finishing orders" not in page_of(order).facts
    assert order.plot_orders().layout.title.text == "2 launch sequences in 3 runs"
    assert page_of(wb.compare_traces(map(timed, ["ab", "ba"]))).facts["finishing orders"] == "2"


def test_the_histogram_counts_the_orders():
    figure = wb.compare_traces(map(timed, ["ab", "ba", "ba", "ba"])).plot_orders()
    assert [list(bars.y) for bars in figure.data] == [[3, 1], [3, 1]]


def test_the_grid_gives_each_kernels_share_of_a_position():
    figure = wb.compare_traces(map(trace_of, ["ab", "ab", "ab", "ba"])).plot_positions()
    assert [list(row.z[0]) for row in figure.data] == [[0.75, 0.25], [0.25, 0.75]]


def test_the_alignment_opens_where_the_runs_part_with_whole_names_on_hover():
    names = [f"k{index}" for index in range(500)]
    figure = wb.compare_traces([trace_of(names), trace_of([*names[:300], "void ns::odd<int>(int)", *names[300:]])])
    figure = figure.plot_alignment()
    (extra,) = figure.select_traces({"name": "extra"})
    assert "from position 297" in figure.layout.title.text
    assert extra.hovertext[0].startswith("void ns::odd&lt;int&gt;(int)")


def test_the_timeline_has_a_lane_for_each_stream():
    figure = timed("aaa").plot_timeline()
    assert [text.strip() for text in figure.layout.yaxis.ticktext] == ["stream 0", "stream 1"]
    assert [list(figure.data[0][key]) for key in ("y", "base", "x")] == [[0, 1, 0], [0, 1, 2], [0.5] * 3]


def test_opcode_and_counter_differences_are_drawn(tmp_path):
    runs = [("k", 1, 100)], [("k", 1, 130)]
    assert list(from_files(tmp_path, writers.nvbit, *runs).plot_opcodes().data[0].x) == [30]
    order = from_files(tmp_path, writers.gpgpusim, *runs)
    assert [list(bars.y) for bars in order.plot_counters().data] == [[100], [130]]
    with pytest.raises(wb.WorkbenchError, match="nearest names are 'gpu_sim_cycle'"):
        order.plot_counters(counter="gpu_sim_cycles")


@pytest.mark.parametrize("runs", [("", ""), ("", "a"), ("a", ""), ("a", "a"), ([None], [None, None])], ids=str)
def test_every_view_copes_with_little_to_show(runs, tmp_path):
    traces = [timed(run) for run in runs]
    order = wb.compare_traces(traces)
    for plot in PLOTS:
        assert "recorded" in getattr(order, plot)().layout.title.subtitle.text
    for result in (order, *traces):
        assert "recorded" in result.to_html(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("length", [2, 100])
def test_names_stay_text(tmp_path, length):
    order = wb.compare_traces([timed([MARKUP, "b"] * length), timed(["b", MARKUP] * length)])
    for plot in PLOTS:
        texts = json.dumps(json.loads(getattr(order, plot)().to_json()))
        assert "<img" not in texts
        assert "$a$" not in texts
    for result in (order, timed([MARKUP])):
        assert "<img src=x" not in result.to_html(tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_report_does_not_grow_with_the_launches(tmp_path):
    def size(repeats):
        order = wb.compare_traces([timed("abc" * repeats), timed("bac" + "abc" * (repeats - 1))])
        return order.to_html(tmp_path / "report.html").stat().st_size

    assert size(10_000) - size(1000) < 2000
