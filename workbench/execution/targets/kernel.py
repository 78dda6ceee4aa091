"""The user's own CUDA kernel."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import math
import numbers
import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.core.cuda import cuda_source
from workbench.core.cuda.cuda_source import CudaSource
from workbench.core.cuda.exact_atomics.ptx_kernel import PtxKernel
from workbench.core.cuda.instrumented import InstrumentedModule, Settings
from workbench.core.devices import gpu_available, require_cupy, wait_for_gpu
from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import as_path
from workbench.core.phrases import counted, listed
from workbench.execution.targets.function import as_function, as_target
from workbench.execution.targets.kernel_call import KernelCall
from workbench.execution.targets.kernel_signature import KernelSignature, signature_of
from workbench.execution.targets.launch_shape import Extents, LaunchShape
from workbench.execution.targets.target import Target
from workbench.formats.text_file import TextFile
from workbench.ops.switch.context import launch_own_kernel

Defines = Mapping[str, int | float | str]

_SHAPE = ("grid", "block", "shared_bytes")
_NOT_DEFINES = (*_SHAPE, "exact_atomics")
_ARCH_WITHOUT_A_GPU = "90"
_MOST_SOURCE_BYTES = 16 << 20
_NAME = re.compile(r"(?:::)?\w+(?:::\w+)*(?:\s*<[^;{}\n]*>)?")


class Kernel(Target):
    """A `__global__` function in CUDA C++. Calling it launches it, and every verb takes it in place of a function.

    A verb starts each run from the arguments as you gave them, and leaves them so. The output is a dict of the arrays
    that the kernel can write, by the names of its parameters.

    Parameters
    ----------
    source
        The text, or the `Path` of a `.cu` file, which is read now.
    name
        As C++ spells it, such as "total" or "solver::total<float, 256>". It need not be `extern "C"`.
    grid, block, shared_bytes, defines
        The defaults for a launch. Each is also a keyword of the call, as is the name of each define, so
        `over={"block": [64, 256], "TILE": [8, 16]}` sweeps them.
    options
        More for the compiler, such as "--use_fast_math" or "-Iinclude".
    exact_atomics
        Give each target of its float atomics the exact sum of a launch's addends, rounded once, so that their order
        does not matter. It is also a keyword of the call. A kernel that could tell the difference is refused.

    Examples
    --------
    >>> count = Kernel("__global__ void count(int* n) { atomicAdd(n, 1); }", "count", grid=4, block=32)
    >>> n = cupy.zeros(1, "int32")
    >>> count(n, block=64)
    >>> int(n[0]), repeat(count, (n,), runs=5).reproducible
    (256, True)
    """

    noun = "a kernel"

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str,
        *,
        grid: Extents,
        block: Extents,
        shared_bytes: int = 0,
        defines: Defines | None = None,
        options: Sequence[str] = (),
        exact_atomics: bool = False,
    ) -> None:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise WorkbenchError(f"name={brief(name)} is not allowed: give a kernel's name, such as 'total<float>'.")
        if not isinstance(options, tuple | list) or not all(isinstance(each, str) for each in options):
            raise WorkbenchError(f"options={brief(options)} is not allowed: give a list, such as ['--use_fast_math'].")
        self._name, self._source = name, dataclasses.replace(_read(source), options=tuple(options))
        self._defaults = LaunchShape.of(grid, block, shared_bytes).shown | _checked({} if defines is None else defines)
        self._defaults |= _exactness(exact_atomics) if exact_atomics is not False else {}

    def __repr__(self) -> str:
        return f"<Kernel {self.name}: {', '.join(f'{name}={value!r}' for name, value in self._defaults.items())}>"

    @property
    def name(self) -> str:
        return self._name

    def __call__(self, *args: Any, **settings: Any) -> None:
        """Launch it on CuPy's current stream. Numbers get the parameters' types, and None is a null pointer."""
        self._launch(args, settings)

    def code(self, verb: str, **options: str) -> str:
        return self.bound((), None).code(verb, **options)

    def bound(self, args: Any, kwargs: Any) -> KernelCall:
        call = as_function(as_target(self.__call__, args, kwargs), "Kernel")  # checks the containers
        self._settings(call.kwargs)
        return KernelCall(self, call.args, call.kwargs)

    def _settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The shape and the defines, by name, and `exact_atomics` if that was ever given."""
        named = {name: value for name, value in given.items() if name != "defines"}
        if unknown := named.keys() - (known := dict.fromkeys([*self._defaults, "exact_atomics"])).keys():
            raise WorkbenchError(
                f"{self.name} has no setting {brief(min(unknown))}: it takes {', '.join(known)} and defines. "
                "To vary a macro by its name, give it a default in Kernel(..., defines={...})."
            )
        settings = self._defaults | _checked(given.get("defines", {})) | named
        shape = LaunchShape.of(*(settings.pop(name) for name in _SHAPE))
        exactness = _exactness(settings.pop("exact_atomics")) if "exact_atomics" in settings else {}
        return shape.shown | _checked(settings) | exactness

    def _signature(self, given: Mapping[str, Any]) -> KernelSignature:
        """Compiles it. Errors in the source show without a GPU too."""
        if importlib.util.find_spec("cupy") is None:
            require_cupy(f"Launching {self.name}")
        import cupy

        defines = (f"-D{name}={value}" for name, value in self._settings(given).items() if name not in _NOT_DEFINES)
        source = dataclasses.replace(self._source, options=(*self._source.options, *defines))
        arch = cupy.cuda.Device().compute_capability if gpu_available() else _ARCH_WITHOUT_A_GPU
        return signature_of(source, self.name, arch)

    def _launch(self, args: Sequence[Any], given: Mapping[str, Any], copy: Any = None) -> None:
        """`copy` is an instrumented module to launch in place of its own."""
        signature, settings = self._signature(given), self._settings(given)
        if len(args) != len(signature.parameters):
            wanted = listed([f"`{each.cxx_type} {each.name}`" for each in signature.parameters], 12)
            raise WorkbenchError(
                f"{self.name} takes {counted(len(signature.parameters), 'argument')}, but was given {len(args)}"
                + (f": it needs {wanted}." if wanted else ".")
            )
        require_cupy(f"Launching {self.name}")
        values = tuple(each.converted(value) for each, value in zip(signature.parameters, args, strict=True))
        function = (copy or cuda_source.module(signature.source)).get_function(signature.symbol)
        shape = LaunchShape.of(*(settings[name] for name in _SHAPE))
        shape.require_room(self.name, function)
        kernel = PtxKernel(self.name, function.module, signature.ptx, signature.symbol)
        launch = shape.grid, shape.block, values, shape.shared_bytes
        if copy is not None:
            function(*launch)
        elif settings.get("exact_atomics") and kernel.has_float_atomics:
            kernel.launch_exactly(*launch)
        else:
            launch_own_kernel(kernel, function, *launch)

    def _blocks(self, given: Mapping[str, Any]) -> int:
        return math.prod(np.atleast_1d(self._settings(given)["grid"]).tolist())

    def _with_block_log(self, given: Mapping[str, Any]) -> InstrumentedModule:
        device = require_cupy(f"Launching {self.name}").cuda.Device().id
        return _logging_blocks(self._signature(given).source, device)

    def _block_order(self, args: Sequence[Any], given: Mapping[str, Any]) -> np.ndarray:
        """Launch a copy of the kernel that logs the order in which its blocks end."""
        import cupy

        logging = self._with_block_log(given)
        log = cupy.zeros(1 + self._blocks(given), np.uint32)
        logging.prepare(Settings(block_log=log.data.ptr))
        self._launch(args, given, logging.module)
        wait_for_gpu()
        return np.asarray(log.get()[1:])


