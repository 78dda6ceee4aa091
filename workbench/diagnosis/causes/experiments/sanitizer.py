"""What NVIDIA's compute-sanitizer sees in the target's own kernels."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from workbench.core.phrases import listed
from workbench.diagnosis.audit.sanitizer import (
    TOOLS,
    Reading,
    check_program,
    command,
    find_program,
    own_kernels,
    read_report,
    report_in,
    tools_for,
)
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, not_needed, not_run
from workbench.diagnosis.causes.experiments.delays import NO_RAW_KERNEL
from workbench.diagnosis.causes.experiments.streams import NO_GPU
from workbench.diagnosis.causes.replays import has_watched_kernels, place_of, replays
from workbench.execution.children.child import ChildFailed
from workbench.execution.children.children import ChildSpec
from workbench.execution.controls.control import Conditions
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun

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
        yield judge(tool, report_in(children.folder / tool), trouble)


def of_a_program(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    if not has_watched_kernels(runner):
        yield not_needed(NO_GPU)
        return
    if not (own := own_kernels(replays(runner).rows)):
        yield not_needed("The program launches only libraries' kernels.")
        return
    for tool in tools_for(own):
        reading = check_program(tool, runner, runner.held(), own, max(runner.monitor.seconds_left / 2, 1))
        culprit = reading.culprit_among(own)
        yield replace(_evidence(reading), where=place_of(runner, culprit) if culprit else None)


def judge(tool: str, report: str, trouble: CannotRun | None = None) -> Evidence:
    return _evidence(read_report(tool, report, trouble))


def _evidence(reading: Reading) -> Evidence:
    if reading.cause is not None:
        subject = f"the kernel {listed([f'`{name}`' for name in reading.kernels])}"
        return Evidence(reading.conclusion, cause=reading.cause, subject=subject, title=reading.title)
    if reading.trouble is not None:
        return not_run(reading.trouble, reading.title)
    return Evidence(reading.conclusion, title=reading.title)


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


def _reason_to_skip(runner: FunctionRunner) -> str | None:
    if not runner.as_written.gpu:
        return NO_GPU
    return None if runner.children.has_raw_kernels else NO_RAW_KERNEL
