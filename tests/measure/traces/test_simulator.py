import pytest

import workbench as wb
from tests.measure.traces import writers


def log(*blocks):
    """Each block is (names, cycles, instructions, total cycles, total instructions)."""
    return "".join(writers.simulator_block(names, *own, totals) for names, *own, totals in blocks)


SOUND = log(("a", 10, 100, (10, 100)), ("b", 20, 300, (30, 400)))


def test_wall_clock_fields_and_program_output_are_no_difference(read):
    order = wb.compare_traces([read(writers.gpgpusim(writers.MANGLED, seconds=seconds)) for seconds in (1, 9)])
    assert order.verdict == "identical"
    assert order.counter_differences().is_empty()
    assert order.signs.is_empty()


@pytest.mark.parametrize(
    ("old", "new", "counter"),
    [
        ("gpu_sim_cycle = 20", "gpu_sim_cycle = 21", "gpu_sim_cycle"),
        ("gpu_sim_insn = 300", "gpu_sim_insn = 301", "gpu_sim_insn"),
        ("gpu_tot_sim_cycle = 30", "gpu_tot_sim_cycle = 31", "gpu_tot_sim_cycle"),
    ],
)
def test_counters_are_compared_exactly(read, old, new, counter):
    order = wb.compare_traces([read(SOUND), read(SOUND.replace(old, new))])
    assert (order.verdict, order.first_divergence, order.tolerance) == ("different-work", 1, 0)
    assert order.counter_differences().select("position", "counter", "difference").rows() == [(1, counter, 1)]


def test_a_cache_counter_differs_even_beyond_a_float(read):
    order = wb.compare_traces([read(writers.gpgpusim([("k", 1, 9)], misses=2**60 + n)) for n in (0, 1)])
    assert order.verdict == "different-work"
    assert order.counter_differences()["counter"].to_list() == ["L1D_cache_core[0]: Miss"]


def test_totals_do_not_turn_a_reordering_into_a_change(read):
    swapped = log(("b", 20, 300, (20, 300)), ("a", 10, 100, (30, 400)))
    assert wb.compare_traces([read(SOUND), read(swapped)]).verdict == "reordered"


def test_one_log_shows_counters_that_accumulate(read):
    trace = read(log(("a", 10, 100, (10, 100)), ("b", 30, 400, (30, 400))))
    assert "accumulate at position 1" in trace.caveats[0]
    assert "accumulate in 2 runs" in wb.compare_traces([trace, trace]).summary


def test_another_run_shows_them_where_the_totals_count_twice(read):
    order = wb.compare_traces([read(log(("a", 10, 100, (10, 100)), ("b", 30, 400, (40, 500)))), read(SOUND)])
    assert order.signs.rows() == [(0, 1, "accumulating-counters")]


def test_points_out_a_block_that_names_several_kernels(read):
    order = wb.compare_traces([read(SOUND), read(log(("ab", 30, 400, (30, 400))))])
    assert (order.verdict, order.first_divergence) == ("different-work", 0)
    assert order.signs.rows() == [(1, 0, "shared-block")]
    assert any("several kernels" in caveat for caveat in order.caveats)


def test_real_logs_under_two_configurations(samples):
    order = wb.compare_traces([samples / "gpgpusim" / f"v4.0.0_bfs_{name}.txt" for name in ("original", "bypass")])
    assert (order.verdict, order.first_divergence, order.signs.height) == ("different-work", 0, 0)
    assert order.counter_differences().select("counter", "reference_value", "value").row(0) == (
        "gpu_sim_cycle",
        5724,
        7417,
    )
    assert any("gpgpu_gmem_skip_L1D" in caveat for caveat in order.caveats)
