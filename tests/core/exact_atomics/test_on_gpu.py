import threading

import numpy as np
import pytest

from tests.core.exact_atomics.loading import DEPOSITS, FILE, exact, unmodified_and_exact
from tests.core.exact_atomics.sums import CASES, case_arrays, ordinary, right_sums
from workbench.core.cuda.exact_atomics.exact_kernel import CannotBeExact
from workbench.core.cuda.exact_atomics.shadow import bytes_for, shadow_of
from workbench.core.errors import WorkbenchError

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize(("grid", "block"), [(1, 32), (132, 1024)])
@pytest.mark.parametrize("dtype", DEPOSITS)
@pytest.mark.parametrize("case", CASES)
def test_each_target_gets_its_exact_sum_in_any_launch_shape(cupy, case, dtype, grid, block):
    targets, index, addends = case_arrays(case, dtype)
    out, x, k = map(cupy.asarray, (targets, addends, index))
    exact(DEPOSITS[dtype])((grid,), (block,), (out, x, k, np.int32(index.size)))
    assert out.get().tobytes() == right_sums(targets, index, addends).tobytes()


def test_one_target_takes_more_than_two_to_the_24_addends(cupy):
    size, out = 1 << 26, cupy.zeros(1, np.float32)
    x, k = cupy.full(size, 511.9, np.float32), cupy.zeros(size, np.int32)
    exact("deposit")((1024,), (256,), (out, x, k, np.int32(size)))
    assert out.get()[0] == np.float32(511.9) * size


