"""The hook behind `kernels=True`, on the real RawKernel but with nothing to launch."""

import sys

import pytest

import workbench as wb
from workbench.core.cuda.cuda_source import CudaSource, compiled
from workbench.ops.switch import kernels
from workbench.ops.switch.context import SwitchOptions
from workbench.ops.switch.kernels import raw, triton

pytestmark = pytest.mark.nvrtc


def test_a_raw_kernel_launches_what_it_is_given_within_the_block_only(cupy):
    usual, launches = cupy.RawKernel.kernel, []
    with raw._giving_functions(cupy.RawKernel, lambda kernel, load: lambda *args, **kwargs: launches.append(kwargs)):
        cupy.RawKernel("", "k")((1,), (1,), (), shared_mem=8)
    assert launches == [{"shared_mem": 8, "enable_cooperative_groups": False}]
    assert cupy.RawKernel.kernel is usual


def test_a_block_leaves_no_hook_and_imports_no_triton(cupy):
    before = cupy.RawKernel.kernel, list(sys.meta_path), "triton" in sys.modules
    with kernels.patched(print) as broken:
        assert (broken, cupy.RawKernel.kernel is before[0]) == ({}, False)
    assert (cupy.RawKernel.kernel, sys.meta_path, "triton" in sys.modules) == before


def test_a_raw_kernels_ptx_has_the_header_that_cupy_would_take(tmp_path, monkeypatch):
    for folder, value in ((tmp_path, 1111), (tmp_path / "include", 2222)):
        folder.mkdir(exist_ok=True)
        (folder / "value.h").write_text(f"#define VALUE {value}")
    monkeypatch.chdir(tmp_path)
    source = CudaSource.of_cupy('#include "value.h"\n__global__ void k(int* p) { *p = VALUE; }', ("-Iinclude",), None)
    assert ", 2222;" in compiled(source, "90").ptx


def test_tritons_constants_are_not_passed_and_its_tuples_are_spread():
    types, values = ("*fp32", ("i32", "constexpr", ("fp32",)), "constexpr"), ("x", (5, 1, (0.5,)), (32, 32))
    assert list(triton._passed(types, values)) == [("*fp32", "x"), ("i32", 5), ("fp32", 0.5)]


def test_the_option_is_checked_and_holds_in_an_inner_block():
    with pytest.raises(wb.WorkbenchError, match="kernels='all' must be True or False"):
        wb.deterministic(kernels="all")
    assert SwitchOptions(kernels=True).joined(SwitchOptions()).kernels
