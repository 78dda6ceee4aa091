import dataclasses
import itertools

import pytest
from polars.testing import assert_frame_equal

import workbench as wb
from tests.measure.traces import writers
from tests.measure.traces.making import trace_of
from workbench.core.provenance import Provenance


def compare(*runs, **options):
    return wb.compare_traces([trace_of(run) if isinstance(run, str) else run for run in runs], **options)


def changed(order):
    return {aspect for aspect, did in order.changes.items() if did}


def says(order, words):
    return any(words in caveat for caveat in order.caveats)


def on_streams(names, streams, **columns):
    return trace_of(names, stream=[int(digit) for digit in streams], **columns)


def test_the_nvbit_report_diverges_at_position_three(samples):
    paths = [samples / "nvbit" / f"issue118_run{run}.txt" for run in (1, 2)]
    order = wb.compare_traces(paths)
    assert (order.verdict, order.first_divergence, order.distinct_orders) == ("different-work", 3, 2)
    assert order.alignment["status"].to_list() == ["same", "same", "same", "changed"]
    assert says(order, "excerpt")
    assert wb.compare_traces(paths, tolerance=0).first_divergence == 0
    assert wb.compare_traces(paths, tolerance=0.8).verdict == "identical"


def test_marks_each_kind_of_difference():
    order = compare(trace_of("abcdef", blocks=[1] * 6), trace_of("bcaxdf", blocks=[1, 1, 1, 1, 9, 1]))
    assert order.alignment.select("status", "name", "reference_position", "position").rows() == [
        ("moved", "a", 0, 2),
        ("same", "b", 1, 0),
        ("same", "c", 2, 1),
        ("extra", "x", None, 3),
        ("changed", "d", 3, 4),
        ("missing", "e", 4, None),
        ("same", "f", 5, 5),
    ]


def test_counts_the_distinct_orders_of_many_runs():
    order = compare("abcd", "abdc", "abcd", "acbd", "abdc", "abdc")
    assert (order.verdict, order.first_divergence, order.distinct_orders) == ("reordered", 1, 3)
    assert order.orders.rows() == [(1, 3, [1, 4, 5]), (0, 2, [0, 2]), (2, 1, [3])]
    assert order.table["first_divergence"].to_list() == [None, 2, None, 1, 2, 2]
    assert order.align(2)["status"].to_list() == ["same"] * 4


def test_one_run_with_other_work_decides_the_verdict():
    order = compare("ab", "ba", "a")
    assert order.verdict == "different-work"
    assert order.alignment["status"].to_list() == ["same", "missing"]


def test_identical_runs_state_their_evidence():
    order = compare(*["ab"] * 200)
    assert (order.verdict, order.first_divergence, order.distinct_orders) == ("identical", None, 1)
    assert "identical in 200 runs (a rate above 1.5% is excluded" in order.summary


@pytest.mark.parametrize(("other", "verdict"), [(990, "identical"), (989, "different-work"), (1010, "identical")])
def test_the_tolerance_is_a_share_of_the_larger_count(other, verdict):
    runs = [trace_of("k", instructions=[count]) for count in (1000, other)]
    assert compare(*runs).verdict == compare(*reversed(runs)).verdict == verdict


def test_without_tolerance_counts_beyond_a_float_are_exact():
    assert compare(*(trace_of("k", instructions=[2**60 + n]) for n in (0, 1)), tolerance=0).verdict == "different-work"


def test_the_shape_is_part_of_identity_axis_by_axis():
    wide, tall = (trace_of("k", grid_x=[x], grid_y=[y], grid_z=[1]) for x, y in ((4, 2), (2, 4)))
    assert compare(wide, tall).verdict == "different-work"


def test_times_addresses_and_stream_numbers_are_no_part_of_identity():
    first = on_streams(["a<0x7f50a7abb600>", "b", "c"], "787", start_ns=[0, 5, 9], duration_ns=[1, 1, 1])
    second = on_streams(["a<0x7f1100000000>", "b", "c"], "313", start_ns=[70, 80, 99], duration_ns=[3, 9, 2])
    order = compare(first, second)
    assert (order.verdict, set(order.changes.values())) == ("identical", {False})


@pytest.mark.parametrize(
    ("names", "streams", "aspects"),
    [
        ("xayb", "1212", {"start_order", "interleaving"}),
        ("bxay", "1212", {"start_order", "within_stream"}),
        ("baxy", "1122", {"start_order", "within_stream", "interleaving"}),
        ("axby", "1111", {"stream_assignment"}),
        ("axy", "122", {"work"}),
        ("xya", "112", {"work", "start_order", "interleaving"}),
    ],
)
def test_says_which_aspect_of_the_order_changed(names, streams, aspects):
    assert changed(compare(on_streams("axby", "1212"), on_streams(names, streams))) == aspects


