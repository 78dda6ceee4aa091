import threading

import pytest

import workbench as wb
from workbench.cases import nvbit
from workbench.core.cuda.nvrtc import compile_cubin


def test_the_reports_figures_diverge_at_position_three():
    runs = nvbit.reported_runs()
    assert runs[1].launches["instructions"].to_list() == [5357397, 5356351, 21070770, 5358753]
    order = wb.compare_traces(runs)
    assert (order.verdict, order.first_divergence) == ("different-work", 3)
    assert wb.compare_traces(runs, tolerance=0).marks.height == 4


def test_the_recording_shows_the_race_and_its_fix():
    experiment = nvbit.recorded()
    assert experiment.origin.startswith("recorded on NVIDIA")
    assert experiment.table()["setup"].to_list() == list(nvbit.SETUPS)
    assert experiment.orders["6 threads, 6 streams"].verdict == "reordered"
    assert experiment.orders["6 threads in turn, 1 stream"].verdict == "identical"


@pytest.mark.nvrtc
@pytest.mark.parametrize("arch", ["75", "120"])
def test_the_kernels_compile(arch):
    cubin = compile_cubin("cases/kernel_order.cu", arch, {})
    assert all(name.encode() in cubin for name in nvbit.KERNELS)


@pytest.mark.gpu
@pytest.mark.cupti
def test_every_setup_launches_the_same_work_and_taking_turns_fixes_its_order():
    threads = threading.active_count()
    orders = nvbit.measure(runs=5).orders
    for order in orders.values():
        assert order.verdict != "different-work"
    assert orders["6 threads in turn, 1 stream"].launches["name"].to_list() == list(nvbit.KERNELS) * 5
    assert threading.active_count() == threads
