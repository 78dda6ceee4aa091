"""Compiles the user's CUDA C++, with nvcc's defaults for floating point."""

from __future__ import annotations

import functools
import logging
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.cuda import nvrtc
from workbench.core.errors import WorkbenchError

_LOG = logging.getLogger(__name__)

UNNAMED = "source.cu"

_NVCC_SECONDS = 300
_NO_NVCC = (
    "NVRTC compiles device code only, and nvcc was not found. If the source has host code or standard headers, "
    "put them under `#ifndef __CUDACC_RTC__`, or install the CUDA toolkit."
)


@dataclass(frozen=True)
class CudaSource:
    text: str
    path: str = UNNAMED
    options: tuple[str, ...] = ()
    name_expressions: tuple[str, ...] = ()
    """The templates to instantiate."""
    read_at: int = 0
    """Tells two readings of one file apart, between which its headers may have changed."""

    @classmethod
    def of_cupy(cls, code: str, options: tuple[str, ...], name_expressions: tuple[str, ...] | None) -> CudaSource:
        """For a RawKernel or RawModule, CuPy flushes subnormals and finds no header in the working folder."""
        return cls(code, f"<cupy>/{UNNAMED}", (*options, "-ftz=true"), name_expressions or ())


class Compiled(NamedTuple):
    ptx: str
    """With line information."""
    cubin: bytes


class CompileError(WorkbenchError):
    """The message holds the compiler's log."""


@functools.lru_cache(maxsize=256)
def compiled(source: CudaSource, arch: str) -> Compiled:
    """By NVRTC; a source that it refuses, such as a whole program, goes to nvcc. This needs no GPU."""
    import cupy

    options = (f"-arch=sm_{arch}", "-lineinfo", f"-I{Path(source.path).absolute().parent}", *source.options)
    try:
        return _by_nvrtc(source, options)
    except CompileError as error:
        if source.name_expressions:
            raise
        # CuPy 14.0 looks only among NVIDIA's wheels, if those are installed.
        if (nvcc := cupy.cuda.get_nvcc_path() or shutil.which("nvcc")) is None:
            raise CompileError(f"{error}\n{_NO_NVCC}") from None
    return _by_nvcc(nvcc, source, options)


def module(source: CudaSource) -> Any:
    """Loaded on the current GPU."""
    import cupy

    return _module(source, cupy.cuda.Device().id)


@functools.cache
def _module(source: CudaSource, device: int) -> Any:
    import cupy

    loaded = cupy.cuda.Module()
    loaded.load(compiled(source, cupy.cuda.Device(device).compute_capability).cubin)
    return loaded


def _by_nvrtc(source: CudaSource, options: tuple[str, ...]) -> Compiled:
    from cupy._core.core import assemble_cupy_compiler_options  # adds the folders of CUB's and CUDA's headers
    from cupy.cuda import nvrtc as library

    nvrtc.require_architecture(options[0].removeprefix("-arch=sm_"))
    program = library.createProgram(source.text, source.path, [], [])
    try:
        for name in source.name_expressions:
            library.addNameExpression(program, name)
        library.compileProgram(program, [*dict.fromkeys([*assemble_cupy_compiler_options(options), "-default-device"])])
        return Compiled(library.getPTX(program).decode().rstrip("\0"), library.getCUBIN(program))
    except library.NVRTCError:
        raise CompileError(library.getProgramLog(program).strip()) from None
    finally:
        library.destroyProgram(program)


def _by_nvcc(nvcc: str, source: CudaSource, options: tuple[str, ...]) -> Compiled:
    _LOG.debug("Compiling %s with %s", source.path, nvcc)
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        file = Path(folder, UNNAMED)
        quoted = source.path.replace("\\", "\\\\").replace('"', '\\"')
        file.write_text(f'#line 1 "{quoted}"\n{source.text}', encoding="utf-8")
        outputs = ("-cubin", "--keep", "--keep-dir", folder, "-o", file.with_suffix(".out"))
        try:
            done = subprocess.run(
                [nvcc, *options, *outputs, file],
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_NVCC_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise CompileError(f"nvcc did not finish within {_NVCC_SECONDS} s.") from None
        if done.returncode:
            raise CompileError((done.stdout + done.stderr).replace(str(file), source.path).strip())
        return Compiled(file.with_suffix(".ptx").read_text(encoding="utf-8"), file.with_suffix(".out").read_bytes())
