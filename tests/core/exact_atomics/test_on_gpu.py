import numpy as np
import pytest

from tests.core.exact_atomics.loading import DEPOSITS, FILE, exact, unmodified_and_exact
from tests.core.exact_atomics.sums import CASES, case_arrays, ordinary, right_sums
from workbench.core.cuda.exact_atomics.exact_kernel import CannotBeExact
from workbench.core.cuda.exact_atomics.shadow import shadow_of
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
