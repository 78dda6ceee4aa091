"""Whether there is a GPU, and waiting for it. CuPy is imported only when a GPU is really used."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Literal

from workbench.core.errors import WorkbenchError, require_choice
from workbench.core.installation import for_the_driver, how_to_install

Device = Literal["auto", "gpu", "cpu"]

# CUDA_ERROR_NOT_INITIALIZED, _DEINITIALIZED, _STUB_LIBRARY, _NO_DEVICE and _INVALID_CONTEXT
_NO_CONTEXT = frozenset({3, 4, 34, 100, 201})
_RELAXED_CAPTURE = 2
_IN_CAPTURE = range(900, 909)  # from CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED to _WRONG_THREAD


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None


@contextmanager
def beside_captures() -> Iterator[None]:
    """Let this thread allocate and wait, which would otherwise spoil another stream's capture of a graph."""
    driver, mode = _driver(), ctypes.c_int(_RELAXED_CAPTURE)
    assert driver is not None
    driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, as (major, minor); None without a driver."""
    driver, version = _driver(), ctypes.c_int()
    if driver is None or driver.cuDriverGetVersion(ctypes.byref(version)) != 0:
        return None
    return version.value // 1000, version.value % 1000 // 10


@functools.cache
def why_no_gpu() -> str | None:
    """Why the GPU cannot be used, or None if it can."""
    version = driver_version()
    if version is None:
        return "this machine has no NVIDIA driver"
    try:
        import cupy
    except ImportError:
        return f"CuPy is missing or broken (run {how_to_install(for_the_driver('cuda', version))})"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"CUDA finds no usable GPU ({error})"
    return None if count else "CUDA finds no GPU"


def gpu_available() -> bool:
    """Whether CuPy is installed and sees a GPU."""
    return why_no_gpu() is None


def require_cupy(purpose: str, remedy: str = "Run it on a machine with an NVIDIA GPU.") -> ModuleType:
    if (reason := why_no_gpu()) is not None:
        raise WorkbenchError(f"{purpose} needs a GPU, but {reason}. {remedy}")
    import cupy

    return cupy


def resolve_device(device: str) -> Literal["gpu", "cpu"]:
    """Turn a user's `device=` into a place. Asking for a GPU that is not there is an error."""
    choice = require_choice("device", device, ("auto", "gpu", "cpu"))
    if choice == "gpu":
        require_cupy("device='gpu'", "Use device='cpu' or device='auto' here.")
    return "gpu" if choice != "cpu" and gpu_available() else "cpu"


def wait_for_gpu() -> bool:
    """Wait for every stream of this thread's CUDA context, whichever library made it.

    Returns whether there is such a context. It never creates one, so host code stays host code.
    """
    driver = _driver()
    if driver is None:
        return False
    status = driver.cuCtxSynchronize()
    if status == 0:
        return True
    if status in _NO_CONTEXT:
        return False
    if status in _IN_CAPTURE:
        raise WorkbenchError(
            "Cannot wait for the GPU while a stream captures a CUDA graph. Make the call outside the capture."
        )
    name = ctypes.c_char_p()
    driver.cuGetErrorName(status, ctypes.byref(name))
    raise WorkbenchError(
        f"A kernel failed with {(name.value or b'').decode() or status}, and the CUDA context is lost. "
        "Save what you need, then restart the notebook's kernel or the process."
    )


def context_is_alive() -> bool:
    """False once a kernel's fault has ended this thread's CUDA context."""
    try:
        wait_for_gpu()
    except WorkbenchError:
        return False
    return True


def current_gpu_name() -> str | None:
    """The model of the GPU whose context this thread uses, if any."""
    driver, device, name = _driver(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver is None or driver.cuCtxGetDevice(ctypes.byref(device)) != 0:
        return None
    driver.cuDeviceGetName(name, len(name), device)
    return name.value.decode() or None


def wait_for_every_gpu() -> None:
    """A function may have used other GPUs, or only other threads, so this thread's context is not enough."""
    wait_for_gpu()
    driver, count = _driver(), ctypes.c_int()
    if driver is None or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return
    flags, is_active, context = ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
    for device in range(count.value):
        if driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active)) or not is_active:
            continue
        if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0:
            driver.cuCtxPushCurrent_v2(context)
            try:
                wait_for_gpu()
            finally:
                driver.cuCtxPopCurrent_v2(ctypes.byref(context))
                driver.cuDevicePrimaryCtxRelease_v2(device)