def test_launches_on_two_streams_keep_their_own_sums(cupy):
    targets, index, addends = case_arrays(ordinary, np.float32)
    x, k = cupy.asarray(addends), cupy.asarray(index)
    outs, streams = [cupy.asarray(targets) for _ in range(8)], [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    cupy.cuda.Device().synchronize()
    for at, out in enumerate(outs):
        with streams[at % 2]:
            exact("deposit")((8,), (64,), (out, x, k, np.int32(index.size)))
    cupy.cuda.Device().synchronize()
    assert {out.get().tobytes() for out in outs} == {right_sums(targets, index, addends).tobytes()}


@pytest.mark.parametrize("dtype", DEPOSITS)
@pytest.mark.parametrize("block", [32, 48, 256])
def test_lanes_that_share_a_target_keep_every_addend(cupy, dtype, block):
    random = np.random.default_rng(0)
    index = np.sort(random.integers(0, 40, 5000)).astype(np.int32)
    addends = (random.normal(size=index.size) * 2.0 ** random.choice([-60, 0, 0, 0, 7], index.size)).astype(dtype)
    targets = np.zeros(40, dtype)
    out, x, k = map(cupy.asarray, (targets, addends, index))
    exact(DEPOSITS[dtype])((7,), (block,), (out, x, k, np.int32(index.size)))
    assert out.get().tobytes() == right_sums(targets, index, addends).tobytes()


def test_each_replay_of_a_graph_adds_its_exact_sums(cupy):
    targets, index, addends = case_arrays(ordinary, np.float32)
    out, x, k = map(cupy.asarray, (targets, addends, index))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(2):
            exact("deposit")((8,), (64,), (out, x, k, np.int32(index.size)))
        graph = stream.end_capture()
        graph.launch(), graph.launch()
        stream.synchronize()
    for _ in range(4):
        targets = right_sums(targets, index, addends)
    assert out.get().tobytes() == targets.tobytes()


def test_the_copy_has_the_constants_that_the_host_has_set(cupy):
    original, kernel = unmodified_and_exact(FILE.read_text(), "charges")
    charge, runtime = np.float32([3]), cupy.cuda.runtime
    runtime.memcpy(original.module.get_global_var("charge"), charge.ctypes.data, 4, runtime.memcpyDefault)
    out, x, k = cupy.zeros(1, np.float32), cupy.ones(64, np.float32), cupy.zeros(64, np.int32)
    kernel((2,), (32,), (out, x, k, np.int32(64)))
    assert out.get()[0] == 192


def test_a_kernel_that_reads_its_total_is_not_launched(cupy):
    out, x, k = cupy.zeros(1, np.float32), cupy.ones(64, np.float32), cupy.zeros(1, np.int32)
    with pytest.raises(CannotBeExact, match=r"last_block .* later in the same launch \(source.cu:\d+\)"):
        exact("last_block")((2,), (32,), (out, x, k, np.int32(64)))
    assert out.get()[0] == 0


def test_a_shadow_that_runs_out_of_room_is_an_error(cupy, monkeypatch):
    shadow_of.cache_clear()
    monkeypatch.setattr(shadow_of(cupy.cuda.Device().id), "most_tiles", 256)
    size = 1 << 16
    out, x, k = cupy.zeros(size, np.float32), cupy.ones(size, np.float32), cupy.arange(size, dtype=np.int32)
    with pytest.raises(WorkbenchError, match="none of its float atomics took effect"):
        exact("deposit")((64,), (256,), (out, x, k, np.int32(size)))
    assert not out.any()
    shadow_of.cache_clear()


@pytest.fixture
def shadow_bytes(cupy):
    """Starts with no shadow."""
    shadow_of.cache_clear()
    yield lambda: bytes_for(shadow_of(cupy.cuda.Device().id)._table.tiles)
    shadow_of.cache_clear()


@pytest.mark.parametrize(("written", "most_mib"), [(1000, 17), (6000, 66), (10_000, 66), (50_000, 260)])
def test_memory_follows_what_is_written(cupy, shadow_bytes, written, most_mib):
    out, x = cupy.zeros(1 << 28, np.float32), cupy.ones(written, np.float32)
    k, squares = cupy.arange(written, dtype=np.int32) * 2048, cupy.zeros_like(x)
    for _ in range(2):
        exact("marks_its_particles")((64,), (256,), (out, x, k, np.int32(written), squares))
    assert (float(out.sum()), set(out[k].get()), set(squares.get())) == (2 * written, {2}, {1})
    assert most_mib << 19 < shadow_bytes() < most_mib << 20


def test_a_kernel_that_updates_in_place_runs_once(cupy, shadow_bytes):
    written = 20_000
    out, x = cupy.zeros(128 * written, np.float32), cupy.ones(written, np.float32)
    k = cupy.arange(written, dtype=np.int32) * 128
    exact("moves_its_particles")((64,), (256,), (out, x, k, np.int32(written)))
    assert (set(k.get() % 128), set(out[::128].get()), float(out.sum())) == ({1}, {1}, written)


@pytest.mark.parametrize("is_in_a_graph", [False, True])
def test_without_a_loop_memory_follows_the_threads_even_in_place(cupy, shadow_bytes, is_in_a_graph, monkeypatch):
    out, x = cupy.zeros(1 << 27, np.float64), cupy.full(1000, np.pi)
    k, of_graphs, allocate = cupy.arange(1000, dtype=np.int32) * 2048, [], cupy.cuda.runtime.mallocAsync
    monkeypatch.setattr(cupy.cuda.runtime, "mallocAsync", lambda size, on: of_graphs.append(size) or allocate(size, on))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        if is_in_a_graph:
            stream.begin_capture()
        exact("moves_one_particle")((4,), (256,), (out, x, k, np.int32(1000)))
        if is_in_a_graph:
            stream.end_capture().launch()
        stream.synchronize()
    assert (set(out[k - 1].get()), set(out[k + 128].get()), cupy.count_nonzero(out)) == ({np.pi}, {-np.pi}, 2000)
    assert 8 << 20 < shadow_bytes() + sum(of_graphs) < 17 << 20


def test_a_gpu_that_is_nearly_full_gives_a_smaller_shadow(cupy, shadow_bytes, monkeypatch):
    allocate = cupy.cuda.Memory
    monkeypatch.setattr(cupy.cuda, "Memory", lambda nbytes: allocate(nbytes if nbytes < 10 << 20 else 1 << 50))
    out, x, k = cupy.zeros(1 << 24, np.float32), cupy.ones(64, np.float32), cupy.zeros(64, np.int32)
    exact("moves_its_particles")((2,), (32,), (out, x, k, np.int32(64)))
    assert (out[0], shadow_bytes()) == (64, bytes_for(1 << 13))

    written = 20_000
    x, k = cupy.ones(written, np.float32), cupy.arange(written, dtype=np.int32) * 128
    with pytest.raises(WorkbenchError, match="too little free memory"):
        exact("deposit")((64,), (256,), (out, x, k, np.int32(written)))
    monkeypatch.undo()
    exact("deposit")((64,), (256,), (out, x, k, np.int32(written)))
    assert out.sum() == 64 + written


def test_a_trial_does_not_spoil_another_streams_capture(cupy, shadow_bytes):
    written, (captured, other) = 20_000, (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    out, x = cupy.zeros(1 << 26, np.float32), cupy.ones(written, np.float32)
    args = out, x, cupy.arange(written, dtype=np.int32) * 128
    exact("deposit")((1,), (32,), (*args, np.int32(0)))
    captured.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
    with other:
        exact("deposit")((64,), (256,), (*args, np.int32(written)))
    captured.end_capture()
    other.synchronize()
    assert out.sum() == written


def test_no_trial_is_made_on_a_stream_that_waits_for_the_host(cupy, shadow_bytes):
    stream, is_open = cupy.cuda.Stream(non_blocking=True), threading.Event()
    with stream:
        shadow = shadow_of(cupy.cuda.Device().id)
        assert shadow.tiles_to_try(1 << 20) == 1 << 14
        stream.launch_host_func(is_open.wait, 20)
        assert shadow.tiles_to_try(1 << 20) == 1 << 20
    is_open.set()
    stream.synchronize()
