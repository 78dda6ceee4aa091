"""Finds the kernel that reads unwritten memory. A fill shows only that something does."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import polars as pl

from workbench.core.phrases import listed
from workbench.core.privacy import scrub
from workbench.diagnosis.audit import sanitizer
from workbench.diagnosis.investigation.result import EVIDENCE, Fault, Investigation
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.recorded import kernel_lines
from workbench.diagnosis.recorded.set_order import with_their_own_modules
from workbench.execution.controls.control import Conditions
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.place import Place
from workbench.measure.location import Location

_LEAST_PATIENCE, _SLOWDOWN = 30.0, 5.0
"""The tool is slow where there are many such reads, but reports the first at once."""


def with_the_reading_kernel(case: Investigation, runner: ProgramRunner) -> Investigation:
    """It takes one run under initcheck, which cannot see into the pools of PyTorch and JAX."""
    unplaced = next((each for each in case.findings if _is_unplaced(each)), None)
    if unplaced is None or case.stopped or sanitizer.find_program() is None:
        return case
    if not (uses := runner.situation()).gpu or uses.libraries & {"torch", "jax"}:
        return case
    runner.monitor.describe("compute-sanitizer initcheck")
    patience = _LEAST_PATIENCE + _SLOWDOWN * case.seconds / max(case.runs, 1)
    try:  # on all kernels, since it takes what an unchecked one has written for unwritten
        reading = sanitizer.check_program("initcheck", runner, Conditions(), (), patience)
    except (CannotRun, KeyboardInterrupt):
        return case
    placed = _with_the_readers(unplaced, reading, runner) if reading.kernels else unplaced
    trial = pl.DataFrame([(reading.title, 1, scrub(reading.conclusion).replace("`", ""))], EVIDENCE, orient="row")
    return replace(
        case,
        findings=[placed if each is unplaced else each for each in case.findings],
        runs=case.runs + 1,
        seconds=runner.monitor.spent,
        evidence=pl.concat([case.evidence, trial]),
    )


def _is_unplaced(fault: Fault) -> bool:
    return fault.cause == Cause.UNINITIALIZED_MEMORY and fault.where is None


def _with_the_readers(fault: Fault, reading: sanitizer.Reading, runner: ProgramRunner) -> Fault:
    """Of several, some may read it without harm, so none is blamed."""
    readers = [f"`{name}`" for name in reading.kernels] + ["a library's kernel or a copy"] * reading.has_other_faults
    explanation = scrub(f"{fault.explanation} compute-sanitizer sees such a read in {listed(readers)}.")
    where = _definition_of(reading.kernels[0], runner) if len(readers) == 1 else None
    return replace(fault, explanation=explanation, where=where)


def _definition_of(kernel: str, runner: ProgramRunner) -> Location | None:
    folder = runner.target.cwd or Path()
    scripts = [str((folder / word).absolute()) for word in runner.target.words if word.endswith(".py")]
    files = [*with_their_own_modules(scripts), *kernel_lines.cuda_files(folder)]
    if (source := kernel_lines.kernel_source(kernel.partition("<")[0], files)) is None:
        return None
    place = Place(*source.definition, kernel=kernel).shown(runner.user)
    return Location.at(place, runner.target.name, runner.provenance, f"the cause is at {place}")
