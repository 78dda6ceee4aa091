import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import workbench as wb
from workbench.core import devices
from workbench.execution.injection import build
from workbench.measure.traces import cupti

SOURCE = r"""
extern "C" __global__ void pause(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}
extern "C" __global__ void nothing() {}
template <int N> __global__ void templated(float*) {}
"""


@pytest.fixture(scope="module")
def cp():
    if not cupti.is_installed():
        pytest.skip("needs CUPTI")
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def module(cp):
    return cp.RawModule(code=SOURCE, name_expressions=["templated<3>"])


@pytest.fixture
def nothing(module):
    return lambda blocks=1: module.get_function("nothing")((blocks,), (32,), ())


@pytest.fixture
def pause(module):
    return lambda milliseconds: module.get_function("pause")((1,), (1,), (np.int64(milliseconds * 1e6),))


def names(trace):
    return trace.launches["name"].to_list()


@pytest.mark.gpu
def test_records_name_shape_and_times_of_raw_kernels(module, pause):
    def work():
        module.get_function("templated<3>")((2, 3, 4), (5, 6, 7), (0,))
        pause(5)

    traces = wb.capture(work, runs=3)
    assert [names(trace) for trace in traces] == [["void templated<3>(float*)", "pause"]] * 3
    first, second = traces[-1].launches.rows(named=True)
    assert list(first.values())[1:9] == [2, 3, 4, 5, 6, 7, 24, 210]
    assert 0 == first["start_ns"] < first["end_ns"] < second["end_ns"]
    assert second["duration_ns"] >= 4.9e6
    assert (traces[0].source, traces[0].dropped, traces[0].caveats) == ("measured", 0, [])


@pytest.mark.gpu
def test_records_cupy_and_passes_arguments(cp):
    x = cp.ones(1000)
    (trace,) = wb.capture(lambda a, *, by: cp.sin(a * by), (x,), kwargs={"by": 2}, runs=1)
    assert [name.split("__")[0] for name in names(trace)] == ["cupy_multiply", "cupy_sin"]


@pytest.mark.gpu
def test_leaves_out_earlier_launches_and_keeps_the_first_call(nothing, pause):
    sizes = iter([7, 1, 1])
    pause(20)
    traces = wb.capture(lambda: nothing(next(sizes)), runs=3)
    assert [trace.launches["blocks"].to_list() for trace in traces] == [[7], [1], [1]]


@pytest.mark.gpu
def test_records_every_stream_and_thread(cp, nothing):
    streams = [cp.cuda.Stream(non_blocking=True) for _ in range(4)]

    def launch(index):
        with cp.cuda.Device(0), streams[index]:
            nothing(index + 1)

    def work():
        threads = [threading.Thread(target=launch, args=(index,)) for index in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    for trace in wb.capture(work, runs=5):
        assert sorted(trace.launches["blocks"]) == [1, 2, 3, 4]
        assert trace.launches["stream"].n_unique() == 4
        assert trace.launches["start_ns"].is_sorted()


@pytest.mark.gpu
def test_records_more_launches_than_one_buffer_holds(nothing):
    (trace,) = wb.capture(lambda: [nothing(1 + index % 5) for index in range(20_000)], runs=1)
    assert trace.launches["blocks"].to_list() == [1, 2, 3, 4, 5] * 4000


@pytest.mark.gpu
def test_records_the_kernels_of_a_graph(cp, nothing):
    with cp.cuda.Stream(non_blocking=True) as stream:
        nothing()
        stream.begin_capture()
        nothing(2)
        nothing(3)
        graph = stream.end_capture()
    (trace,) = wb.capture(graph.launch, runs=1)
    assert trace.launches["blocks"].to_list() == [2, 3]


@pytest.mark.gpu
def test_says_when_nothing_was_launched(cp):
    (trace,) = wb.capture(lambda: None, runs=1)
    assert trace.launches.is_empty()
    assert "no kernel" in trace.caveats[0]


@pytest.mark.gpu
@pytest.mark.parametrize("error", [ZeroDivisionError, None])
def test_leaves_nothing_enabled(cp, nothing, error):
    from cupti import cupti as api

    def work():
        nothing()
        if error:
            raise error

    if error:
        with pytest.raises(error):
            wb.capture(work)
    else:
        wb.capture(work, runs=2)
    late = []
    api.activity_register_callbacks(lambda: (1 << 20, 0), late.extend)
    nothing()
    cp.cuda.Device().synchronize()
    api.activity_flush_all(1)
    assert late == []
    assert names(wb.capture(nothing, runs=1)[0]) == ["nothing"]


@pytest.mark.gpu
def test_an_interrupt_keeps_the_finished_runs(nothing):
    sizes = [1, 2]

    def work():
        if not sizes:
            raise KeyboardInterrupt
        nothing(sizes.pop())

    with pytest.raises(KeyboardInterrupt):
        wb.capture(work)
    assert [trace.launches["blocks"].item() for trace in wb.last_partial()] == [2, 1]


@pytest.mark.gpu
def test_reports_dropped_records(nothing, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cupti, "FIRST_BUFFER_BYTES", 0)
        (trace,) = wb.capture(lambda: [nothing() for _ in range(10)], runs=1)
    assert trace.launches.is_empty()
    assert trace.dropped >= 10
    assert "dropped" in trace.caveats[0]
    assert "dropped" in trace.summary
    assert wb.capture(nothing, runs=1)[0].dropped == 0


@pytest.mark.gpu
def test_refuses_a_capture_inside_a_capture(nothing):
    with pytest.raises(wb.WorkbenchError, match="Another capture"):
        wb.capture(lambda: wb.capture(nothing))


@pytest.mark.gpu
def test_takes_turns_with_the_pytorch_profiler(cp, pause):
    torch = pytest.importorskip("torch")
    x = torch.ones(1000, device="cuda")

    def work():
        x.sin()
        pause(200)

    for _ in range(2):
        began = time.perf_counter_ns()
        (trace,) = wb.capture(work, runs=1)
        assert 199e6 <= trace.launches["duration_ns"][1] <= time.perf_counter_ns() - began  # torch swaps the clock
        assert "sin_kernel_cuda" in names(trace)[0]
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            work()
            torch.cuda.synchronize()
            with pytest.raises(wb.WorkbenchError, match=r"torch\.profiler is running"):
                wb.capture(work)
        assert {"pause", names(trace)[0]} <= {event.name for event in profile.events()}


@pytest.mark.gpu
def test_works_in_a_process_that_has_not_used_cuda_yet(cp):
    script = "import cupy, workbench as wb; print(wb.capture(lambda: cupy.arange(9), runs=2)[0].summary)"
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (child.returncode, child.stdout) == (0, "1 launch of 1 kernel on 1 stream.\n"), child.stderr


@pytest.mark.no_gpu
def test_needs_a_gpu():
    with pytest.raises(wb.WorkbenchError, match="needs a GPU"):
        wb.capture(print)


def test_says_what_to_install(monkeypatch):
    monkeypatch.setattr(devices, "driver_version", lambda: (13, 0))
    monkeypatch.setattr(build, "_homes", list)
    with pytest.raises(wb.WorkbenchError, match=r"CUPTI.*pip install .*\[cupti13\]"):
        wb.capture(print)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"fn": 3}, "fn is"), ({"fn": print, "args": 3}, "args is"), ({"fn": print, "runs": 0}, "runs=0")],
)
def test_refuses_bad_arguments(arguments, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.capture(**arguments)
