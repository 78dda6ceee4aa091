import numpy as np
import pytest

import workbench as wb
from tests.ops.switch.keys import KEYS, SHAPE, counting, moved
from tests.ops.switch.oracle import assert_as_in_cupy

pytestmark = pytest.mark.gpu

FACTORS = np.array([[1, -1, 2], [1, 2, -1]], np.float32)

SCANS = {
    "plain": lambda cupy, scan, x: scan(x),
    "transposed": lambda cupy, scan, x: scan(x.T[::-1]),
    "scalar": lambda cupy, scan, x: scan(x[0, 2]),
    "dtype": lambda cupy, scan, x: scan(x.astype(np.int32), dtype="float64"),
    "half": lambda cupy, scan, x: scan(x, None, np.float16),
    "complex": lambda cupy, scan, x: scan(x * np.complex64(1 + 1j)),
    "out": lambda cupy, scan, x: (scan(x.ravel(), dtype=int, out=(out := cupy.zeros(6))), out),
    "out with axes": lambda cupy, scan, x: scan(x, out=cupy.zeros((2, 3))),
    "strided out": lambda cupy, scan, x: (scan(x, out=(out := cupy.zeros(12))[::2]), out),
    "in place": lambda cupy, scan, x: (scan(x, out=x), x),
}


@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
@pytest.mark.parametrize("form", SCANS)
def test_scans(cupy, name, form):
    for scan in (getattr(cupy, name), lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)):
        assert_as_in_cupy(lambda scan=scan: SCANS[form](cupy, scan, cupy.array(FACTORS)), name)


def test_scans_with_a_fixed_order_and_mistakes_are_left_to_cupy(cupy):
    x = cupy.array(FACTORS)
    with wb.deterministic() as switch:
        for options in ({"axis": 0}, {"axis": -1}, {"dtype": int}):
            assert x.cumsum(**options).tolist() == FACTORS.cumsum(**options).tolist()
        assert x[:0].cumsum().shape == (0,)
    assert switch.rerouted == {}
    for options in ({"axis": 2}, {"out": cupy.zeros(5)}, {"out": np.zeros(6)}, {"dtype": "nonsense"}):
        assert issubclass(assert_as_in_cupy(lambda options=options: x.cumsum(**options)), Exception)


def test_every_name_for_a_scan_has_the_bits_of_the_op(cupy):
    host = np.random.default_rng(0).standard_normal(1 << 18, np.float32)
    x, imported_before = cupy.array(host), cupy.cumsum
    with wb.deterministic():
        for scan in (imported_before, np.cumsum, cupy.nancumsum, cupy.ndarray.cumsum):
            assert scan(x).get().tobytes() == wb.ops.cumsum(host).tobytes()


@pytest.mark.parametrize("name", KEYS)
def test_add_at_and_assignment_with_each_kind_of_key(cupy, name):
    key, values = moved(cupy, KEYS[name]), counting(np.empty(SHAPE)[KEYS[name]].shape)

    def add():
        array = cupy.array(counting(SHAPE))
        cupy.add.at(array, key, cupy.array(values))
        return array

    assert_as_in_cupy(add, "add.at")
    expected, array = counting(SHAPE), cupy.array(counting(SHAPE))
    expected[KEYS[name]] = values
    with wb.deterministic() as switch:
        array[key] = cupy.array(values)
    assert array.tolist() == expected.tolist()
    assert switch.rerouted == {"indexed assignment": 1}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("rows", [3, 1 << 22])
def test_scatter_add_wraps_broadcasts_and_casts_into_a_view(cupy, dtype, rows):
    import cupyx

    def add():
        array = cupy.ones((rows, 4), dtype)
        cupyx.scatter_add(array[::-1, ::2], cupy.array([7, -8, 1, 1]), cupy.array([[1], [2], [3], [4]]))
        return array

    assert_as_in_cupy(add, "add.at")


@pytest.mark.parametrize(
    ("dtype", "key", "values"),
    [
        ("float32", [0, 0], [1, 2, 3]),
        ("float32", ([0, 0], [0, 1]), [1, 2]),
        ("float32", [0.5, 1.5], [1, 2]),
        ("float32", ([0, 0], ..., ...), [1, 2]),
        ("complex64", [0, 0], [1, 2]),
    ],
)
def test_mistakes_raise_as_in_cupy(cupy, dtype, key, values):
    assert issubclass(assert_as_in_cupy(lambda: cupy.add.at(cupy.zeros(3, dtype), key, values)), Exception)


