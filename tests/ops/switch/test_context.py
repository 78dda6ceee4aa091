"""Nesting, restoring, threads and policies, on a stand-in for CuPy's functions so that they need no GPU."""

import contextlib
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import workbench as wb
from workbench.ops.switch import context
from workbench.ops.switch.checks import find_faults, run_probe
from workbench.ops.switch.route import UNCHANGED, Probe, Route, Unfixable


def replacement(original, *args):
    if args[-1] == "hopeless":
        raise Unfixable("it is hopeless.")
    return UNCHANGED if args[-1] == "harmless" else "fixed"


ROUTES = (Route("function", "stand_in:function", replacement), Route("method", "stand_in:Array.method", replacement))


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("cupy"), "__version__", "14.2.0")  # a newer one is warned of
    module = types.ModuleType("stand_in")
    module.function = lambda what: "racing"
    module.Array = type("Array", (type("Base", (), {"method": lambda self, what: "racing"}),), {})
    monkeypatch.setitem(sys.modules, "stand_in", module)
    monkeypatch.setattr(context, "why_no_gpu", lambda: None)
    monkeypatch.setattr(context, "ROUTES", ROUTES)
    before = dict(vars(module)), dict(vars(module.Array))
    yield module
    assert (dict(vars(module)), dict(vars(module.Array))) == before


def test_it_reroutes_inside_only_and_says_what(library):
    with wb.deterministic() as switch:
        kept = library.function
        results = [library.function(1), library.Array().method(1), kept(1), library.function("harmless")]
    assert results == ["fixed", "fixed", "fixed", "racing"]
    assert library.function(1) == kept(1) == "racing"
    assert switch.rerouted == {"function": 2, "method": 1}
    assert repr(switch) == "<Switch: rerouted function ×2, method ×1>"


def test_blocks_nest_and_the_inner_policy_holds(library):
    with wb.deterministic() as outer:
        with wb.deterministic(unfixable="ignore") as inner, outer, inner:
            assert [library.function(1), library.function("hopeless")] == ["fixed", "racing"]
        assert library.function(1) == "fixed"
        with pytest.raises(wb.WorkbenchError, match=r"function may vary.*hopeless.*unfixable='warn'"):
            library.function("hopeless")
    assert (outer.rerouted, outer.unfixed) == ({"function": 2}, {"function": 2})
    assert (inner.rerouted, inner.unfixed) == ({"function": 1}, {"function": 1})


def test_a_block_that_rerouted_nothing_says_so_at_its_end(library):
    with pytest.warns(wb.DeterminismWarning, match="rerouted nothing") as caught, wb.deterministic() as switch, switch:
        library.function("harmless")
    assert [warning.filename for warning in caught] == [__file__]


def test_it_ends_without_a_word_after_a_rerouted_call_or_an_error_and_when_told_to(library, recwarn):
    with wb.deterministic():
        library.function(1)
    with pytest.raises(KeyError), wb.deterministic():
        raise KeyError
    with wb.deterministic(unfixable="ignore"):
        pass
    assert not recwarn.list


@pytest.mark.parametrize(
    ("version", "known"),
    [("13.6.0", False), ("14.0.0", True), ("14.2.9", True), ("14.20.0", False), ("15.0.0a1", False)],
)
def test_an_unknown_cupy_is_named_on_entry(library, monkeypatch, recwarn, version, known):
    monkeypatch.setattr("cupy.__version__", version)
    with wb.deterministic():
        assert library.function(1) == "fixed"
    assert [f"this is {version}." in str(warning.message) for warning in recwarn] == ([] if known else [True])


def test_a_warning_points_at_the_users_line(library):
    with wb.deterministic(unfixable="warn"), pytest.warns(wb.DeterminismWarning, match="hopeless") as caught:
        assert [library.function(1), library.function("hopeless")] == ["fixed", "racing"]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_passes_through_and_ends_the_block(library, error):
    with pytest.raises(error), wb.deterministic():
        raise error
    assert library.function(1) == "racing"