def test_streams_that_run_the_same_kernels_only_interleave():
    assert changed(compare(on_streams("aabb", "1212"), on_streams("abab", "5566"))) == {"start_order", "interleaving"}


def test_another_finishing_order_is_reported_but_is_no_reordering():
    order = compare(*(on_streams("ab", "12", start_ns=[0, 1], end_ns=ends) for ends in ([5, 6], [6, 5])))
    assert (order.verdict, changed(order), order.distinct_finishing_orders) == ("identical", {"finishing_order"}, 2)
    assert "finishing order changed" in order.summary


def test_what_the_traces_cannot_tell_is_none():
    order = compare("ab", "ba")
    assert [order.changes[aspect] for aspect in ("within_stream", "interleaving", "finishing_order")] == [None] * 3
    assert order.distinct_finishing_orders is None
    assert says(order, "no streams")


def test_a_field_that_one_tool_lacks_is_no_difference(read):
    order = compare(*(read(write(writers.LAUNCHES)) for write in (writers.nvbit, writers.nsys, writers.rocprof_v1)))
    assert order.verdict == "identical"
    assert says(order, "different tools")


def test_counts_under_other_settings_are_not_compared(read):
    warps, threads = writers.nvbit([("k", 1, 100)]), writers.nvbit([("k", 1, 3200)], warp_level=0)
    order = compare(read(warps), read(threads))
    assert order.verdict == "identical"
    assert says(order, "COUNT_WARP_LEVEL")


def test_a_cut_log_limits_the_verdict(read):
    text = writers.nvbit(writers.LAUNCHES)
    order = compare(read(text), read(text[: text.index("reduce")]))
    assert (order.verdict, order.first_divergence) == ("different-work", 3)
    assert says(order, "only the launches present")
    assert says(order, "Run 1: The file was cut short")


def test_opcode_differences_follow_a_moved_launch(read):
    first, second = [("a", 1, 1000), ("b", 1, 50)], [("b", 1, 50), ("a", 1, 1001)]
    order = compare(read(writers.nvbit(first)), read(writers.nvbit(second)))
    assert order.opcode_differences().select("name", "opcode", "reference_count", "count").rows() == [
        ("a", "HGMMA.64x8x16.F32", 994, 995)
    ]


def test_mixed_sources_are_named():
    model = dataclasses.replace(trace_of("a"), provenance=Provenance("simulated", "a model"))
    order = compare("a", model)
    assert order.source == "simulated"
    assert says(order, "recorded and simulated")


def test_runs_without_launches_give_no_reassurance():
    assert compare("", "").summary == "No kernel was launched in any of 2 runs."


def test_survives_saving(read, tmp_path):
    order = compare(read(writers.nvbit(writers.LAUNCHES)), read(writers.nvbit(writers.LAUNCHES[1:])))
    loaded = wb.load(order.save(tmp_path / "order.wb"))
    assert (repr(loaded), loaded.caveats, loaded.changes) == (repr(order), order.caveats, order.changes)
    assert_frame_equal(loaded.alignment, order.alignment)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wb.compare_traces("one.log"), "got 1"),
        (lambda: wb.compare_traces([]), "got 0"),
        (lambda: wb.compare_traces([[trace_of("a")], [trace_of("a")]]), "one flat list"),
        (lambda: compare("a", "a", tolerance=5), "tolerance=5"),
        (lambda: compare("a", "a", tolerance=float("nan")), "tolerance=nan"),
        (lambda: compare("a", "a").align(2), "run=2"),
    ],
)
def test_refuses_bad_arguments(call, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        call()


@pytest.mark.parametrize(("starts", "is_doubted"), [([0, 5, 5, 9], True), ([0, 4, 5, 9], False)])
def test_a_move_between_equal_start_times_is_doubted(starts, is_doubted):
    order = wb.compare_traces([trace_of("ABCD", start_ns=[0, 4, 5, 9]), trace_of("ACBD", start_ns=starts)])
    assert (order.verdict, any("same start time" in caveat for caveat in order.caveats)) == ("reordered", is_doubted)


def test_endless_runs_are_refused():
    with pytest.raises(wb.WorkbenchError, match="100,000 runs, and got more"):
        wb.compare_traces(itertools.repeat(trace_of("AB")))
