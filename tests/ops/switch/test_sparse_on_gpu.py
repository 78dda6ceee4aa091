import importlib

import numpy as np
import pytest
import scipy.sparse

import workbench as wb
from tests.ops.switch.oracle import assert_as_in_cupy

pytestmark = pytest.mark.gpu


@pytest.fixture
def sparse():
    return importlib.import_module("cupyx.scipy.sparse")


def whole_numbers(shape, dtype):
    real, imag = np.random.default_rng(0).integers(-2, 3, (2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("layout", ["csr_matrix", "csc_matrix", "coo_matrix", "csr_array"])
@pytest.mark.parametrize("shape", [(1, 7), (70, 33), (5, 3000)])
def test_products(cupy, sparse, layout, dtype, shape):
    host = whole_numbers(shape, dtype)
    host[1::3] = 0
    a = getattr(sparse, layout)(scipy.sparse.csr_matrix(host))
    for columns in ((), (1,), (5,), (70,)):
        name = "sparse @ matrix" if columns else "sparse @ vector"
        right, left = (cupy.array(whole_numbers((length, *columns), dtype)) for length in shape[::-1])
        assert_as_in_cupy(lambda right=right, left=left: (a @ right, a.T @ left, left.T @ a), name)


def test_scaling_accumulating_wide_indices_and_mistakes(cupy, sparse):
    from cupyx import cusparse

    a, x = sparse.csr_matrix(cupy.array(whole_numbers((6, 4), "float32"))), cupy.arange(6.0)
    block = cupy.asfortranarray(cupy.stack([x, -x]))
    assert_as_in_cupy(lambda: cusparse.spmv(a, x, cupy.ones(4), 2, 3, transa=True), "sparse.T @ vector")
    assert_as_in_cupy(lambda: cusparse.spmv(a.tocoo(), x[:4]), "sparse.T @ vector")
    assert_as_in_cupy(
        lambda: cusparse.spmm(a, block, cupy.ones((4, 2), order="F"), 2, 3, True, True), "sparse @ matrix"
    )
    assert_as_in_cupy(lambda: sparse.csr_matrix((6, 4)).T @ x)
    assert assert_as_in_cupy(lambda: a.T @ x[1:]) is ValueError
    a.indices, a.indptr = a.indices.astype(np.int64), a.indptr.astype(np.int64)
    assert_as_in_cupy(lambda: (a.T @ x, a.T @ block.T), "sparse.T @ vector")


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_duplicate_entries(cupy, sparse, dtype):
    data, (row, col) = cupy.array(whole_numbers((60,), dtype)), cupy.array(whole_numbers((2, 60), "int32") + 2)
    assert_as_in_cupy(lambda: sparse.coo_matrix((data, (row, col))).toarray(), "sparse sum_duplicates")
    assert_as_in_cupy(lambda: sparse.coo_array((data, (row, col))).tocsc().data, "sparse sum_duplicates")
    assert_as_in_cupy(lambda: sparse.csr_matrix((data, col, cupy.array([0, 60], "int32")))[0, 2], "sparse[i, j]")


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_rows_of_very_different_lengths_are_stable_and_right(cupy, sparse, dtype):
    generator, width = np.random.default_rng(0), 1 << 18
    lengths = [0, 1, 127, 128, 0, 129, width, 255, 70_001, *np.minimum(generator.zipf(1.7, 500), 30_000), 0]
    indices = np.concatenate([np.sort(generator.choice(width, length, replace=False)) for length in lengths])
    real, imag = generator.standard_normal((2, indices.size))
    data = (real + 1j * imag if "complex" in dtype else real).astype(dtype)
    host = scipy.sparse.csr_matrix((data, indices, np.cumsum([0, *lengths])), (len(lengths), width))
    a, dense = sparse.csr_matrix(host), data[:width, None] * np.arange(1, 4).astype(dtype)

    def products(a, dense):
        return a @ dense[:, 0], a @ dense, a.T @ dense[: len(lengths), 0], a.T @ dense[: len(lengths)]

    with wb.deterministic():
        study = wb.repeat(products, (a, cupy.array(dense)), runs=100)
    assert study.reproducible
    for ours, right in zip(study.output().values(), products(host.astype(complex), dense), strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-4, atol=0.02 if dtype == "float32" else 1e-9)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("transa", [False, True, "N", "T", "H"])
@pytest.mark.parametrize("lower", [False, True])
def test_triangular_solves(cupy, sparse, layout, transa, lower):
    from cupyx import cusparse

    host = np.tril(whole_numbers((6, 6), "complex128"), -1) + 2 * np.eye(6)
    host, b = host if lower else host.T, whole_numbers((6, 2), "complex128")
    a = sparse.csr_matrix(scipy.sparse.csr_matrix(host)).asformat(layout)
    a.sum_duplicates()
    with wb.deterministic():
        solution = cusparse.spsm(a, cupy.array(b), 3, lower, transa=transa).get()
    used = {False: host, "N": host, True: host.T, "T": host.T, "H": host.conj().T}[transa]
    np.testing.assert_allclose(used @ solution, 3 * b, atol=1e-12)


def test_the_probes_leave_the_users_cusparse_handle_usable(cupy, sparse, monkeypatch):
    """A product of two sparse matrices runs on whichever stream the handle had last."""
    monkeypatch.setattr("workbench.ops.switch.checks._passed", set())
    host = scipy.sparse.csr_matrix(whole_numbers((9, 9), "float32"))
    a = sparse.csr_matrix(host)
    with wb.deterministic():
        product = (a @ a).get()
    np.testing.assert_array_equal(product.toarray(), (host @ host).toarray())


def test_solvers_are_rerouted_and_converge(cupy, sparse):
    from cupyx.scipy.sparse import linalg

    host = scipy.sparse.random(2000, 2000, 0.01, "csr", random_state=0)
    host = (host + host.T + 50 * scipy.sparse.identity(2000)).tocsr()
    a, b = sparse.csr_matrix(host), cupy.ones(2000)
    with wb.deterministic() as switch:
        solution = linalg.cg(a, b)[0]
    np.testing.assert_allclose(host @ solution.get(), 1, atol=1e-3)
    assert switch.rerouted["sparse @ vector"] > 2
    with wb.deterministic() as switch:
        largest = linalg.eigsh(a, 1, v0=b, return_eigenvectors=False)
    np.testing.assert_allclose(largest.get(), scipy.sparse.linalg.eigsh(host, 1)[0])
    assert switch.rerouted["sparse @ vector"] > 2
