"""The arithmetic of the other families, on the host and on the GPU, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.sparse

from workbench.core.arrays import to_host
from workbench.ops.switch.families.histograms import bins_between
from workbench.ops.switch.families.labels import places_in
from workbench.ops.switch.families.scans import running_product, running_sum
from workbench.ops.switch.families.sparse_duplicates import merged_entries


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64", "complex128"])
@pytest.mark.parametrize(("scan", "reference"), [(running_sum, np.cumsum), (running_product, np.cumprod)])
def test_scans_are_accurate_and_the_gpu_has_the_bits_of_the_host(xp, scan, reference, dtype):
    real, imag = np.random.default_rng(0).normal(0, 0.003, (2, 40_001))
    x = (1 + real + 1j * imag if "complex" in dtype else 1 + real).astype(dtype)
    result = to_host(scan(xp.asarray(x)))
    assert result.dtype == dtype
    np.testing.assert_allclose(result, reference(x.astype(complex)), rtol=1e-3 if dtype != "complex128" else 1e-11)
    assert result.tobytes() == scan(x).tobytes()


def test_the_last_bin_is_closed_and_outliers_get_a_spare_one(xp):
    x = xp.array([-0.1, 0, 0.5, 1, 2.9, 3, 3.1, np.inf, -np.inf])
    assert bins_between(xp.array([0.0, 1, 3]), x).tolist() == [2, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_label_goes_to_its_first_place_in_the_index(xp):
    assert places_in(xp.array([7, 2, 7, -1]), xp.array([[2, 7, 9], [-1, 0, -5]])).tolist() == [1, 0, 4, 3, 4, 4]


def test_duplicate_entries_merge_as_in_scipy(xp):
    row, col, real, imag = np.random.default_rng(0).integers(0, 6, (4, 50))
    expected = scipy.sparse.coo_matrix((real + 1j * imag, (row, col))).tocsr().tocoo()
    merged = merged_entries(*map(xp.asarray, (row, col, real + 1j * imag)))
    assert [part.tolist() for part in merged] == [part.tolist() for part in (expected.row, expected.col, expected.data)]
