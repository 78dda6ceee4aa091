from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench.ops.switch.checks import run_probe
from workbench.ops.switch.families import ROUTES

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("route", [route for route in ROUTES if route.probe], ids=lambda route: route.name)
def test_each_probe_is_rerouted_and_gives_its_answer(cupy, route):
    assert run_probe(route, route.probe, cupy, to_the_end=True) is None


def test_cupy_is_as_it_was_after_an_error(cupy):
    def holders():
        return [dict(vars(route.locate()[0])) for route in ROUTES]

    with wb.deterministic() as switch:  # the first entry imports CuPy's submodules
        assert (switch.broken, switch.rerouted) == ({}, {})
    before = holders()
    with pytest.raises(ZeroDivisionError), wb.deterministic():
        raise ZeroDivisionError
    assert holders() == before


def test_a_cupy_that_goes_round_a_route_is_noticed(cupy, monkeypatch):
    monkeypatch.setattr("workbench.ops.switch.checks._passed", set())
    monkeypatch.setattr(cupy, "bincount", lambda x, weights: weights)
    with pytest.raises(wb.WorkbenchError, match=r"bincount \(CuPy no longer sends it"), wb.deterministic():
        pass


def test_on_an_untested_cupy_a_wrong_answer_is_noticed(cupy, monkeypatch):
    monkeypatch.setattr("workbench.ops.switch.checks._passed", set())
    monkeypatch.setattr(cupy, "__version__", "99.0.0")
    bincount = cupy.bincount
    monkeypatch.setattr(cupy, "bincount", lambda *args: bincount(*args) + 1)
    with wb.deterministic(unfixable="ignore") as switch:
        assert switch.broken == {"bincount": "a trial gave [1.0, 6.0] in place of [0, 5]"}


def test_threads_with_streams_of_their_own_get_the_same_bits(cupy):
    generator = np.random.default_rng(0)
    x, index = generator.standard_normal(1 << 18, np.float32), generator.integers(0, 50, 1 << 18)

    @wb.deterministic()
    def work(_):
        with cupy.cuda.Stream(non_blocking=True):
            totals = cupy.zeros(50, np.float32)
            np.add.at(totals, cupy.array(index), cupy.array(x).cumsum())
            return totals.get().tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(40))) == {wb.ops.scatter_add(index, wb.ops.cumsum(x), 50).tobytes()}


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_call_built_on_an_unfixable_one_is_refused(cupy):
    from cupyx.scipy.interpolate import CloughTocher2DInterpolator

    points = cupy.array(np.random.default_rng(0).random((64, 2)))
    with wb.deterministic() as switch, pytest.raises(wb.WorkbenchError, match="CloughTocher2DInterpolator"):
        CloughTocher2DInterpolator(points, points[:, 0])
    assert switch.unfixed == {"Delaunay.vertex_neighbor_vertices": 1}
