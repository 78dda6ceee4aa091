"""Finds out whether the routes still work. Most places are private, so any release of CuPy may move them."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from workbench.core.privacy import described
from workbench.core.versions import release
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Probe, Route

_TESTED_CUPY = (14, 2)  # on a GPU; in any other release, the probes must give their answers too

_passed: set[tuple[Route, Any]] = set()


class _Arrived(BaseException):
    """Ends a probe at its route, which saves compiling the kernels behind it."""


def find_faults(routes: Iterable[Route]) -> dict[Route, str | None]:
    """Why each route cannot be used, or None. A probe that has passed is not run again in this process.

    Routes into a CUDA library that is not installed are left out, as nobody can make their calls.
    """
    faults: dict[Route, str | None] = {}
    # CuPy keeps streams and library handles per thread, so probes in a thread of their own disturb none of the user's.
    with ThreadPoolExecutor(1) as thread:
        for route in routes:
            try:
                faults[route] = _find_fault(route, thread)
            except Exception as error:
                if type(error.__cause__).__name__ != "DynamicLibNotFoundError":
                    faults[route] = described(error)
    return faults


def _find_fault(route: Route, thread: ThreadPoolExecutor) -> str | None:
    import cupy

    checked = route, getattr(*route.locate())
    if route.probe is None or checked in _passed:
        return None
    is_tested = release(cupy.__version__) == _TESTED_CUPY
    if is_tested and _is_being_imported():  # nothing has changed it yet, and our launches would count as the program's
        return None

    def probe_on(device: Any, probe: Probe) -> str | None:
        with device, cupy.cuda.Stream(non_blocking=True) as stream:  # the user's stream may be capturing a graph
            try:
                return run_probe(route, probe, cupy, to_the_end=not is_tested)
            finally:
                stream.synchronize()

    if _is_being_imported():  # another thread that imports a part of CuPy would wait for this one
        fault = probe_on(cupy.cuda.Device(), route.probe)
    else:
        fault = thread.submit(probe_on, cupy.cuda.Device(), route.probe).result()
    if fault is None:
        _passed.add(checked)
    return fault


def _is_being_imported() -> bool:
    """As under `workbench fix --with`, which turns the switch on at the end of CuPy's import."""
    specs = (getattr(sys.modules.get(name), "__spec__", None) for name in ("cupy", "cupyx"))
    return any(getattr(spec, "_initializing", False) for spec in specs)


def run_probe(route: Route, probe: Probe, cupy: Any, *, to_the_end: bool) -> str | None:
    """The probe must arrive with arguments that fit; run `to_the_end`, it must be rerouted and give its answer."""
    thread, rerouted = threading.get_ident(), False

    def handle(route: Route, original: AnyCallable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal rerouted
        if threading.get_ident() == thread:
            inspect.signature(route.replacement).bind(original, *args, **kwargs)
            if not to_the_end:
                raise _Arrived
            if (result := route.replacement(original, *args, **kwargs)) is not UNCHANGED:
                rerouted = True
                return result
        return original(*args, **kwargs)

    with route.intercepted(handle), suppress(_Arrived):
        answer = probe.call(cupy).tolist()
        if not rerouted:
            return f"CuPy no longer sends it through {route.place}"
        if answer != probe.answer:
            return f"a trial gave {answer} in place of {probe.answer}"
    return None
