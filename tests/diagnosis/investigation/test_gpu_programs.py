import math

import pytest

import workbench as wb
from tests.diagnosis.investigation.gpu_gallery import EITHER, GPU_PROGRAMS
from tests.execution.exact_binaries.building import built, needs_nvcc
from workbench.diagnosis.recorded import runs


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("is_mended", [False, True], ids=["faulty", "mended"])
@pytest.mark.parametrize(
    "known", [each for each in GPU_PROGRAMS if not each.needs_idle_cores], ids=lambda each: each.script
)
def test_a_fault_gets_its_cause_line_and_fix_and_its_mending_no_alarm(known, is_mended, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)
    if not known.can_run:
        pytest.skip(f"needs {', '.join(known.libraries) or 'nvcc'}")
    case = wb.investigate(known.written(tmp_path, is_mended=is_mended), progress=False)
    assert known.errors_in(case, tmp_path, is_mended=is_mended) == [], case.evidence.rows()


UNWRITTEN = """#include <cstdio>
__global__ void accumulate(float* totals) { totals[threadIdx.x] += threadIdx.x; }
int main() {
  float *totals, last;
  cudaMalloc(&totals, 1024);
  accumulate<<<1, 256>>>(totals);
  cudaMemcpy(&last, totals + 255, 4, cudaMemcpyDeviceToHost);
  printf("total %f\\n", last);
}
"""


SMOOTHING = """#include <cstdio>
__global__ void smooth(float* out, const float* in, int n) {
  __shared__ float tile[256];
  const int i = threadIdx.x;
  tile[i] = in[i];
  __syncthreads();
  out[i] = tile[255 - i] + NEIGHBOUR;
}
int main() {
  float *in, *out, values[256], total = 0;
  cudaMalloc(&out, sizeof values), cudaMalloc(&in, sizeof values);
  for (int i = 0; i < 256; ++i) values[i] = i;
  cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice), cudaMemset(out, 0, sizeof values);
  smooth<<<1, 256>>>(out, in, 256);
  cudaMemcpy(values, out, sizeof values, cudaMemcpyDeviceToHost);
  for (float value : values) total += value;
  printf("total %f\\n", total);
}
"""
UNWRITTEN_TILE = SMOOTHING.replace("NEIGHBOUR", "out[i]").replace("cudaMemset(out, 0, sizeof values)", "0")
TREE_SUM = """#include <cstdio>
__global__ void partial_sums(float* sums) {
  __shared__ float tile[1024];
  tile[threadIdx.x] = 1.0f / (1 + blockIdx.x + threadIdx.x);
  __syncthreads();
  for (int half = 512; half; half /= 2) {
    if (threadIdx.x < half) tile[threadIdx.x] += tile[threadIdx.x + half];
    __syncthreads();
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = tile[0];
}
int main() {
  float *sums, total = 0;
  cudaMallocHost(&sums, 64 * sizeof(float));
  partial_sums<<<64, 1024>>>(sums), cudaDeviceSynchronize();
  for (int i = 0; i < 64; ++i) total += sums[i];
  printf("total %f\\n", total);
}
"""
IS_SORTED = """#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <vector>
__global__ void rest() {}
int main() {
  std::vector<std::filesystem::path> shards;
  for (auto& entry : std::filesystem::directory_iterator("shards")) shards.push_back(entry);
  rest<<<1, 1>>>(), cudaDeviceSynchronize();
  printf("score %d\\n", std::is_sorted(shards.begin(), shards.end()));
}
"""


@pytest.fixture
def investigated(tmp_path, monkeypatch):
    """Takes the source of a binary, which stands for a slow one."""
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)

    def investigate(text):
        (source := tmp_path / "solver.cu").write_text(text)
        return wb.investigate(wb.Command([str(built(source))], cwd=tmp_path), progress=False)

    return investigate


