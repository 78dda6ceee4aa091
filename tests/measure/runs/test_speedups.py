"""The compiled module against the Python whose work it takes over, and against a driver that only takes notes."""

import contextlib
import ctypes
import functools
import struct
import subprocess
import sys
import types
import weakref
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import workbench as wb
from workbench.core.devices import wait_for_gpu
from workbench.core.errors import WorkbenchError
from workbench.core.fingerprints.fingerprint import FINGERPRINT, KERNEL_TYPES, read
from workbench.core.fingerprints.taking import fingerprints
from workbench.execution.injection import build
from workbench.execution.recorder.recorder import Recorder
from workbench.execution.recorder.speedups import speedups
from workbench.formats.runs.writing import DIGEST, NORM, SKETCH, USED_GENERATOR, as_csv

CONTEXT, FOR_FEW, FOR_MANY, PAGE = 77, 1, 2, 200
SLOT = FINGERPRINT.itemsize


@pytest.fixture(scope="module")
def compiled():
    try:
        build.build_speedups()
    except WorkbenchError as error:
        if "does not build" in str(error):
            raise
        pytest.skip(str(error))
    return speedups()


def test_rows_are_written_as_python_writes_them(compiled):
    rng, count = np.random.default_rng(0), 4000
    found = np.frombuffer(bytearray(rng.bytes(count * SLOT)), FINGERPRINT)
    found["squares"] = abs(found["squares"])
    found["squares"][:40] = np.repeat([0, np.inf, np.nan, 1, 1e14], 8)
    found["non_finite"][::2] = found["sketch"][::2] = 0
    found["sketch"][::2, 5] = [0.0, -0.0, 1.0, 1e22, 5e-324, *rng.normal(size=count // 2 - 5)]

    def either(number):
        return int(rng.choice([number, 2**63 - 1]))

    flows = [(None, None, None), (0, None, None), (7, 3, None), (7, None, 0), (2**63 - 1,) * 3]
    sizes, buffer = [1] * 20 + [either(1) for _ in range(count - 20)], found.view(np.uint8)
    rows = [
        (either(-1), either(0), sizes[n], buffer, n * SLOT, SKETCH if n < 20 else n // 5 % 5, *flows[n % 5])
        for n in range(count)
    ]
    assert {row[5] for row in rows} == set(range(USED_GENERATOR + 1))
    assert compiled.as_csv(rows).splitlines() == as_csv(rows).splitlines()
    assert compiled.as_csv([]) == b""


@pytest.mark.parametrize("offset", [-1, 1])
def test_nothing_is_read_outside_a_buffer(compiled, offset):
    with pytest.raises(ValueError, match="outside its buffer"):
        compiled.as_csv([(0, 0, 1, bytes(SLOT), offset, SKETCH, None, None, None)])


PROPERTIES = {"is_cuda": True, "is_nested": False, "dtype": "float", "itemsize": 4, "shape": ()}
METHODS = {"data_ptr": 1 << 45, "numel": 10, "storage_offset": 0, "get_device": 0, "stride": ()}
METHODS |= {"is_contiguous": True, "is_neg": False}


class Tensor:
    def __init__(self, **answers):
        self.answers = PROPERTIES | METHODS | answers

    def answer(self, name):
        if self.answers[name] is RuntimeError:
            raise RuntimeError
        return self.answers[name]


for name in PROPERTIES | METHODS:
    ask = functools.partial(Tensor.answer, name=name)
    setattr(Tensor, name, property(ask) if name in PROPERTIES else staticmethod(ask))


class Subclass(Tensor):
    pass


def strided(shape, stride):
    return Tensor(is_contiguous=False, shape=shape, stride=stride)


class Driver:
    def __init__(self, compiled, tensor_type=Tensor, dtypes=("float", "int")):
        self.launches, self.pages, self.layouts, self.meanwhile = [], [], [], []
        self.error, self.context, self.stream, self.is_capturing = 0, CONTEXT, 0, False
        pointer, sizes = ctypes.c_size_t, [ctypes.c_uint] * 7
        self._calls = [
            ctypes.CFUNCTYPE(ctypes.c_int, pointer, *sizes, pointer, ctypes.POINTER(pointer), pointer)(self._launch),
            ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(pointer))(self._get_context),
        ]
        addresses = [ctypes.cast(call, ctypes.c_void_p).value for call in self._calls]
        launcher = *addresses, CONTEXT, (FOR_FEW, 100, 8), (FOR_MANY, 1000, 8), PAGE, self._next_page
        formats = {dtype: (name, KERNEL_TYPES[name]) for dtype, name in zip(dtypes, ("float32", "int32"), strict=True)}
        self._rows = compiled.reader(
            tensor_type, int, formats, lambda _: self.stream, lambda: self.is_capturing, 0, launcher
        )

    def rows(self, *tensors):
        return self._rows(({"float32": 1000, "int32": 2000},) * len(tensors), tensors, 9, NORM)

    def _launch(self, kernel, blocks, *others):
        *shape, stream, arguments, _ = others
        partial, finished, count = struct.unpack("3Q", ctypes.string_at(arguments[0], 24))
        arrays = list(struct.iter_unpack("QQHHI", ctypes.string_at(arguments[0] + 24 + 4 * 8 * 16, 24 * count)))
        layouts = np.frombuffer(ctypes.string_at(arguments[0] + 24, 4 * 8 * 16), np.int64).reshape(4, 8, 2)
        self.layouts += [layouts[number, : array[3]].tolist() for number, array in enumerate(arrays) if array[3]]
        self.launches.append((kernel, [blocks, *shape], stream, partial, finished, arrays))
        return self.error

    def _get_context(self, context):
        context[0] = self.context
        return 0

    def _next_page(self):
        while self.meanwhile:
            self.meanwhile.pop()()
        self.pages.append(weakref.ref(slots := np.zeros(1)))
        return slots, len(self.pages) << 20, len(self.pages) << 30


def test_a_launch_has_each_tensors_address_size_type_and_blocks(compiled):
    driver = Driver(compiled)
    driver.stream = 5
    rows = driver.rows(Tensor(data_ptr=4096, numel=900), Tensor(data_ptr=1 << 46, numel=0, dtype="int"))
    assert [row[:3] + row[4:] for row in rows] == [
        (9, 1000, 900, 0, NORM, None, None, None),
        (9, 2000, 0, SLOT, DIGEST, None, None, None),
    ]
    arrays = [(4096, 900, 6, 0, 5), (1 << 46, 0, 2, 0, 6)]  # 9 turns do not fit 8 blocks, so each takes 2
    assert driver.launches == [(FOR_FEW, [6, 1, 1, 256, 1, 1, 0], 5, 1 << 20, 1 << 30, arrays)]


def test_pytorchs_own_properties_and_methods_are_read(compiled):
    torch = pytest.importorskip("torch")

    class AsIfOnTheGpu(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl
        is_cuda, get_device = property(lambda _: True), staticmethod(lambda _: 0)

    driver, x = Driver(compiled, AsIfOnTheGpu, (torch.float32, torch.int32)), torch.zeros(6, 10)
    whole_numbers = x.int()
    rows = driver.rows(*(each.as_subclass(AsIfOnTheGpu) for each in (x[2], x[1:, :4].T, whole_numbers)))
    assert [row[1:3] for row in rows] == [(1000, 10), (1000, 20), (2000, 60)]
    assert [array[0] for array in driver.launches[0][5]] == [
        x.data_ptr() + 80,
        x.data_ptr() + 40,
        whole_numbers.data_ptr(),
    ]
    assert driver.layouts == [[[5, 10], [4, 1]]]

    freed = x.clone()[5].as_subclass(AsIfOnTheGpu)
    freed.untyped_storage().resize_(0)
    unusual = [freed, *(each.as_subclass(AsIfOnTheGpu) for each in (torch._neg_view(x), x.double()))]
    assert ([driver.rows(each) for each in unusual], len(driver.launches)) == ([None] * 3, 1)


def test_many_tensors_are_split_between_launches_and_pages_and_a_full_page_is_let_go(compiled):
    driver = Driver(compiled)
    rows = driver.rows(*(Tensor(numel=number) for number in range(203)))
    assert [(launch[0], launch[4], [array[1] for array in launch[5]]) for launch in driver.launches] == [
        (FOR_MANY, 1 << 30, [*range(128)]),
        (FOR_MANY, (1 << 30) + 128 * SLOT, [*range(128, 200)]),
        (FOR_FEW, 2 << 30, [200, 201, 202]),
    ]
    assert all(row[3] is driver.pages[n // PAGE]() and row[4] == n % PAGE * SLOT for n, row in enumerate(rows))
    del rows
    assert [page() is None for page in driver.pages] == [True, False]


def test_no_page_is_dropped_if_another_thread_gets_one_at_the_same_time(compiled):
    driver = Driver(compiled)
    driver.meanwhile.append(lambda: driver.rows(Tensor()))
    rows = driver.rows(*[Tensor()] * PAGE)
    assert [launch[4] for launch in driver.launches] == [1 << 30, (1 << 30) + SLOT, (1 << 30) + 129 * SLOT, 2 << 30]
    assert (rows[0][3] is driver.pages[0](), rows[-1][3] is driver.pages[1](), len(driver.pages)) == (True, True, 2)


@pytest.mark.parametrize(
    ("shape", "stride", "innermost_first"),
    [
        ((3, 5), (1, 3), [[5, 3], [3, 1]]),
        ((2, 3, 4, 5), (60, 1, 15, 3), [[20, 3], [3, 1], [2, 60]]),
        ((4, 1, 6, 1), (12, 99, 2, 7), [[24, 2]]),
        ((4, 3, 5), (0, 0, 1), [[5, 1], [12, 0]]),
    ],
)
def test_axes_are_merged_where_they_can_be(compiled, shape, stride, innermost_first):
    driver = Driver(compiled)
    driver.rows(Tensor(), strided(shape, stride))
    assert driver.layouts == [innermost_first]


def test_only_the_first_four_tensors_of_a_launch_have_axes(compiled):
    driver, transposed = Driver(compiled), strided((2, 5), (1, 2))
    rows = driver.rows(*[transposed] * 5, *[Tensor()] * 5, transposed)
    assert [(launch[0], len(launch[5])) for launch in driver.launches] == [(FOR_FEW, 4), (FOR_MANY, 6), (FOR_FEW, 1)]
    assert ([row[4] // SLOT for row in rows], len(driver.layouts)) == ([*range(11)], 6)


@pytest.mark.parametrize(
    "tensor",
    [
        Subclass(),
        Tensor(is_cuda=False),
        Tensor(get_device=1),
        Tensor(is_nested=True),
        Tensor(is_neg=True),
        strided((2,) * 9, (1,) * 9),
        Tensor(dtype="complex"),
        Tensor(data_ptr=RuntimeError),
        Tensor(data_ptr=400, storage_offset=100),
    ],
)
def test_an_unusual_tensor_leaves_all_to_python(compiled, tensor):
    driver = Driver(compiled)
    assert (driver.rows(Tensor(), tensor), driver.launches) == (None, [])


@pytest.mark.parametrize("state", [{"context": CONTEXT + 1}, {"stream": 5, "is_capturing": True}])
def test_nothing_is_launched_in_another_context_or_into_a_graph(compiled, state):
    driver = Driver(compiled)
    vars(driver).update(state)
    assert (driver.rows(Tensor()), driver.launches) == (None, [])


def test_a_failed_launch_raises(compiled):
    driver = Driver(compiled)
    driver.error = 700
    with pytest.raises(RuntimeError, match="error 700"):
        driver.rows(Tensor())


def test_it_leaks_no_object(compiled):
    driver, tensor = Driver(compiled), Tensor(numel=1 << 20)

    def blocks_after(calls):
        for _ in range(calls):
            (row,) = driver.rows(tensor)
            compiled.as_csv([(*row[:3], bytes(SLOT), 0, *row[5:])])
            driver.launches.clear()
        return sys.getallocatedblocks()

    before, references = blocks_after(100), sys.getrefcount(tensor)
    assert blocks_after(2000) - before < 200
    assert sys.getrefcount(tensor) == references


@pytest.fixture(params=["compiled", "Python"])
def twins(request, compiled):
    torch = pytest.importorskip("torch")
    from workbench.execution.recorder.torch_passes import has_recorded

    own = types.SimpleNamespace(guarded=Recorder.guarded, has_recorded=has_recorded)
    return torch, compiled if request.param == "compiled" else own


def test_arguments_count_as_recorded_only_if_each_tensor_is_as_it_was(twins):
    torch, twin = twins
    x, changed, other = torch.ones(1), torch.ones(1), torch.ones(1)
    recorded = {id(each): (weakref.ref(each), each._version, None, []) for each in (x, changed)}
    recorded[id(other)] = recorded[id(x)]  # as where a new tensor has a dead one's address
    changed.add_(1)
    assert all(twin.has_recorded(recorded, each) for each in [(), (x, None, 1, 2.0, "a", True), [(x, (x,))]])
    assert not any(twin.has_recorded(recorded, (x, each, x)) for each in [changed, other, x + 1, [x], (x, changed), {}])


def test_a_guard_leaves_its_context_and_stops_only_exceptions(twins):
    events, (_, twin) = [], twins
    recorder = types.SimpleNamespace(is_recording=True, fail=events.append)

    @contextlib.contextmanager
    def within():
        events.append("in")
        try:
            yield
        finally:
            events.append("out")

    def work(value):
        if isinstance(value, BaseException):
            raise value
        return value

    guarded, error = twin.guarded(recorder, work, within), ValueError()
    assert (guarded(7), guarded(error)) == (7, None)
    with pytest.raises(KeyboardInterrupt):
        guarded(KeyboardInterrupt())
    recorder.is_recording = False
    assert (guarded(7), events) == (None, ["in", "out", "in", "out", error, "in", "out"])


def test_finding_it_lists_no_folder_that_would_be_taken_for_the_jobs(compiled):
    code = "import os; from workbench.execution.injection import build; os.scandir = os.listdir = None; "
    code += "build.speedups_path(); build.build_for_the_host('cudnn_timings.c', '')"
    build.build_for_the_host("cudnn_timings.c", "")
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(wb.__file__).parents[1])


def exact_rows_in(folder):
    """The last bits of a norm or a sketch depend on the GPU's order."""
    return pl.read_csv(next(Path(folder).glob("*.csv")), infer_schema=False).drop("norm", "sketch").rows()


@pytest.mark.parametrize("level", ["module", "operation"])
def test_a_recording_is_the_same_without_a_compiler(compiled, device, level, monkeypatch, tmp_path):
    pytest.importorskip("torch")
    from tests.measure.runs.training import Trainer

    trainer = Trainer(device, autocast=True)
    with wb.record("compiled", level):
        trainer.train(3)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    trainer = Trainer(device, autocast=True)
    with wb.record("plain", level):
        assert speedups() is None
        trainer.train(3)
    assert exact_rows_in("compiled") == exact_rows_in("plain")
    assert wb.compare_runs("compiled", "plain").equal


@pytest.mark.gpu
def test_real_tensors_get_the_fingerprints_of_their_copies_on_the_host(compiled):
    torch = pytest.importorskip("torch")
    from workbench.execution.recorder.torch_tensors import compiled_reader, memory_of

    x, rows_of = torch.randn(300, 1001, device="cuda"), compiled_reader(compiled, 0)
    types = [torch.float64, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.int64, torch.int16, torch.bool]
    images = x[:, :60].reshape(300, 3, 4, 5).half().contiguous(memory_format=torch.channels_last)
    views = [x.T, x[::2, 1::3], x[0].expand(3, 2, -1), images, images[:, 1:2, None], x.long().T, x[:, 0]]
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        torch.cuda._sleep(10**8)  # so that a launch on another stream would come too early
        tensors = (x + 1, x[7, 3:], x[0, 0], torch.nn.Parameter(x), *map(x.to, types), *x, x[:0], *views, *views)
        names = {name: name for name in KERNEL_TYPES}
        rows = rows_of((names,) * len(tensors), tensors, 0, SKETCH)
    wait_for_gpu()
    for row, tensor in zip(rows, tensors, strict=True):
        found, expected = read(row[3:5]), read(fingerprints([memory_of(tensor.cpu())])[0])
        assert (row[1], row[2]) == (str(tensor.dtype).removeprefix("torch."), tensor.numel())
        assert (found["is_done"], found["digest"]) == (1, expected["digest"])
        assert found["sketch"] == pytest.approx(expected["sketch"], abs=1e-8)

    freed = x.clone()[5]
    freed.untyped_storage().resize_(0)
    nested = torch.nested.as_nested_tensor([x[0], x[1]])
    for tensor in (x.cpu(), x.to_sparse(), x.to_sparse_csr(), x._neg_view(), x.cfloat(), freed, nested):
        assert rows_of((names,), (tensor,), 0, SKETCH) is None
