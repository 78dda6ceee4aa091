"""Builds the libraries that a program is made to load, once, with this machine's compiler."""

from __future__ import annotations

import functools
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.core import devices
from workbench.core.errors import WorkbenchError
from workbench.core.files import cache_path
from workbench.core.installation import NEWEST_CUDA, OLDEST_CUDA, bundled, for_the_driver, how_to_install
from workbench.core.privacy import scrub

_LOG = logging.getLogger(__name__)
_OPTIONS = ("-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-ldl")
_OLDEST_DRIVER = (12, 4)  # the first to tell a kernel's parameters
_PARAMETERS = "generated_cuda_meta.h"  # CUPTI's header with a struct for each call into the driver
_SPEEDUPS = "speedups/speedups.cpp"
_INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


class Toolkit(NamedTuple):
    include_folders: list[Path]
    cupti: Path


def require_driver() -> None:
    if (reason := devices.why_no_gpu()) is not None:
        raise WorkbenchError(f"Kernels cannot be watched, since {reason}.")
    require_recent_driver()


def require_recent_driver() -> None:
    """Unlike `require_driver`, it does not import CuPy, which takes a second."""
    if (devices.driver_version() or (0, 0)) < _OLDEST_DRIVER or sys.platform != "linux":
        raise WorkbenchError("Kernels can be watched only on Linux, with a driver for CUDA 12.4 or later.")


def find_toolkit() -> Toolkit:
    for runtime, cupti, library in _cupti_libraries():
        if (cupti / "include/cupti.h").exists() and (runtime / "include/cuda.h").exists():
            return Toolkit([runtime / "include", cupti / "include"], library)
    raise WorkbenchError(f"Kernels cannot be watched without CUPTI and CUDA's headers. {_advice('audit')}")


def find_cupti() -> Path:
    for _, _, library in _cupti_libraries():
        return library
    raise WorkbenchError(f"capture needs NVIDIA's CUPTI, which is not installed. {_advice('cupti')}")


def _cupti_libraries() -> Iterator[tuple[Path, Path, Path]]:
    """Each after its homes: in NVIDIA's wheels, or else an installed toolkit. None is newer than the driver."""
    newest = min((devices.driver_version() or (NEWEST_CUDA, 0))[0], NEWEST_CUDA)
    for version in range(newest, OLDEST_CUDA - 1, -1):
        for runtime, cupti in _homes():
            for folder in ("lib", "lib64"):
                if (library := cupti / folder / f"libcupti.so.{version}").exists():
                    yield runtime, cupti, library


def _advice(extra: str) -> str:
    return f"Run {how_to_install(for_the_driver(extra, devices.driver_version()))}."


def find_compiler() -> list[str]:
    choices = [shlex.split(os.environ["CXX"])] if os.environ.get("CXX") else [["c++"], ["g++"], ["clang++"]]
    for words in choices:
        if shutil.which(words[0]):
            return words
    raise WorkbenchError("A program cannot be watched without a C++ compiler. Install g++, or name a compiler in CXX.")


def build_library(toolkit: Toolkit) -> Path:
    folder = bundled("kernels") / "injection"
    sources = [*sorted(folder.rglob("*")), bundled("kernels") / "exact_atomics/tally.h"]
    texts = [path.read_text(encoding="utf-8") for path in sources if path.is_file()]
    includes = [word for each in (folder / "include", *toolkit.include_folders) for word in ("-isystem", str(each))]
    arguments = ["-std=c++17", *includes, str(folder / "injection.cpp")]
    library = _library_path((texts, toolkit, toolkit.cupti.stat().st_size))
    return _built(
        "The library that watches kernels", arguments, library, {_PARAMETERS: _parameters_of_known_types(toolkit)}
    )


def build_for_the_host(name: str, title: str) -> Path:
    """These are C, so that they bring no C++ runtime into a program that has another."""
    source = bundled("kernels") / "host" / name
    return _built(title, ["-Wl,--as-needed", "-x", "c", str(source)], _library_path(_with_its_headers(source)), {})


def build_speedups() -> None:
    title, headers = "The module that speeds up recording", sysconfig.get_path("include")
    if not (speedups_path().exists() or Path(headers, "Python.h").exists()):
        raise WorkbenchError(f"{title} needs Python's headers. Install them, as by `apt install python3-dev`.")
    without_runtime = ["-fno-exceptions", "-fno-threadsafe-statics", "-Wl,--as-needed"]
    source = bundled("kernels") / _SPEEDUPS
    _built(title, ["-std=c++17", *without_runtime, "-isystem", headers, str(source)], speedups_path(), {})


def speedups_path() -> Path:
    return _library_path(_with_its_headers(bundled("kernels") / _SPEEDUPS))


@functools.cache
def _with_its_headers(source: Path) -> tuple[str, ...]:
    """It lists no folder, since in a job that would be logged as the job's own listing."""
    text = source.read_text(encoding="utf-8")
    return text, *(each for name in _INCLUDE.findall(text) for each in _with_its_headers(source.parent / name))


def _library_path(key: object) -> Path:
    return cache_path(repr((key, _OPTIONS, os.uname().machine)), ".so")


def _built(title: str, arguments: list[str], library: Path, headers: dict[str, str]) -> Path:
    _LOG.debug("%s is %s", title, library)
    if library.exists():
        return library
    command = [*find_compiler(), *arguments, *_OPTIONS]
    _LOG.debug("Building it: %s", shlex.join(command))
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent, ignore_cleanup_errors=True) as scratch:
            for name, text in headers.items():
                Path(scratch, name).write_text(text, encoding="utf-8")
            built = subprocess.run(
                [*command, "-I", scratch, "-o", f"{scratch}/library"], capture_output=True, check=False
            )
            if built.returncode:
                said = scrub(built.stderr.decode(errors="replace")[:2000])
                raise WorkbenchError(f"{title} does not build. It needs a compiler for C++17.\n{said}")
            Path(scratch, "library").replace(library)
    except OSError as error:
        raise WorkbenchError(
            f"{title} cannot be built ({error.strerror}). Set XDG_CACHE_HOME to a writable folder."
        ) from error
    return library


def _parameters_of_known_types(toolkit: Toolkit) -> str:
    """CUPTI may be newer than the runtime that was already installed, and then describes calls that `cuda.h` lacks."""
    runtime, cupti = toolkit.include_folders
    types = re.compile(r"\b(?:CU|cuuint)\w+")
    known = set(types.findall((runtime / "cuda.h").read_text(encoding="utf-8", errors="replace")))
    return re.sub(
        r"typedef struct \w+ \{[^}]*\} \w+;",
        lambda struct: struct[0] if known.issuperset(types.findall(struct[0])) else "",
        (cupti / _PARAMETERS).read_text(encoding="utf-8", errors="replace"),
    )


@functools.cache
def _homes() -> list[tuple[Path, Path]]:
    """The folders of the runtime and of CUPTI, for each way of installing them."""

    def candidates() -> Iterator[tuple[Path, Path]]:
        for wheels in (Path(entry, "nvidia").absolute() for entry in sys.path):
            yield from [(wheels / "cu13", wheels / "cu13"), (wheels / "cuda_runtime", wheels / "cuda_cupti")]
        for home in map(Path, filter(None, [os.environ.get("CUDA_HOME"), sys.prefix, "/usr/local/cuda"])):
            yield from [(home, home), (home, home / "extras/CUPTI")]

    return list(candidates())
