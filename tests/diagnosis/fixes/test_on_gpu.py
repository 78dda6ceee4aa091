import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.diagnosis.audit.gallery import command
from tests.diagnosis.fixes import on_gpu
from tests.diagnosis.fixes.pasting import outputs_of
from workbench.cases import native

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("make", "library", "working"),
    [
        (on_gpu.cupy_scatter, "cupy", "wb-deterministic"),
        (on_gpu.cupy_unseeded_scan, "cupy", "seeds + wb-deterministic"),
        (on_gpu.torch_training_step, "torch", "restore-state + torch-deterministic"),
        (on_gpu.torch_attention, "torch", "math-attention"),
        (on_gpu.jax_segments, "jax", "xla-deterministic"),
    ],
)
def test_a_librarys_kernels_are_fixed(make, library, working):
    pytest.importorskip(library)
    found = wb.try_fixes(*make(), progress=False)
    assert found.verdict == "fixed", found.table
    assert working in found.table.filter("reproducible")["fix"]


def test_the_pasted_switch_works():
    deposit, args = on_gpu.cupy_scatter()
    exec(wb.try_fixes(deposit, args, progress=False).best.code, variables := {"deposit": deposit})
    assert wb.repeat(variables["deposit"], args, runs=30).reproducible
    assert not wb.repeat(deposit, args, runs=30).reproducible


def test_a_fault_in_the_users_own_code_gets_no_fix():
    found = wb.try_fixes(*on_gpu.cupy_unwritten(), progress=False)
    assert (found.verdict, found.best) == ("hidden", None)


@pytest.mark.skipif(not native.has_nvcc(), reason="needs nvcc")
def test_nothing_fixes_a_binarys_atomics():
    found = wb.try_fixes(command("solver.cu"), progress=False)
    assert (found.verdict, found.best) == ("unfixed", None)


def test_an_unchanged_pytorch_script_gets_a_command_line():
    pytest.importorskip("torch")
    found = wb.try_fixes(wb.Command([sys.executable, Path(__file__).with_name("upsampling_script.py")]), progress=False)
    assert found.best.name.startswith("seeds + ")
    assert len(outputs_of(found.best.code)) == 1
