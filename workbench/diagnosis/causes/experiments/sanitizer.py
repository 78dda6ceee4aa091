"""What NVIDIA's compute-sanitizer sees in the function's own kernels."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.children import Children, ChildSpec
from workbench.diagnosis.causes.evidence import Evidence, not_needed, not_run
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.execution.children.child import ChildFailed
from workbench.execution.controls.control import Conditions
from workbench.execution.targets.target import CannotRun

TOOLS = {
    "racecheck": (
        Cause.RACE,
        "Threads of a block use shared memory with no barrier between them",
        "hazard in shared memory",
    ),
    "memcheck": (Cause.OUT_OF_BOUNDS, "Memory outside any allocation is read or written", "access out of bounds"),
}
# The place is "at NAME+0x70 in FILE:LINE" today, and "at 0x70 in FILE:LINE:NAME" in older versions.
_FAULT = re.compile(
    r"^=+ +(?:(?:error: )?Race reported between \w+ access|Invalid __\w+__ (?:read|write|atomic).*\n=+ *)"
    r" at (?:0x[0-9a-f]+ in (?:.*?:\d+:)?(.+)|(.+?) ?\+ ?0x.*)",
    re.MULTILINE | re.IGNORECASE,
)
_ERROR_COUNT = re.compile(r"^=+ (?:ERROR SUMMARY: |RACECHECK SUMMARY: .*\()(\d+) errors?(?! (?:was|were) not)\b", re.M)
_COMPLAINT = re.compile(
    r"^=+ (?!\s|\w+ SUMMARY|warn)((?:invalid|.*\b(?:error|fatal|not supported)\b).*)", re.MULTILINE | re.IGNORECASE
)
# Library kernels are full of synchronisation that the tool cannot follow, and are not the user's to fix.
_LIBRARY_KERNEL = re.compile(
    r"cupy_|cub::|thrust::|\bat::|cutlass|cublas|cudnn|cusparse|cufft|nvjet|xmma|^sm\d+_|^triton_|_fusion(_\d+)?$"
)
_SLOWDOWN = 2
_SUMMARY_SECONDS = 10  # the tool writes its summary once the child has ended


def start(children: Children) -> None:
    if not (_reason_to_skip(children) or children.why_not) and find_program():
        for tool in TOOLS:
            children.loading(_under(tool, children.folder)).submit(once)


def run(children: Children) -> Iterator[Evidence]:
    if reason := _reason_to_skip(children):
        yield not_needed(reason)
        return
    if children.why_not:
        raise children.why_not
    for tool in TOOLS:
        with suppress(ChildFailed):  # told below, with the tool's report
            children.ready(_under(tool, children.folder))
    for tool in TOOLS:
        child, trouble = children.loading(spec := _under(tool, children.folder)), None
        try:
            list(children.results(child, _SLOWDOWN))
            child.finish(_SUMMARY_SECONDS)
        except CannotRun as error:
            trouble = error
        children.dismiss(spec)
        log = children.folder / tool
        yield judge(tool, log.read_text(errors="replace") if log.exists() else "", trouble)


def judge(tool: str, report: str, trouble: CannotRun | None = None) -> Evidence:
    """A report is clean only if it has a summary, and every error that this counts was read."""
    (cause, finding, fault), title = TOOLS[tool], f"compute-sanitizer {tool}"
    if kernels := listed([f"`{name}`" for name in faulty_kernels(report)]):
        return Evidence(f"{finding}, in {kernels}.", cause=cause, subject=f"the kernel {kernels}", title=title)
    if trouble or "not supported" in report:
        return not_run(trouble or "It does not support this GPU.", title)
    advice = f"Run your program under `compute-sanitizer --tool {tool}` to see its report."
    unread, in_libraries = _FAULT.subn("", report)
    counts = [int(count) for count in _ERROR_COUNT.findall(report)]
    if complaint := _COMPLAINT.search(unread):
        return not_run(f'It said "{scrub(complaint[1].strip())[:200]}". {advice}', title)
    if not counts:
        return not_run(f"Its report ends without a summary. {advice}", title)
    if sum(counts) > in_libraries:
        return not_run(
            f"It counted {counted(sum(counts) - in_libraries, 'error')} that could not be read. {advice}", title
        )
    if in_libraries:
        libraries = listed([f"`{name}`" for name in dict.fromkeys(map(_short, _kernels(report)))], 3)
        return Evidence(
            f"One call showed no {fault}, except in library kernels, which are left aside: {libraries}.", title=title
        )
    return Evidence(f"One call showed no {fault}.", title=title)


def command(tool: str, log: Path) -> list[str]:
    if (program := find_program()) is None:
        raise CannotRun("compute-sanitizer is not installed. It comes with the CUDA toolkit.")
    options = ["--tool", tool, "--log-file", str(log), "--show-backtrace", "no"]
    return [program, *options, *(["--report-api-errors", "no", "--padding", "4096"] if tool == "memcheck" else [])]


def is_library_kernel(name: str) -> bool:
    return bool(_LIBRARY_KERNEL.search(name))


def _under(tool: str, folder: Path) -> ChildSpec:
    return ChildSpec(wrapper=tuple(command(tool, folder / tool)), first_step=_turn_off_the_pool)


def _turn_off_the_pool() -> None:
    """Gives each CuPy array an allocation of its own, whose bounds the tool can see."""
    sys.modules["cupy"].cuda.set_allocator(None)


def once(runner: ExperimentRunner) -> Iterator[None]:
    """In a child."""
    if error := runner.harness.run(Conditions()).error:
        raise CannotRun(f"Under the tool the function fails, with {error}")
    yield None


def faulty_kernels(report: str) -> list[str]:
    return list(dict.fromkeys(_short(name) for name in _kernels(report) if not is_library_kernel(name)))


def _kernels(report: str) -> list[str]:
    return [older or newer for older, newer in _FAULT.findall(report)]


def _short(signature: str) -> str:
    name = signature.replace("(anonymous namespace)::", "").partition("(")[0].removeprefix("void ").strip()
    return name if name.count("<") == name.count(">") else name.partition("<")[0]  # cut at a cast, as in <(int)8>


def find_program() -> str | None:
    homes = [*filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))), "/usr/local/cuda"]
    places = [os.environ.get("PATH", ""), *(str(Path(home, "bin")) for home in homes)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(places))


def _reason_to_skip(children: Children) -> str | None:
    if not children.knowledge.observation.gpu:
        return "The function does not use a GPU."
    return None if children.has_raw_kernels else "The function reaches no raw kernel."
