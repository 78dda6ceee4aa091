"""What NVIDIA's compute-sanitizer sees in the function's own kernels."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from workbench.core.phrases import listed
from workbench.diagnosis.causes import Cause
from workbench.diagnosis.children import Children, ChildSpec
from workbench.diagnosis.evidence import Evidence, not_needed, not_run
from workbench.diagnosis.runner import ExperimentRunner
from workbench.harness.control import Conditions
from workbench.targets.target import CannotRun

_TOOLS = {
    "racecheck": (
        Cause.RACE,
        "Threads of a block use shared memory with no barrier between them",
        "hazard in shared memory",
    ),
    "memcheck": (Cause.OUT_OF_BOUNDS, "Memory outside any allocation is read or written", "access out of bounds"),
}
_ERROR = re.compile(
    r"^=+ (?:Error: Race reported between \w+ access"
    r"|Invalid __\w+__ (?:read|write|atomic)[^\n]*\n=+\s*) at ([^\n]+?)\+0x",
    re.MULTILINE,
)
# Library kernels are full of synchronisation that the tool cannot follow, and are not the user's to fix.
_LIBRARY_KERNEL = re.compile(r"cupy_|cub::|thrust::|at::|cutlass|cublas|cudnn|cusparse|cufft|nvjet|xmma|^sm\d+_")
_SLOWDOWN = 2


def start(children: Children) -> None:
    if not (_reason_to_skip(children) or children.why_not) and find_program():
        for tool in _TOOLS:
            children.get(_under(tool, children.folder)).submit(once)


def run(children: Children) -> Iterator[Evidence]:
    if reason := _reason_to_skip(children):
        yield not_needed(reason)
        return
    if find_program() is None:
        raise CannotRun("compute-sanitizer is not installed. It comes with the CUDA toolkit.")
    if children.why_not:
        raise CannotRun(children.why_not)
    for tool, (cause, finding, fault) in _TOOLS.items():
        child, title, trouble = children.get(spec := _under(tool, children.folder)), f"compute-sanitizer {tool}", None
        try:
            list(children.results(child, _SLOWDOWN))
            child.finish(2)
        except CannotRun as error:
            trouble = error
        children.dismiss(spec)
        log = children.folder / tool
        report = log.read_text(errors="replace") if log.exists() else ""
        if kernels := listed([f"`{name}`" for name in faulty_kernels(report)]):
            yield Evidence(f"{finding}, in {kernels}.", cause=cause, subject=f"the kernel {kernels}", title=title)
        elif trouble or "not supported" in report:
            yield not_run(trouble or "It does not support this GPU.", title)
        else:
            yield Evidence(f"One call showed no {fault}.", title=title)


def _under(tool: str, folder: Path) -> ChildSpec:
    options = ["--tool", tool, "--log-file", str(folder / tool), "--show-backtrace", "no"]
    options += ["--report-api-errors", "no", "--padding", "4096"] if tool == "memcheck" else []
    return ChildSpec(wrapper=(str(find_program()), *options), first_step=_turn_off_the_pool)


def _turn_off_the_pool() -> None:
    """Gives each CuPy array an allocation of its own, whose bounds the tool can see."""
    sys.modules["cupy"].cuda.set_allocator(None)


def once(runner: ExperimentRunner) -> Iterator[None]:
    """In a child."""
    if error := runner.harness.run(Conditions()).error:
        raise CannotRun(f"Under the tool the function fails, with {error}")
    yield None


def faulty_kernels(report: str) -> list[str]:
    names = (
        name.partition("(")[0].removeprefix("void ")
        for name in _ERROR.findall(report)
        if not _LIBRARY_KERNEL.search(name)
    )
    return list(dict.fromkeys(names))


def find_program() -> str | None:
    homes = [*filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))), "/usr/local/cuda"]
    places = [os.environ.get("PATH", ""), *(str(Path(home, "bin")) for home in homes)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(places))


def _reason_to_skip(children: Children) -> str | None:
    if not children.knowledge.observation.gpu:
        return "The function does not use a GPU."
    return None if children.has_raw_kernels else "The function reaches no raw kernel."
