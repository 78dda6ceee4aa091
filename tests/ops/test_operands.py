"""Views, other libraries' arrays, streams, huge inputs and bad input."""

import numpy as np
import pytest

import workbench as wb
from tests.ops.samples import assert_same_bits
from workbench.catalogue.algorithms.entries.ops import AFFINE


def test_strided_input_is_read_in_c_order(xp):
    values = np.random.default_rng(0).normal(size=(50, 60)).astype(np.float32)
    for op in (wb.ops.sum, wb.ops.min, wb.ops.cumsum):
        assert_same_bits(op(xp.asarray(values).T[::-2, 1:]), op(values.T[::-2, 1:].copy()))


def test_empty_input(xp):
    nothing, no_index = xp.zeros(0, np.float32), xp.zeros(0, np.int32)
    assert wb.ops.sum(nothing) == 0
    assert (
        wb.ops.scatter_add(no_index, nothing, 2).tolist() == wb.ops.histogram_even(nothing, 2, 0, 1).tolist() == [0, 0]
    )
    assert wb.ops.scatter_add(no_index, nothing, 0).shape == (0,)
    assert [part.shape for part in wb.ops.reduce_by_key(no_index, nothing)] == [(0,), (0,)]


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch_tensors(place):
    torch = pytest.importorskip("torch")
    values = torch.arange(6, dtype=torch.bfloat16, device=place, requires_grad=True)
    bins = wb.ops.scatter_add(torch.tensor([0, 1] * 3, device=place), values, 2)
    assert (bins.tolist(), isinstance(bins, np.ndarray)) == ([6, 9], place == "cpu")


def test_jax_arrays():
    assert wb.ops.cumsum(pytest.importorskip("jax.numpy").arange(4.0)).tolist() == [0, 1, 3, 6]


@pytest.mark.gpu
def test_ops_follow_the_current_stream_and_do_not_wait():
    import cupy

    values = cupy.arange(100_000, dtype=np.float32)

    def all_without_a_check():
        pairs = values.reshape(-1, 2)
        return [
            *(op(values) for op in (wb.ops.sum, wb.ops.min, wb.ops.max, wb.ops.cumsum)),
            wb.ops.scan(values, optimize="compute"),
            wb.ops.reduce(pairs, AFFINE),
        ]

    expected = all_without_a_check()
    cupy.cuda.Device().synchronize()
    # Capture fails on any wait, and a kernel on another stream would be missing from the graph.
    with cupy.cuda.Stream(non_blocking=True) as stream:
        all_without_a_check()
        stream.synchronize()
        stream.begin_capture()
        results = all_without_a_check()
        graph = stream.end_capture()
        for result in results:
            result.fill(-1)
        graph.launch()
    assert_same_bits(results, expected)


@pytest.mark.gpu
def test_more_than_2_to_the_32_elements():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 45 << 30:
        pytest.skip("needs 45 GiB of free device memory")
    size = 2**32 + 4096
    values, keys = cupy.ones(size, np.float32), cupy.zeros(size, np.uint8)
    values[-1], keys[-2:] = 513, 1
    assert wb.ops.sum(values) == wb.ops.cumsum(values)[-1] == size + 512
    assert (wb.ops.max(values), wb.ops.sum(keys)) == (513, 2)
    assert wb.ops.histogram_even(keys, 2, 0, 2).tolist() == [size - 2, 2]
    expected = [np.float32(size - 2), 514]
    assert wb.ops.segmented_sum(values, [0, size - 2, size]).tolist() == expected
    assert wb.ops.reduce_by_key(keys, values)[1].tolist() == expected
    assert wb.ops.scatter_add(keys, values, 2).tolist() == expected
    del values, keys
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.parametrize("level", ["gpu_to_gpu", "not_guaranteed"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("wrong", [-1, 5, 2**40])
def test_an_index_out_of_range_is_named(xp, level, dtype, wrong):
    index = np.zeros(20_000, np.int64)
    index[[777, 19_999]] = wrong
    with pytest.raises(wb.WorkbenchError, match=rf"index\[777\] is {wrong}.*size=5"):
        wb.ops.scatter_add(xp.asarray(index), xp.ones(20_000, dtype), 5, determinism=level)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: wb.ops.sum(x, determinism="always"), "determinism='always'.*gpu_to_gpu"),
        (lambda x: wb.ops.sum(x + 0j), "complex"),
        (lambda x: wb.ops.min(x[:0]), "empty"),
        (lambda x: wb.ops.scan(x, optimize="speed"), "optimize='speed'"),
        (lambda x: wb.ops.scan(x, None, "compute"), "exclusive='compute'"),
        (lambda x: wb.ops.scatter_add([0] * 4, x, 2**62), "size=4611686018427387904"),
        (lambda x: wb.ops.scan(x, np.add), "Operator"),
        (lambda x: wb.ops.scan(x, AFFINE), r"shape \(4,\).*shape \(2,\)"),
        (lambda x: wb.ops.segmented_sum(x, [0, 3, 2, 4]), r"offsets\[2\] is 2"),
        (lambda x: wb.ops.segmented_sum(x, [0, 5]), r"offsets\[1\] is 5.*to 4"),
        (lambda x: wb.ops.segmented_sum(x, [-1, 4]), r"offsets\[0\] is -1"),
        (lambda x: wb.ops.segmented_sum(x, []), "offsets is empty"),
        (lambda x: wb.ops.segmented_sum(x, [0.0, 4.0]), "must hold integers"),
        (lambda x: wb.ops.reduce_by_key([1, 2], x), "keys has 2 and values has 4"),
        (lambda x: wb.ops.scatter_add([1, 2], x, 3), "index has 2 and values has 4"),
        (lambda x: wb.ops.scatter_add([0] * 4, x, 0), r"index\[0\] is 0"),
        (lambda x: wb.ops.scatter_add([0] * 4, x, -1), "size=-1"),
        (lambda x: wb.ops.histogram_even(x, 0, 0, 1), "bins=0"),
        (lambda x: wb.ops.histogram_even(x, 2, 1, 1), "lower < upper"),
        (lambda x: wb.ops.histogram_even(x, 2, 0, np.nan), "upper=nan"),
    ],
)
def test_bad_input_is_named(xp, call, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        call(xp.ones(4, np.float32))


@pytest.mark.gpu
def test_an_operator_that_does_not_compile_shows_the_compilers_words():
    import cupy

    with pytest.raises(wb.WorkbenchError, match=r"user_code.*\n?.*oops"):
        wb.ops.scan(cupy.ones(3), wb.ops.Operator("__device__ Item combine(Item a, Item b) { oops }", np.add, 0))
