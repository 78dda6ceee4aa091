"""Intercepts the launches of CuPy's RawKernel, which is also what a RawModule gives out."""

from __future__ import annotations

import ctypes
import functools
import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.core.cuda import ptx
from workbench.core.cuda.cuda_source import CudaSource, compiled
from workbench.core.cuda.cxx_names import demangled, short_name
from workbench.core.cuda.exact_atomics.ptx_kernel import PtxKernel
from workbench.core.errors import WorkbenchError
from workbench.ops.switch.kernels.launches import ExactLaunch, RefusedLaunch
from workbench.ops.switch.route import AnyCallable, Interception

_MAY_BRING_ATOMICS = re.compile(r"atomic|asm|include|##", re.IGNORECASE)
_NO_PTX = "it was loaded from a file that is not PTX, so its atomics cannot be seen. Build that with `nvcc -ptx`."

_known: dict[int, tuple[Any, Interception | None]] = {}
"""By the address of a loaded function, which is kept so that no other gets that address."""


@contextmanager
def intercepted(handler: AnyCallable) -> Iterator[None]:
    import cupy

    def routed(kernel: Any, load: Callable[[], Any]) -> Any:
        function = load()
        if function.ptr not in _known:
            _known[function.ptr] = function, _interception(kernel.__getstate__(), function.module)
        route = _known[function.ptr][1]
        return function if route is None else _routed_function()(function, functools.partial(handler, route))

    _check_the_place(cupy.RawKernel)
    with _giving_functions(cupy.RawKernel, routed):
        yield


@functools.cache
def _routed_function() -> type:
    """A RawModule takes only CuPy's own class of function."""
    import cupy

    class RoutedFunction(cupy.cuda.Function):
        def __init__(self, function: Any, handle: AnyCallable) -> None:
            self.module, self.ptr = function.module, function.ptr
            self._function, self._handle = function, handle

        def __call__(self, *args: Any, **kwargs: Any) -> None:
            self._handle(self._function, args, kwargs)

    return RoutedFunction


def _interception(state: dict[str, Any], module: Any) -> Interception | None:
    """None for a kernel without float atomics."""
    symbol = state["name"]
    name = short_name(demangled(symbol))
    if state["code"] is None:
        text = Path(state["file_path"]).read_bytes().decode(errors="replace")
        if "\0" in text.rstrip("\0"):
            return RefusedLaunch(name, _NO_PTX)
    elif not _MAY_BRING_ATOMICS.search(" ".join([state["code"], *state["options"]])):
        return None  # which saves compiling it again
    else:
        try:
            text = _ptx_of(state)
        except WorkbenchError as error:
            return RefusedLaunch(name, f"its source could not be compiled to PTX: {str(error).splitlines()[0]}")
    if symbol not in ptx.kernels(text):
        return RefusedLaunch(name, "it is not in the PTX of its source. Is it `static`, or in an unnamed namespace?")
    kernel = PtxKernel(name, module, text, symbol)
    return ExactLaunch(kernel) if kernel.has_float_atomics else None


def _ptx_of(state: dict[str, Any]) -> str:
    """CuPy keeps only the machine code."""
    import cupy

    source = CudaSource.of_cupy(state["code"], state["options"], state["name_expressions"])
    return compiled(source, cupy.cuda.Device().compute_capability).ptx


@functools.cache
def _check_the_place(kind: Any) -> None:
    probe, launches = kind("", "probe"), list[Any]()

    def note(*args: Any, **_kwargs: Any) -> None:
        launches.append(args)

    with _giving_functions(kind, lambda kernel, load: note if kernel is probe else load()):
        probe((1,), (2,), (3,))
    if launches != [((1,), (2,), (3,))]:
        raise WorkbenchError("a launch no longer goes through RawKernel.kernel")


@contextmanager
def _giving_functions(kind: type, give: Callable[[Any, Callable[[], Any]], Any]) -> Iterator[None]:
    """A RawKernel asks its own property `kernel` for the function at each launch, even if it has run before.

    `setattr` refuses a compiled class, so this writes to the dict behind it.
    """
    (attributes,) = gc.get_referents(vars(kind))
    usual = attributes["kernel"]

    def put(descriptor: Any) -> None:
        attributes["kernel"] = descriptor
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    put(property(lambda kernel: give(kernel, functools.partial(usual.__get__, kernel))))
    try:
        yield
    finally:
        put(usual)
