"""Intercepts the launches of Triton's kernels, and passes their arguments on in CuPy's form."""

from __future__ import annotations

import functools
import importlib
import math
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.core.cuda import ptx
from workbench.core.cuda.exact_atomics.ptx_kernel import PtxKernel
from workbench.core.errors import WorkbenchError
from workbench.ops.switch.kernels.launches import ExactLaunch, RefusedLaunch
from workbench.ops.switch.route import UNCHANGED, AnyCallable, Interception

_WARP = 32
_SCALARS: dict[str, Any] = {
    **{f"{kind}{bits}": np.dtype(f"{kind}{-(-bits // 8)}").type for kind in "iu" for bits in (1, 8, 16, 32, 64)},
    **{f"fp{bits}": np.dtype(f"float{bits}").type for bits in (16, 32, 64)},
}
_SPECIAL_LAUNCHES = {
    "launch_cooperative_grid": "is launched cooperatively",
    "launch_pdl": "may start before the kernel ahead of it ends",
    "global_scratch_size": "uses scratch memory, as for a tensor descriptor",
    "profile_scratch_size": "is being profiled",
}

_known: weakref.WeakKeyDictionary[Any, Interception | None] = weakref.WeakKeyDictionary()


@contextmanager
def intercepted(handler: AnyCallable) -> Iterator[None]:
    kind = importlib.import_module("triton.compiler").CompiledKernel
    if not isinstance(usual := vars(kind).get("run"), property):
        raise WorkbenchError("its launches do not go through CompiledKernel.run, as in 3.5 and later")

    def launch(route: Interception, launcher: AnyCallable, *args: Any) -> None:
        handler(route, launcher, args, {})

    def run(kernel: Any) -> AnyCallable:
        launcher: AnyCallable = usual.__get__(kernel)
        if kernel not in _known:
            _known[kernel] = _interception(kernel)
        route = _known[kernel]
        return launcher if route is None else functools.partial(launch, route, launcher)

    kind.run = property(run)
    try:
        yield
    finally:
        kind.run = usual


@dataclass(frozen=True)
class _TritonLaunch:
    exact: ExactLaunch
    types: tuple[Any, ...]
    """Of the arguments, as Triton names them."""
    scratch: tuple[None, ...]
    """The null pointers that Triton passes after the arguments."""
    threads: int
    shared_bytes: int

    @property
    def name(self) -> str:
        return self.exact.name

    def replacement(self, original: AnyCallable, x: int, y: int, z: int, stream: int, *rest: Any) -> Any:
        _function, _metadata, _launch_metadata, _enter_hook, _exit_hook, *given = rest
        if not x * y * z:
            return UNCHANGED
        args = [_converted(kind, value) for kind, value in _passed(self.types, given)]
        shape = (x, y, z), (self.threads,)
        return self.exact.replacement(original, *shape, [*args, *self.scratch], self.shared_bytes, _stream_at(stream))


def _interception(kernel: Any) -> Interception | None:
    """None for a kernel without float atomics."""
    name, metadata, text = kernel.name, kernel.metadata, kernel.asm["ptx"]
    if not PtxKernel(name, None, text, name).has_float_atomics:
        return None
    for setting, reason in _SPECIAL_LAUNCHES.items():
        if getattr(metadata, setting, None):
            return RefusedLaunch(name, f"it {reason}.")
    if metadata.num_ctas > 1:
        return RefusedLaunch(name, "it is launched in clusters of blocks.")
    types = tuple(kernel.src.signature.values())
    passed = [kind for kind, _ in _passed(types, types)]
    if unknown := [kind for kind in passed if not kind.startswith("*") and kind not in _SCALARS]:
        return RefusedLaunch(name, f"it takes an argument of the type {unknown[0]}.")
    scratch = (None,) * (len(ptx.parameters(text, name)) - len(passed))
    exact = ExactLaunch(PtxKernel(name, _loaded(kernel.asm["cubin"]), text, name))
    return _TritonLaunch(exact, types, scratch, _WARP * metadata.num_warps, metadata.shared)


def _loaded(cubin: bytes) -> Any:
    import cupy

    module = cupy.cuda.Module()
    module.load(cubin)
    return module


def _passed(types: Iterable[Any], values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """A tuple is passed item by item, and a constant not at all."""
    for kind, value in zip(types, values, strict=True):
        if isinstance(kind, tuple):
            yield from _passed(kind, value)
        elif kind != "constexpr":
            yield kind, value


def _converted(kind: str, value: Any) -> Any:
    """A tensor becomes the bytes from its first element to its last."""
    import cupy

    if not kind.startswith("*"):
        return _SCALARS[kind](value)
    address = value.data_ptr() if hasattr(value, "data_ptr") else value or 0
    if not (address and hasattr(value, "stride") and math.prod(value.shape)):
        return np.uint64(address)
    last = sum((length - 1) * stride for length, stride in zip(value.shape, value.stride(), strict=True))
    nbytes = (last + 1) * value.element_size()
    memory = cupy.cuda.UnownedMemory(address, nbytes, value, cupy.cuda.runtime.getDevice())
    return cupy.ndarray(nbytes, np.uint8, cupy.cuda.MemoryPointer(memory, 0))


def _stream_at(address: int) -> Any:
    import cupy

    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, address)))
