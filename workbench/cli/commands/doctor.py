"""Check the GPU, the driver and the extras, and say what to install.

Having no GPU, or lacking an extra, is no error. A GPU that is there but cannot be used is one.
"""

from __future__ import annotations

import argparse
import platform
from collections.abc import Iterator
from importlib import metadata
from typing import Literal, NamedTuple

from workbench.cli import terminal
from workbench.cli.answer import Answer, ExitCode
from workbench.core import devices
from workbench.core.errors import WorkbenchError
from workbench.core.installation import NEWEST_CUDA, OLDEST_CUDA, how_to_install
from workbench.core.version import VERSION

_CUPY_BUILDS = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")


class Check(NamedTuple):
    name: str
    state: Literal["ok", "absent", "problem"]
    found: str
    remedy: str = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def execute(given: argparse.Namespace) -> Answer:
    checks = [Check("workbench", "ok", f"{VERSION} on Python {platform.python_version()}"), *_gpu(), *_extras()]
    if problems := [check.name for check in checks if check.state == "problem"]:
        summary = f"The GPU cannot be used as it is: see {' and '.join(problems)}."
    elif devices.gpu_available():
        summary = "Ready to measure on the GPU."
    else:
        summary = "Ready without a GPU: host code is measured, and GPU results come from recordings or simulation."
    rows = []
    for check in checks:
        rows += [check[:3], *([("", "", check.remedy)] if check.remedy else [])]
    details = {"gpu": devices.gpu_available(), "checks": [check._asdict() for check in checks]}
    return Answer(ExitCode.ERROR if problems else ExitCode.OK, summary, f"{summary}\n{terminal.columns(rows)}", details)


def _gpu() -> Iterator[Check]:
    """Each check needs the one before it."""
    driver = devices.driver_version()
    if driver is None:
        yield Check("driver", "absent", "no NVIDIA driver")
        return
    supports = f"supports CUDA {driver[0]}.{driver[1]}"
    if driver[0] < OLDEST_CUDA:
        yield Check("driver", "problem", supports, f"install an NVIDIA driver for CUDA {OLDEST_CUDA} or later")
        return
    yield Check("driver", "ok", supports)
    yield (cupy := _cupy())
    if cupy.state != "ok":
        return
    if (reason := devices.why_no_gpu()) is not None:
        yield Check("GPU", "problem", reason, "check nvidia-smi and CUDA_VISIBLE_DEVICES")
        return
    from cupy.cuda import runtime

    for number in range(runtime.getDeviceCount()):
        gpu = runtime.getDeviceProperties(number)
        size = f"sm_{gpu['major']}{gpu['minor']}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB"
        yield Check(f"GPU {number}", "ok", f"{gpu['name'].decode()} ({size})")
    yield _kernels()


def _cupy() -> Check:
    builds = {name: version for name in _CUPY_BUILDS if (version := _version(name))}
    found = ", ".join(f"{name} {version}" for name, version in builds.items())
    if not builds:
        return Check("CuPy", "problem", "not installed", how_to_install(f"cuda{_cuda()}"))
    too_new = any(name.startswith("cupy-cuda") and int(name[9:11]) > _cuda() for name in builds)
    if too_new or len(builds) > 1:
        trouble = "too new for the driver" if len(builds) == 1 else "these builds overwrite each other"
        remedy = f"pip uninstall {' '.join(builds)}; {how_to_install(f'cuda{_cuda()}')}"
        return Check("CuPy", "problem", f"{found}: {trouble}", remedy)
    return Check("CuPy", "ok", found)


def _kernels() -> Check:
    """Only running one of our kernels shows that NVRTC and the driver fit together."""
    try:
        import cupy

        from workbench.measure.comparing.outputs import compare

        steps = compare(cupy.asarray([1.0]), cupy.asarray([1.0 + 2**-52])).max_ulp
    except Exception as error:
        return Check("kernels", "problem", str(error).partition("\n")[0], how_to_install(f"cuda{_cuda()}"))
    if steps != 1:
        return Check("kernels", "problem", f"a test kernel gave {steps} in place of 1", "check the GPU's health")
    return Check("kernels", "ok", "a test kernel compiled, ran and gave the right answer")


def _extras() -> Iterator[Check]:
    if devices.driver_version() is not None:
        from workbench.diagnosis.audit.sanitizer import find_program

        yield _cupti()
        yield _injected_library()
        yield _speedups()
        there = find_program() is not None
        remedy = "" if there else "put the CUDA toolkit's bin folder on PATH"
        yield Check("compute-sanitizer", "ok" if there else "absent", "for finding races in diagnose", remedy)
    yield _package("distributed", "a Dask cluster as executor=", how_to_install("dask"))
    yield _package("safetensors", "reading its files", how_to_install("files"))
    yield _package("h5py", "reading HDF5", how_to_install("files"))
    yield _package("pytest", "the test plugin", "pip install pytest")


def _cupti() -> Check:
    from workbench.execution.injection.build import find_cupti

    try:
        return Check("CUPTI", "ok", f"{find_cupti().name}, for capture")
    except WorkbenchError:
        return Check("CUPTI", "absent", "for capture", how_to_install(f"cupti{_cuda()}"))


def _injected_library() -> Check:
    from workbench.execution.injection.session import Injection

    with Injection() as injection:
        if injection.why_no_kernels:
            return Check("audit", "absent", "for naming kernels", injection.why_no_kernels.partition("\n")[0])
    return Check("audit", "ok", "the library that watches kernels is built")


def _speedups() -> Check:
    from workbench.execution.injection.build import build_speedups

    try:
        build_speedups()
    except WorkbenchError as error:
        return Check("speedups", "absent", "for recording small models faster", str(error).partition("\n")[0])
    return Check("speedups", "ok", "the module that speeds up recording is built")


def _package(name: str, purpose: str, remedy: str) -> Check:
    version = _version(name)
    return (
        Check(name, "ok", f"{version}, for {purpose}") if version else Check(name, "absent", f"for {purpose}", remedy)
    )


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _cuda() -> int:
    """The CUDA whose packages fit the driver."""
    return max(min((devices.driver_version() or (0, 0))[0], NEWEST_CUDA), OLDEST_CUDA)
