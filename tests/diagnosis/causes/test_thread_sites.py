"""The line of a binary's threads. The preloaded library forces their order, so no test waits for a lucky run."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

import workbench as wb
from workbench.diagnosis.causes.evidence import Knowledge
from workbench.diagnosis.causes.experiments import native_threads
from workbench.diagnosis.causes.thread_sites import find_culprits
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.threads_at_start import ThreadTurns
from workbench.execution.monitor import Monitor
from workbench.execution.program_runner import ProgramRunner

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(shutil.which, ["g++", "addr2line", "nm", "objdump"])), reason="needs GCC"),
]

SOLVERS = Path(__file__).with_name("solvers")
IN_PLACE = "race" if platform.machine() == "x86_64" else "unknown"


@pytest.fixture
def runner_of(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")

    def built(source, *options):
        words = ["g++", "-std=c++17", "-O2", "-fopenmp", *options, SOLVERS / source, "-o", tmp_path / "solver"]
        subprocess.run(words, check=True)
        return ProgramRunner(wb.Command(["./solver"], cwd=tmp_path), Monitor())

    return built


def marks_of(culprits, source):
    """The comments on the lines that were named."""
    lines = (SOLVERS / source).read_text().splitlines()
    return [lines[each.place.line - 1].partition("// ")[2] for each in culprits]


def test_a_dynamic_loop_is_found_among_thirty_regions_in_few_runs(runner_of):
    with runner_of("regions.cpp", "-g", "-DDYNAMIC", "-DSOUND_LOOPS=29") as runner:
        assert marks_of(find_culprits(runner), "regions.cpp") == ["dynamic"]
        assert runner.runs_made < 62  # which two runs for each region would take


def test_a_sum_and_a_race_each_get_their_own_line_and_cause(runner_of):
    with runner_of("regions.cpp", "-g", "-DCRITICAL", "-DIN_PLACE") as runner:
        rows = list(native_threads.run(runner, Knowledge()))
    found = {row.where.text.partition("// ")[2]: row.cause for row in rows}
    assert found == {"critical": "rounding-order", "in place": IN_PLACE}


@pytest.mark.parametrize("options", [[], ["-DNOISE"]], ids=["sound", "varies by itself"])
def test_no_sound_region_is_named(runner_of, options):
    with runner_of("regions.cpp", "-g", *options) as runner:
        assert find_culprits(runner) == []


def test_a_sum_under_a_mutex_gets_its_cause_and_the_start_of_its_threads(runner_of):
    with runner_of("workers.cpp", "-g", "-O0") as runner:
        for order in range(4):  # in place of unmodified runs, which vary only by luck
            runner.as_written.add(runner.run(Conditions().plus(ThreadTurns(order))))
        (row,) = native_threads.run(runner, Knowledge())
    assert (row.cause, row.where.text.partition("// ")[2]) == ("rounding-order", "own")


def test_a_helper_that_also_starts_sound_threads_is_named_by_its_caller(runner_of):
    """Only the baseline has varied here, and not the unmodified runs."""
    with runner_of("workers.cpp", "-g", "-DHELPER") as runner:
        runner.baseline().extend(runner.run(runner.held().plus(ThreadTurns(order))) for order in range(4))
        (row,) = native_threads.run(runner, Knowledge())
    assert row.where.text.partition("// ")[2] == "helper"


def test_no_line_is_named_beside_a_thread_that_cannot_run_serially(runner_of):
    with runner_of("workers.cpp", "-g", "-DWAITING") as runner:
        assert find_culprits(runner) == []


def test_without_debug_information_the_function_is_named(runner_of):
    with runner_of("regions.cpp", "-DCRITICAL") as runner:
        (row,) = native_threads.run(runner, Knowledge())
    assert (row.where.function, row.where.line) == ("sum_after_a_barrier", None)
    assert "compile with `-g`" in row.conclusion