def test_it_decorates_functions_that_can_go_to_other_processes(library):
    decorated = wb.deterministic()(lambda: sys.modules["stand_in"].function(1))
    assert decorated() == cloudpickle.loads(cloudpickle.dumps(decorated))() == "fixed"


def test_it_covers_the_workers_of_a_pool(library):
    with wb.deterministic() as switch, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(library.function, range(1000))) == {"fixed"}
    assert switch.rerouted == {"function": 1000}


def test_threads_keep_their_own_policy_and_may_leave_in_any_order(library):
    entered, first_left = threading.Event(), threading.Event()

    def second():
        with wb.deterministic(unfixable="ignore"):
            entered.set()
            assert first_left.wait(60)
            return library.function(1)

    with ThreadPoolExecutor(1) as pool:
        with wb.deterministic():
            result = pool.submit(second)
            assert entered.wait(60)
            assert library.function(1) == "fixed"
            with pytest.raises(wb.WorkbenchError):
                library.function("hopeless")
        first_left.set()
        assert result.result() == "fixed"


def test_a_place_that_has_moved_is_reported_on_entry(library, monkeypatch):
    monkeypatch.setattr(context, "ROUTES", (*ROUTES, Route("lost", "stand_in:gone", replacement)))
    with pytest.raises(wb.WorkbenchError, match=r"cannot intercept.*lost \(AttributeError"), wb.deterministic():
        pytest.fail("the block must not run")
    assert library.function(1) == "racing"
    with pytest.warns(wb.DeterminismWarning, match="lost"), wb.deterministic(unfixable="warn") as switch:
        assert library.function(1) == "fixed"
    assert list(switch.broken) == ["lost"]


@pytest.mark.parametrize(
    ("call", "to_the_end", "fault"),
    [
        (lambda library: np.array(library.function(1)), False, None),
        (lambda library: np.array(library.function(1)), True, None),
        (lambda library: np.array("fixed"), False, "CuPy no longer sends it through stand_in:function"),
        (lambda library: np.array(library.function(1) + "?"), True, "a trial gave fixed? in place of fixed"),
    ],
)
def test_a_probe_notices_a_bypass_and_a_wrong_answer(library, call, to_the_end, fault):
    assert run_probe(ROUTES[0], Probe(call, "fixed"), library, to_the_end=to_the_end) == fault


def test_an_unknown_policy_is_refused():
    with pytest.raises(wb.WorkbenchError, match="unfixable='shout'"):
        wb.deterministic(unfixable="shout")


@pytest.mark.no_gpu
def test_without_a_gpu_the_block_runs_and_is_told_so():
    with pytest.warns(wb.DeterminismWarning, match="nothing to reroute") as caught, wb.deterministic() as switch:
        assert np.cumsum([1, 2]).tolist() == [1, 3]
    assert caught[0].filename == __file__
    assert switch.rerouted == {}
    assert "nothing to reroute" in repr(switch)


@pytest.mark.parametrize(
    ("version", "is_being_imported", "in_this_thread"),
    [("14.2.0", False, [False]), ("14.2.0", True, []), ("14.1.0", True, [True])],
)
def test_probes_get_a_thread_of_their_own_unless_that_would_wait_for_cupys_import(
    library, cupy, monkeypatch, version, is_being_imported, in_this_thread
):
    stream, threads = types.SimpleNamespace(synchronize=int), []
    monkeypatch.setattr(cupy, "__version__", version)
    monkeypatch.setattr(cupy.cuda, "Device", contextlib.nullcontext)
    monkeypatch.setattr(cupy.cuda, "Stream", lambda non_blocking: contextlib.nullcontext(stream))
    monkeypatch.setattr(cupy.__spec__, "_initializing", is_being_imported)
    probe = Probe(lambda _: np.array(library.function(threads.append(threading.current_thread()))), "fixed")
    route = Route("function", "stand_in:function", replacement, probe)
    assert find_faults([route]) == {route: None}
    assert [thread is threading.current_thread() for thread in threads] == in_this_thread
