"""Compiles the files in `kernels/` with NVRTC and loads them.

CuPy's own compiler appends `-ftz=true`, which flushes float32 subnormals, so we call NVRTC ourselves.
"""

from __future__ import annotations

import functools
import logging
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from workbench.core.errors import WorkbenchError
from workbench.core.files import cache_path, replacing
from workbench.core.installation import bundled, how_to_install
from workbench.core.versions import OLDEST_CUPY, release, why_unknown_cupy

_LOG = logging.getLogger(__name__)

OPTIONS = ("--std=c++17", "--ftz=false", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", "-default-device")

_INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
_MAX_DYNAMIC_SHARED_BYTES = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


def source(file: str) -> str:
    """The text of `kernels/<file>`."""
    return (bundled("kernels") / file).read_text(encoding="utf-8")


def sources(file: str) -> dict[str, str]:
    """The text of a kernel file and of every header of ours that it includes, by path below `kernels/`."""
    found: dict[str, str] = {}
    pending = [file]
    while pending:
        name = pending.pop()
        if name not in found and (name == file or (bundled("kernels") / name).is_file()):
            found[name] = source(name)
            pending += _INCLUDE.findall(found[name])
    return found


def compile_cubin(file: str, arch: str, defines: Mapping[str, object], user_code: str = "") -> bytes:
    """Compile `kernels/<file>` for `sm_<arch>`; this needs no GPU.

    Includes are relative to `kernels/`. `user_code` is what `#include "user_code.cuh"` finds.
    """
    from cupy.cuda import nvrtc

    headers = sources(file) | {"user_code.cuh": user_code}
    options = [f"-arch=sm_{arch}", *OPTIONS, *(f"-D{name}={value}" for name, value in defines.items())]
    cached = cache_path(repr((nvrtc.getVersion(), file, options, sorted(headers.items()))), ".cubin")
    with suppress(OSError):
        return cached.read_bytes()

    require_architecture(arch)
    cubin = _compiled(file, headers, options, nvrtc.getCUBIN)
    with suppress(OSError, WorkbenchError):  # a read-only home only costs compile time
        cached.parent.mkdir(parents=True, exist_ok=True)
        with replacing(cached) as output:
            output.write(cubin)
    return cubin


def compile_ptx(file: str, arch: str, *options: str) -> str:
    from cupy.cuda import nvrtc

    return _compiled(file, sources(file), [f"-arch=compute_{arch}", *OPTIONS, *options], nvrtc.getPTX).decode()


def _compiled(file: str, texts: dict[str, str], options: list[str], read: Callable[[int], bytes]) -> bytes:
    from cupy.cuda import nvrtc

    _LOG.debug("Compiling %s with NVRTC %s: %s", file, nvrtc.getVersion(), " ".join(options))
    headers = {name.encode(): text.encode() for name, text in texts.items() if name != file}
    program = nvrtc.createProgram(texts[file], file, list(headers.values()), list(headers))
    try:
        nvrtc.compileProgram(program, options)
        return read(program)
    except nvrtc.NVRTCError as error:
        raise WorkbenchError(f"{file} does not compile:\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


def require_architecture(arch: str) -> None:
    from cupy.cuda import nvrtc

    supported = nvrtc.getSupportedArchs()
    if arch.isdigit() and int(arch) not in supported:
        major, minor = nvrtc.getVersion()
        older = int(arch) < min(supported)
        raise WorkbenchError(
            f"NVRTC {major}.{minor} cannot compile for this GPU, sm_{arch}. Install the CuPy of "
            + (f"an older CUDA: run {how_to_install(f'cuda{major - 1}')}." if older else "a newer CUDA.")
        )


def kernel(file: str, name: str, *, user_code: str = "", **defines: object) -> Any:
    """An `extern "C"` kernel for the current GPU: call it as `kernel((grid,), (block,), args, shared_bytes)`.

    It runs on CuPy's current stream. Pass scalars as NumPy scalars of the parameter's exact type.
    """
    import cupy

    return _function(cupy.cuda.runtime.getDevice(), file, name, user_code, tuple(defines.items()))


@functools.lru_cache(maxsize=1024)
def resident_blocks(function: Any, block: int, shared_bytes: int = 0) -> int:
    """How many blocks of this kernel fill the current GPU. Also permits more than 48 KiB of shared memory."""
    import cupy

    driver = cupy.cuda.driver
    if shared_bytes > driver.funcGetAttribute(_MAX_DYNAMIC_SHARED_BYTES, function.ptr):
        driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
    per_multiprocessor = driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, block, shared_bytes)
    return int(max(per_multiprocessor, 1) * cupy.cuda.Device().attributes["MultiProcessorCount"])


def allow_all_shared_memory(function: Any) -> int:
    """Returns the most dynamic shared memory that a launch may then ask for."""
    import cupy

    driver = cupy.cuda.driver
    static = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.ptr)
    most = int(cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] - static)
    driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED_BYTES, most)
    return most


@functools.cache
def _function(device: int, file: str, name: str, user_code: str, defines: tuple[Any, ...]) -> Any:
    return _module(device, file, user_code, defines).get_function(name)


@functools.cache
def _module(device: int, file: str, user_code: str, defines: tuple[Any, ...]) -> Any:
    import cupy

    if release(cupy.__version__) < OLDEST_CUPY:
        warnings.warn(f"{why_unknown_cupy(cupy.__version__)} Calls may fail until you upgrade it.", stacklevel=1)
    module = cupy.cuda.Module()
    module.load(compile_cubin(file, cupy.cuda.Device(device).compute_capability, dict(defines), user_code))
    return module
