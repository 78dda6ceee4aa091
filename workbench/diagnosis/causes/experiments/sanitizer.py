"""What NVIDIA's compute-sanitizer sees in the target's own kernels."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from workbench.core.cuda.cxx_names import short_name
from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, not_needed, not_run
from workbench.diagnosis.causes.experiments.delays import NO_RAW_KERNEL
from workbench.diagnosis.causes.experiments.streams import NO_GPU
from workbench.diagnosis.causes.replays import has_watched_kernels, place_of, replays
from workbench.diagnosis.known_causes import Cause
from workbench.execution.children.child import ChildFailed
from workbench.execution.children.children import ChildSpec
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.watch import Tool
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.runner import Runner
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
_MOST_CHOSEN_KERNELS = 64
_SLOWDOWN = 2
_SUMMARY_SECONDS = 10  # the tool writes its summary once the child has ended


def start(runner: FunctionRunner) -> None:
    if not (_reason_to_skip(runner) or runner.children.why_not) and find_program():
        for tool in TOOLS:
            runner.submit(runner.load(_under(tool, runner.children.folder)), _once)


def run(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    children = runner.children
    if reason := _reason_to_skip(runner):
        yield not_needed(reason)
        return
    if children.why_not:
        raise children.why_not
    started = {tool: runner.load(_under(tool, children.folder)) for tool in TOOLS}
    for child in started.values():
        with suppress(ChildFailed):  # told below, with the tool's report
            child.wait_until_ready(children.start_up_deadline)
    for tool, child in started.items():
        trouble = None
        try:
            list(runner.results(child, _SLOWDOWN))
            child.finish(_SUMMARY_SECONDS)
        except CannotRun as error:
            trouble = error
        child.close()
        yield judge(tool, _report(children.folder / tool), trouble)


def of_a_program(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    if not has_watched_kernels(runner):
        yield not_needed(NO_GPU)
        return
    rows = (row for row in replays(runner).rows if row.place.grid and not row.place.operation)
    own = {row.symbol: row for row in rows if not is_library_kernel(row.place.kernel or "")}
    if not own:
        yield not_needed("The program launches only libraries' kernels.")
        return
    chosen = (
        [] if len(own) > _MOST_CHOSEN_KERNELS else [word for each in own for word in ("--kernel-name", f"kne={each}")]
    )
    folder = runner.injection.folder
    for tool in TOOLS:
        words = (*command(tool, folder / tool), *chosen, "--target-processes", "all")
        error = runner.run(runner.held().plus(Tool(words, folder, max(runner.monitor.seconds_left / 2, 1)))).error
        report = _report(folder / tool)
        faulty = [name.partition("<")[0] for name in faulty_kernels(report)]
        places = (place_of(runner, row) for row in own.values() if short_name(row.place.kernel or "") in faulty)
        trouble = CannotRun(f"Under the tool: {error}") if error else None
        yield replace(judge(tool, report, trouble), where=next(places, None))


def _report(log: Path) -> str:
    return log.read_text(errors="replace") if log.exists() else ""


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


def _once(runner: FunctionRunner) -> Iterator[None]:
    """In a child."""
    if error := runner.run(Conditions()).error:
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


def _reason_to_skip(runner: FunctionRunner) -> str | None:
    if not runner.as_written.gpu:
        return NO_GPU
    return None if runner.children.has_raw_kernels else NO_RAW_KERNEL
