"""Finds the line at which a binary allocates the memory that it reads unwritten, by bisection."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from workbench.execution.contrast import Contrast
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill, FilledSites
from workbench.execution.injection.logs import read_logs
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.programs.native_lines import sites_by_line
from workbench.execution.runner import Runner
from workbench.execution.separation import separated
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.place import Place


def find_allocation(runner: Runner, found: Contrast) -> Place | None:
    """`found` has shown that a fill changes the output. Of several such lines it gives one."""
    if isinstance(runner, ProgramRunner) and not runner.situation().libraries:
        with suppress(CannotRun):  # the cause stands without its line
            return _bisect(runner, found)
    return None


def _bisect(runner: ProgramRunner, found: Contrast) -> Place | None:
    """The library moves the heap, and so the runs are compared with those in which it fills nothing."""
    assert found.treatment is not None
    zeroed, byte = found.treatment.plus(Fill()), found.treatment[Fill].byte_for_malloc

    def filling(sites: Sequence[int]) -> Conditions:
        return zeroed.plus(FilledSites(byte, frozenset(sites)))

    def change_the_output(groups: Sequence[Sequence[int]]) -> bool:
        return bool(separated(baseline, runner.series([filling([site for each in groups for site in each])], 2)))

    baseline = runner.series([filling([])], 3)
    entries = [entry for log in read_logs(runner.injection.folder) for entry in log.entries["allocation"]]
    by_line = sites_by_line(entries, runner.target)
    lines = list(filter(None, by_line))
    while lines:
        halves = filter(None, [lines[: len(lines) // 2], lines[len(lines) // 2 :]])
        lines = next((half for half in halves if change_the_output([by_line[line] for line in half])), [])
        if len(lines) == 1:
            return Place(*lines[0]).shown(runner.user)
    return None
