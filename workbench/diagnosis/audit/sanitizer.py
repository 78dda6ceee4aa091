"""Runs NVIDIA's compute-sanitizer, and reads its report."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.core.cuda.cxx_names import short_name
from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.diagnosis.audit.rows import Row
from workbench.diagnosis.known_causes import Cause
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.watch import Tool
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun

TOOLS = ("racecheck", "memcheck")
"""Those that decide a cause. A read that initcheck reports may be harmless, so that only gives a fill's place."""
_FINDINGS = {
    "racecheck": (
        Cause.RACE,
        "Threads of a block use shared memory with no barrier between them",
        "hazard in shared memory",
    ),
    "memcheck": (Cause.OUT_OF_BOUNDS, "Memory outside any allocation is read or written", "access out of bounds"),
    "initcheck": (Cause.UNINITIALIZED_MEMORY, "Unwritten memory is read", "kernel's read of unwritten memory"),
}
# The place is "at NAME+0x70 in FILE:LINE" today, and "at 0x70 in FILE:LINE:NAME" in older versions.
_FAULT = re.compile(
    r"^=+ +(?:(?:error: )?Race reported between \w+ access"
    r"|(?:Invalid|Uninitialized) __\w+__ (?:memory )?(?:read|write|atomic).*\n=+ *)"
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


class Reading(NamedTuple):
    title: str
    conclusion: str
    cause: Cause | None = None
    kernels: Sequence[str] = ()
    """Those at fault."""
    trouble: CannotRun | None = None
    """Why the report says nothing."""
    digest: str | None = None
    """Of a program's output in that run."""
    has_other_faults: bool = False
    """Whether the report also has some in a library's kernel or in a copy."""

    def culprit_among(self, rows: Iterable[Row]) -> Row | None:
        names = [name.partition("<")[0] for name in self.kernels]
        return next((row for row in rows if short_name(row.place.kernel or "") in names), None)


def own_kernels(rows: Iterable[Row]) -> list[Row]:
    launched = (row for row in rows if row.place.grid and not row.place.operation)
    return [row for row in launched if not _is_library_kernel(row.place.kernel or "")]


def tools_for(own: Sequence[Row]) -> list[str]:
    """Each takes a run, and racecheck looks at shared memory only."""
    may_share = any(row.has_shared_memory is not False for row in own)
    return [tool for tool in TOOLS if own and (may_share or tool != "racecheck")]


def check_program(tool: str, runner: Runner, conditions: Conditions, own: Sequence[Row], seconds: float) -> Reading:
    """Make one run under the tool. Raises CannotRun if that is not installed."""
    folder, symbols = runner.injection.folder, dict.fromkeys(row.symbol for row in own)
    named = symbols if len(symbols) <= _MOST_CHOSEN_KERNELS else {}
    chosen = [word for symbol in named for word in ("--kernel-name", f"kne={symbol}")]
    words = (*command(tool, folder / tool), *chosen, "--target-processes", "all")
    outcome = runner.run(conditions.plus(Tool(words, folder, seconds)))
    trouble = CannotRun(f"Under the tool: {outcome.error}") if outcome.error else None
    return read_report(tool, report_in(folder / tool), trouble)._replace(digest=outcome.digest)


def report_in(log: Path) -> str:
    return log.read_text(errors="replace") if log.exists() else ""


def read_report(tool: str, report: str, trouble: CannotRun | None = None) -> Reading:
    (cause, finding, fault), title = _FINDINGS[tool], f"compute-sanitizer {tool}"
    if kernels := faulty_kernels(report):
        conclusion = f"{finding}, in {listed([f'`{name}`' for name in kernels])}."
        has_others = any(map(_is_library_kernel, _kernels(report))) or "Host API memory access error" in report
        return Reading(title, conclusion, cause, kernels, has_other_faults=has_others)
    if trouble := trouble or _why_unclear(tool, report):
        return Reading(title, str(trouble), trouble=trouble)
    if libraries := listed([f"`{name}`" for name in dict.fromkeys(map(_short, _kernels(report)))], 3):
        return Reading(
            title, f"One call showed no {fault}, except in library kernels, which are left aside: {libraries}."
        )
    return Reading(title, f"One call showed no {fault}.")


def _why_unclear(tool: str, report: str) -> CannotRun | None:
    """A report is clean only if it has a summary, and every error that this counts was read."""
    if "not supported" in report:
        return CannotRun("It does not support this GPU.")
    advice = f"Run your program under `compute-sanitizer --tool {tool}` to see its report."
    unread, in_libraries = _FAULT.subn("", report)
    counts = [int(count) for count in _ERROR_COUNT.findall(report)]
    if complaint := _COMPLAINT.search(unread):
        return CannotRun(f'It said "{scrub(complaint[1].strip())[:200]}". {advice}')
    if not counts:
        return CannotRun(f"Its report ends without a summary. {advice}")
    if sum(counts) > in_libraries:
        return CannotRun(f"It counted {counted(sum(counts) - in_libraries, 'error')} that could not be read. {advice}")
    return None


def command(tool: str, log: Path) -> list[str]:
    if (program := find_program()) is None:
        raise CannotRun("compute-sanitizer is not installed. It comes with the CUDA toolkit.")
    options = ["--tool", tool, "--log-file", str(log), "--show-backtrace", "no"]
    return [program, *options, *(["--report-api-errors", "no", "--padding", "4096"] if tool == "memcheck" else [])]


def _is_library_kernel(name: str) -> bool:
    return bool(_LIBRARY_KERNEL.search(name))


def faulty_kernels(report: str) -> list[str]:
    return list(dict.fromkeys(_short(name) for name in _kernels(report) if not _is_library_kernel(name)))


def _kernels(report: str) -> list[str]:
    return [older or newer for older, newer in _FAULT.findall(report)]


def _short(signature: str) -> str:
    name = signature.replace("(anonymous namespace)::", "").partition("(")[0].removeprefix("void ").strip()
    return name if name.count("<") == name.count(">") else name.partition("<")[0]  # cut at a cast, as in <(int)8>


def find_program() -> str | None:
    homes = [*filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))), "/usr/local/cuda"]
    places = [os.environ.get("PATH", ""), *(str(Path(home, "bin")) for home in homes)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(places))
