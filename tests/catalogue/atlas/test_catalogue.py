import numpy as np
import pytest

import workbench as wb
from workbench.catalogue.atlas.entries import FAMILIES
from workbench.catalogue.atlas.inputs import Inputs

ENTRIES = [entry for entries in FAMILIES.values() for entry in entries]
RECORDED = wb.atlas.recorded()


def test_it_is_broad_and_its_names_are_distinct():
    assert len(set(wb.atlas.names())) == len(ENTRIES) >= 60


@pytest.mark.parametrize("size", [64, 100, 1024])
@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_each_call_is_sound_in_numpy_and_scipy(entry, size):
    result = entry.bound(Inputs(np, size, entry.dtypes[-1]))()
    for array in arrays(result):
        assert np.size(array)
        assert np.isfinite(array).all()


def arrays(result):
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.gpu
@pytest.mark.parametrize("name", RECORDED.varying)
def test_a_call_that_varied_is_now_stable_and_as_in_numpy_or_else_refused(name):
    import cupy

    entry = next(entry for entry in ENTRIES if entry.name == name)
    size = min(entry.largest or 1 << 18, 1 << 18)
    inputs = Inputs(cupy, size, "float64")
    if name in RECORDED.unfixed:
        with pytest.raises(wb.WorkbenchError, match="has no fix"), wb.deterministic():
            entry.bound(inputs)()
        return
    with wb.deterministic():
        assert wb.repeat(lambda: entry.bound(inputs)(), runs=10).reproducible
        result = entry.bound(inputs)()
    for ours, right in zip(arrays(result), arrays(entry.bound(Inputs(np, size, "float64"))()), strict=True):
        np.testing.assert_allclose(ours.get(), right, rtol=1e-8, atol=1e-9)
