import shutil
import subprocess

import pytest

from tests.diagnosis.causes.gallery import races
from workbench.core.cuda import ptx
from workbench.core.cuda.cuda_source import CudaSource, compiled
from workbench.core.cuda.instrumented import instruments, is_library

pytestmark = pytest.mark.nvrtc

SOURCE = r"""#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>
__constant__ float table[3][5];
__device__ int calls;
__device__ int* own_address = &calls;
__device__ __noinline__ void put(float* p, float v) { *p = v; if (v < 0) asm volatile("exit;"); }
extern "C" __global__ void __launch_bounds__(128) reduce(const float* __restrict__ x, float* out, __half* h, char c) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  extern __shared__ float4 more[];
  float sum = Reduce(storage).Sum(x[threadIdx.x] * table[c][1]);
  more[threadIdx.x].x = sum + *own_address;
  if (threadIdx.x) return;
  atomicAdd(h, __float2half(sum));
  asm volatile("{ .reg .pred p; setp.gt.f32 p, %1, %1; @p st.global.f32 [%0], %1; } // ret;" ::"l"(out), "f"(sum));
  put(out + 1 + calls, more[c].x), printf("st.global [x]; %d", c);
}
struct Pair { double a; int b; };
extern "C" __global__ void other(Pair pair, double* out) { *out = pair.a; }
"""


def ptx_of(text, arch="90"):
    return compiled(CudaSource(text, options=("-DSYNC=",)), arch).ptx


@pytest.mark.slow
def test_declarations_are_read_with_their_sizes():
    text = ptx_of(SOURCE)
    assert [each.nbytes for each in ptx.parameters(text, "reduce")] == [8, 8, 8, 1]
    assert [each.nbytes for each in ptx.parameters(text, "other")] == [16, 8]
    assert {"reduce", "other"} <= set(ptx.kernels(text))
    found = dict(ptx.variables(text))
    assert (found["table"], found["calls"]) == (60, 4)
    assert "own_address" not in found


def test_an_access_in_a_header_counts_at_the_line_that_calls_it():
    _, accesses = ptx.with_delays(ptx_of(SOURCE), instruments("90"), is_library, {})
    found = {(each.line, each.kind) for each in accesses}
    assert {(6, "write"), (11, "write"), (11, "read"), (12, "write"), (14, "atomic"), (15, "write")} <= found
    assert all(each.file.endswith("source.cu") for each in accesses)


@pytest.mark.parametrize("body", [*races.RACES.values(), *races.LATE_RACES.values()])
def test_the_racing_accesses_are_among_the_sites(body):
    _, accesses = ptx.with_delays(ptx_of(races.source(body)), instruments("90"), is_library, {})
    assert races.racing_lines(body) <= {each.line for each in accesses}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("arch", ["75", "90", "120"])
def test_the_assembler_takes_both_rewritings(arch, tmp_path):
    text, ours = ptx_of(SOURCE, arch), instruments(arch)
    for rewritten in (ptx.with_delays(text, ours, is_library, {"other": 10})[0], ptx.with_block_log(text, ours)):
        (tmp_path / "a.ptx").write_text(rewritten)
        done = subprocess.run(["ptxas", f"-arch=sm_{arch}", "a.ptx"], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
