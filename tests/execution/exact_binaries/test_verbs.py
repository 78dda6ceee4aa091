"""`investigate` and `fix` find, verify and price exact atomics for a binary."""

import subprocess

import pytest

import workbench as wb
from tests.execution.exact_binaries.building import built, needs_nvcc, run

pytestmark = [pytest.mark.gpu, pytest.mark.slow, needs_nvcc]


def test_investigate_gives_a_command_that_runs_the_binary_exactly():
    program = built("particle_in_cell.cu")
    case = wb.investigate(wb.Command([program]), progress=False)
    assert case.causes == ["rounding-order"]
    fix = case.findings[0].fix
    assert (fix.name, fix.slowdown > 0, "fix --with exact-atomics --" in fix.code) == ("exact-atomics", True, True)
    done = subprocess.run(fix.code, shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, run(program).stdout, "")


def test_a_kernel_that_is_refused_is_named_in_the_result():
    case = wb.investigate(wb.Command([built("launches.cu", "-lineinfo"), "last_block"]), progress=False)
    assert (case.verdict, [finding.fix for finding in case.findings]) == ("varies", [None])
    (note,) = (note for note in case.notes if "runs without exact atomics" in note)
    assert note.startswith("`last_block(float*, float const*, float*)`")
    assert "launches.cu:" in note
