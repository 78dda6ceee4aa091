"""An asynchronous copy to the host, read with and without a wait."""

import numpy as np
import pytest

import workbench as wb

pytestmark = pytest.mark.gpu


def with_pytorch(waits):
    torch = pytest.importorskip("torch")
    x = torch.randn(2048, 2048, device="cuda")

    def fetch():
        on_host = (x @ x)[:8].to("cpu", non_blocking=True)
        if waits:
            torch.cuda.synchronize()
        return on_host * 2

    return fetch


def with_cupy(waits):
    import cupy
    import cupyx

    x = cupy.random.default_rng(0).random(1 << 16, np.float32)

    def fetch():
        on_host = cupyx.empty_pinned(x.shape, x.dtype)
        cupy.sqrt(x).get(out=on_host, blocking=waits)
        return on_host * 2

    return fetch


@pytest.mark.parametrize("make", [with_pytorch, with_cupy])
@pytest.mark.parametrize(("waits", "causes"), [(False, ["missing-sync"]), (True, [])])
def test_reading_it_too_early_is_a_missing_sync(make, waits, causes):
    found = wb.diagnose(make(waits), budget=200, progress=False)
    assert (found.causes, found.stopped) == (causes, None), found.evidence["conclusion"].to_list()
