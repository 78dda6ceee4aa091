"""Numba's device arrays, CuPy's sparse matrices, and kernels that write to what is no argument."""

from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*Grid size")]

X = np.arange(32, dtype=np.float32)


@pytest.fixture(scope="module")
def cuda():
    cuda = pytest.importorskip("numba.cuda")
    if not cuda.is_available():
        pytest.skip("needs a Numba that can use this GPU")
    return cuda


@pytest.fixture(scope="module")
def bump(cuda):
    @cuda.jit
    def kernel(x):
        x[cuda.threadIdx.x] += 1

    def bump(x):
        kernel[1, 32](x)

    return bump


def test_a_numba_array_as_an_output(cuda):
    assert wb.repeat(cuda.to_device, (X,), runs=3).digest == wb.repeat(lambda: X, runs=1).digest
    diff = wb.compare(cuda.to_device(X)[1::2], cuda.to_device(np.nextafter(X, np.float32(99)))[1::2])
    assert (diff.differing, diff.max_ulp) == (16, 1)


def test_a_numba_array_that_is_written_in_place(cuda, bump):
    assert wb.repeat(bump, (cuda.to_device(X),), runs=3).distinct == 3


@pytest.mark.parametrize("restore", [True, "all"])
def test_a_numba_array_is_restored(cuda, bump, restore):
    x = cuda.to_device(X)
    study = wb.repeat(bump, (x,), runs=3, restore=restore, reference=bump)
    assert study.reproducible
    assert study.output()["['args[0]']"].tolist() == (X + 1).tolist()
    assert x.copy_to_host().tolist() == X.tolist()


def test_a_numba_array_within_an_object(cuda, bump):
    state = SimpleNamespace(x=cuda.to_device(X), stream=cuda.stream())
    assert wb.repeat(lambda: bump(state.x), runs=3, restore="all").reproducible
    assert state.x.copy_to_host().tolist() == X.tolist()
    assert wb.repeat(lambda: bump(state.x), runs=3).distinct == 3


def test_diagnose_leaves_a_numba_array_as_it_was(cuda, bump):
    x = cuda.to_device(X)
    assert wb.diagnose(bump, (x,), progress=False, budget=60).verdict != "reproducible"
    assert x.copy_to_host().tolist() == X.tolist()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia"])
def test_a_sparse_matrix(layout):
    import cupy
    from cupyx.scipy import sparse

    matrix = sparse.diags(cupy.asarray(X + 1), format=layout)

    def double(matrix):
        matrix.data *= 2
        return matrix

    study = wb.repeat(double, (matrix,), runs=3, restore="all", reference=double)
    assert (study.reproducible, study.notes) == (True, [])
    assert "Not compared" not in study.summary
    assert matrix.data.get().ravel().tolist() == (X + 1).tolist()
    assert wb.repeat(double, (matrix,), runs=3).distinct == 3


def test_a_kernel_that_writes_to_a_closures_array():
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void bump(float* x) { x[threadIdx.x] += 1; }', "bump")
    x = cupy.asarray(X)
    assert wb.repeat(lambda: kernel((1,), (32,), (x,)), runs=3, restore="all").reproducible
    assert x.get().tolist() == X.tolist()
    assert wb.repeat(lambda: kernel((1,), (32,), (x,)), runs=3).distinct == 3