@functools.cache
def _logging_blocks(source: CudaSource, _device: int) -> InstrumentedModule:
    return InstrumentedModule(source, cuda_source.module(source), logs_blocks=True)


def _read(source: Any) -> CudaSource:
    if isinstance(source, os.PathLike):
        path = as_path(source).absolute()
        text = "".join(TextFile(path, _MOST_SOURCE_BYTES, "Give the file that holds the kernel.").text())
        return CudaSource(text, str(path), read_at=time.time_ns())
    if not isinstance(source, str) or "\0" in source:
        raise WorkbenchError(f"source={brief(source)} is not allowed: give CUDA C++ as text, or the Path of a file.")
    if re.fullmatch(r"[^\n;{#]*\.cuh?", source):
        raise WorkbenchError(
            f"source={brief(source)} looks like a file's name, and a str is taken as code. Give a Path."
        )
    return CudaSource(source)


def _exactness(exact_atomics: Any) -> dict[str, bool]:
    if not isinstance(exact_atomics, bool | np.bool_):
        raise WorkbenchError(f"exact_atomics={brief(exact_atomics)} must be True or False.")
    return {"exact_atomics": bool(exact_atomics)}


def _checked(defines: Any) -> dict[str, Any]:
    if not isinstance(defines, Mapping):
        raise WorkbenchError(f"defines={brief(defines)} is not allowed: give a dict, such as {{'TILE': 16}}.")
    for name, value in defines.items():
        if not (isinstance(name, str) and name.isidentifier() and name.isascii()) or name in (*_NOT_DEFINES, "defines"):
            raise WorkbenchError(
                f"{brief(name)} cannot be a define: give a C name other than {', '.join(_NOT_DEFINES)}."
            )
        if not isinstance(value, numbers.Real | str) or re.search("[\n\0]", str(value)):
            raise WorkbenchError(f"The define {name}={brief(value)} is not allowed: give a number or one line of text.")
    return {name: int(value) if isinstance(value, numbers.Integral) else value for name, value in defines.items()}
