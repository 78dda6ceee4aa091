"""Each route's place is in the installed CuPy. This needs no GPU, so CI checks the oldest release and the newest."""

import inspect

import pytest

from workbench.ops.switch.families import ROUTES


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.name)
def test_the_place_exists_and_takes_the_arguments_of_its_replacement(route):
    pytest.importorskip("cupy")
    if "cusparse" in route.place:
        pytest.importorskip("cupyx.cusparse", exc_type=ImportError)
    original = getattr(*route.locate())
    assert callable(original)
    if inspect.isfunction(original):
        theirs, ours = (list(inspect.signature(each).parameters.values()) for each in (original, route.replacement))
        assert [each.default for each in theirs] == [each.default for each in ours[1:]]


def test_every_kind_of_coo_matrix_reaches_the_route_for_duplicates():
    sparse = pytest.importorskip("cupyx.scipy.sparse")
    (route,) = (route for route in ROUTES if route.name == "sparse sum_duplicates")
    kinds = [getattr(sparse, name) for name in ("coo_matrix", "coo_array") if hasattr(sparse, name)]
    with route.intercepted(lambda *_: "arrived"):
        assert {kind.sum_duplicates(None) for kind in kinds} == {"arrived"}