@pytest.mark.gpu
@pytest.mark.slow
@needs_nvcc
class TestBinaries:
    @pytest.mark.parametrize("source", [UNWRITTEN, UNWRITTEN_TILE], ids=["plain", "beside shared memory"])
    def test_device_memory_that_happens_to_be_zero_is_exposed(self, investigated, source):
        case = investigated(source)
        assert (case.verdict, case.causes) == ("fragile", ["uninitialized-memory"]), case.evidence.rows()
        assert (case.findings[0].where.line, case.runs <= 10) == (2, True), case.evidence.rows()

    def test_unwritten_memory_gets_its_kernel_after_the_wider_search_too(self, investigated, monkeypatch):
        monkeypatch.setattr(runs, "SLOW_SECONDS", math.inf)
        writing_first = "cudaMalloc(&totals, 1024);\n  clear<<<1, 128>>>(totals);"
        source = UNWRITTEN.replace("cudaMalloc(&totals, 1024);", writing_first)
        case = investigated(source.replace("\n", "\n__global__ void clear(float* x) { x[threadIdx.x] = 0; }\n", 1))
        assert (case.causes, case.diagnosis is not None) == (["uninitialized-memory"], True), case.notes
        assert (case.findings[0].where.line, case.findings[0].where.kernel) == (3, "accumulate")

    @pytest.mark.parametrize(
        ("neighbour", "allocation"),
        [
            ("in[i + 1]", "cudaMalloc(&in, sizeof values)"),
            ("(i ? 0 : in[i - 1] * 0)", "cudaMalloc(&in, sizeof values)"),
            ("in[i + 1]", "cudaMallocAsync(&in, sizeof values, 0)"),
            ("in[i + 1]", "cudaMallocPitch(&in, new size_t, sizeof values, 1)"),
        ],
    )
    def test_a_read_beyond_either_end_is_exposed_beside_shared_memory(self, investigated, neighbour, allocation):
        source = SMOOTHING.replace("NEIGHBOUR", neighbour).replace("cudaMalloc(&in, sizeof values)", allocation)
        case = investigated(source)
        assert (case.verdict, case.causes) == ("fragile", ["out-of-bounds"]), case.evidence.rows()
        assert (case.findings[0].where.line, case.runs <= 10) == (2, True)

    @pytest.mark.parametrize(
        "source", [SMOOTHING.replace("NEIGHBOUR", "in[n - 1]"), TREE_SUM], ids=["a tile", "a tree"]
    )
    def test_five_runs_clear_a_kernel_with_shared_memory(self, investigated, source):
        case = investigated(source)
        assert (case.verdict, case.runs) == ("reproducible", 5), case.evidence.rows()
        assert "compute-sanitizer racecheck" in case.evidence["experiment"]

    @pytest.mark.parametrize("source", [SMOOTHING.replace("NEIGHBOUR", "0"), TREE_SUM], ids=["a tile", "a tree"])
    def test_a_missing_barrier_is_found(self, investigated, source):
        case = investigated("".join(source.rsplit("__syncthreads();", 1)))
        assert (case.causes, case.findings[0].where.line, case.runs <= 10) == (["race"], 2, True), case.evidence.rows()

    @pytest.mark.parametrize("size", [256, 257], ids=["it faults", "it does not"])
    def test_a_read_beyond_shared_memory_is_not_cleared(self, investigated, size):
        case = investigated(SMOOTHING.replace("NEIGHBOUR", "tile[i + n / 128]").replace("tile[256]", f"tile[{size}]"))
        assert (case.verdict in EITHER, case.findings[0].where.line) == (True, 2), case.evidence.rows()

    def test_the_run_that_replays_also_sorts_listings(self, investigated, tmp_path):
        for number in (5, 2, 9, 0, 7, 3, 8, 1, 6, 4):
            (tmp_path / "shards" / str(number)).mkdir(parents=True)
        case = investigated(IS_SORTED)
        assert (case.verdict, case.causes) == ("fragile", ["file-order"]), case.evidence.rows()
