"""A copy of the user's module whose kernels can be delayed, or log their blocks. The source is not changed."""

from __future__ import annotations

import ctypes
import enum
import functools
import re
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.core.cuda import nvrtc, ptx
from workbench.core.cuda.cuda_source import CudaSource, compiled
from workbench.core.devices import wait_for_gpu
from workbench.core.errors import WorkbenchError

_LIBRARY_FILE = re.compile(r"/(?:cupy/_core|nvidia/\w+|cuda[^/]*|targets/[^/]+)/include/|^$")
_UNSUPPORTED_PTX_VERSION = 222
_VERSION = re.compile(r"^\.version (\d+\.\d)$", re.MULTILINE)


class Warps(enum.IntEnum):
    """Those of each block that are delayed."""

    FIRST = 0
    OTHERS = 1
    RANDOM_HALF = 2
    OTHER_HALF = 3


class Settings(ctypes.Structure):
    """This mirrors kernels/diagnosis/instruments.cu. No delay starts later than `patience` ns after the first."""

    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("site", "warps", "seed", "nanoseconds")),
        *((name, ctypes.c_uint64) for name in ("patience", "fill", "block_log")),
    )


class InstrumentedModule:
    """`original` is the module as the user runs it."""

    def __init__(self, source: CudaSource, original: Any, *, logs_blocks: bool = False) -> None:
        import cupy

        self.source, self._original, self._runtime = source, original, cupy.cuda.runtime
        arch = cupy.cuda.Device().compute_capability
        text = compiled(source, arch).ptx
        self._variables, kernels = ptx.variables(text), ptx.kernels(text)
        if logs_blocks:
            text, self.accesses = ptx.with_block_log(text, instruments(arch)), list[ptx.Access]()
        else:
            text, self.accesses = ptx.with_delays(text, instruments(arch), is_library, _registers(original, kernels))
        self.module = loaded_ptx(text)
        self.module._set_mapping(original.mapping or {})
        for name in kernels:
            nvrtc.allow_all_shared_memory(self.module.get_function(name))

    def prepare(self, settings: Settings) -> None:
        """Its variables start as the original's are now."""
        import cupy

        runtime, address = self._runtime, self.module.get_global_var
        for name, nbytes in self._variables:
            with suppress(cupy.cuda.driver.CUDADriverError):  # a static variable has another name in each compilation
                runtime.memcpy(address(name), self._original.get_global_var(name), nbytes, runtime.memcpyDefault)
        runtime.memset(address("workbench_deadline"), 0, 8)
        runtime.memset(address("workbench_reached"), 0, ptx.MOST_SITES)
        runtime.memcpy(
            address("workbench_settings"), ctypes.addressof(settings), ctypes.sizeof(settings), runtime.memcpyDefault
        )
        wait_for_gpu()

    def reached(self) -> list[int]:
        """The indices of the accesses at which a warp was, or could have been, delayed since `prepare`."""
        marks = np.zeros(2 * len(self.accesses) + 1, np.uint8)
        address = self.module.get_global_var("workbench_reached")
        self._runtime.memcpy(marks.ctypes.data, address, marks.size, self._runtime.memcpyDefault)
        return [int(index) for index in np.flatnonzero(marks[1::2])]


def is_library(file: str) -> bool:
    return bool(_LIBRARY_FILE.search(file))


@functools.cache
def instruments(arch: str) -> str:
    """Relocatable, or the compiler would drop functions that nothing calls yet."""
    return nvrtc.compile_ptx("diagnosis/instruments.cu", arch, "-rdc=true")


def _registers(module: Any, kernels: list[str]) -> dict[str, int]:
    from cupy.cuda import driver

    found = {}
    for name in kernels:
        with suppress(driver.CUDADriverError):  # as for a static variable
            found[name] = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS, module.get_function(name).ptr)
    return found


def loaded_ptx(text: str) -> Any:
    """The compiler may be newer than the driver, which then still knows nearly all of its instructions."""
    import cupy

    newest = round(10 * float(_VERSION.findall(text)[0]))
    for version in range(newest, newest // 10 * 10 - 1, -1):
        module = cupy.cuda.Module()
        try:
            module.load(_VERSION.sub(f".version {version / 10}", text, 1).encode())
        except cupy.cuda.driver.CUDADriverError as error:
            failure = error
            if error.status != _UNSUPPORTED_PTX_VERSION:
                break
        else:
            return module
    raise WorkbenchError(f"The driver does not take its PTX ({failure}).")