@pytest.mark.parametrize(("dtype", "size"), [("float32", 100), ("complex128", 100), ("bool", 100), ("int32", 1 << 24)])
def test_the_last_of_many_writers_wins(cupy, dtype, size):
    generator = np.random.default_rng(0)
    index, values = generator.integers(-50, 50, 1 << 18), generator.integers(-1, 2, 1 << 18).astype(dtype)
    expected, assigned, put = np.zeros(size, dtype), cupy.zeros(size, dtype), cupy.zeros(size, dtype)
    expected[index] = values
    with wb.deterministic():
        assigned[cupy.array(index)] = cupy.array(values)[None, None]
        put.put(index, values, mode="raise")
    np.testing.assert_array_equal(assigned.get(), expected)
    np.testing.assert_array_equal(put.get(), expected)


def test_put_still_refuses_an_index_out_of_range(cupy):
    assert assert_as_in_cupy(lambda: cupy.zeros(3).put([0, 3], [1, 2], mode="raise")) is IndexError


def test_an_array_assigned_to_itself_is_read_first(cupy):
    expected = np.arange(1 << 22)
    array, order = cupy.array(expected), np.random.default_rng(0).permutation(expected.size)
    with wb.deterministic() as switch:
        for x, index in ((expected, order), (array, cupy.array(order))):
            x[1:] = x[:-1]
            x[index] = x.view() if x is array else x.copy()
            np.copyto(x[2:], x[:-2])
            x[:5] += 1
            x[:5] = x[5:10]
    np.testing.assert_array_equal(array.get(), expected)
    assert switch.rerouted["overlapping assignment"] == 2
    assert switch.rerouted["overlapping copyto"] == 1


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_bincount(cupy, dtype):
    index, weights = cupy.array([3, 0, 3, 1], np.uint8), cupy.array([1, 2, -4, 8], dtype)
    assert_as_in_cupy(lambda: cupy.bincount(index, weights, minlength=6), "bincount")
    assert_as_in_cupy(lambda: cupy.bincount(index > 0, weights[::-1]), "bincount")
    assert assert_as_in_cupy(lambda: cupy.bincount(index, weights[1:])) is ValueError


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_histogram(cupy, dtype):
    x = cupy.array([[-1, 0, 0.5, 1], [2, 4, 5, np.nan]], np.float32)
    weights = cupy.array(2.0 ** np.arange(8).reshape(2, 4) * (1 + 2j if "complex" in dtype else 1), dtype)
    for options in ({"bins": 4, "range": (0, 4)}, {"bins": cupy.array([0, 1, 1, 4])}):
        assert_as_in_cupy(lambda options=options: cupy.histogram(x, weights=weights, **options), "histogram")
    assert_as_in_cupy(lambda: cupy.histogram(x[0], 2, density=True, weights=weights[0]), "histogram")


@pytest.mark.parametrize("name", ["sum_labels", "mean", "variance"])
def test_sums_per_label(cupy, name):
    from cupyx.scipy import ndimage

    image, labels = cupy.array(counting((4, 4))).T, cupy.array([1, 2, 1, 0])
    for index in ([2, 1], [[1, 9], [1, 0]]):
        measure = getattr(ndimage, name)
        assert_as_in_cupy(lambda index=index, f=measure: f(image, labels, cupy.array(index)), f"ndimage.{name}")


def test_a_graph_can_capture_scans_and_assignments_but_not_exact_sums(cupy):
    x, index, out = cupy.array([1.0, 2.0, 3.0]), cupy.array([1, 1, 0]), cupy.zeros(2)
    cupy.cuda.Device().synchronize()
    with wb.deterministic(), cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            out[index] = x.cumsum()
            with pytest.raises(wb.WorkbenchError, match="captures a graph"):
                cupy.add.at(out, index, x)
        finally:
            graph = stream.end_capture()
        graph.launch()
        stream.synchronize()
    assert out.tolist() == [6, 3]
