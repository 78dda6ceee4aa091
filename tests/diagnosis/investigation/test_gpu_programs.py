import pytest

import workbench as wb
from tests.diagnosis.investigation.gpu_gallery import GPU_PROGRAMS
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


@pytest.mark.gpu
@pytest.mark.slow
@needs_nvcc
def test_device_memory_that_happens_to_be_zero_is_exposed(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)
    (source := tmp_path / "totals.cu").write_text(UNWRITTEN)
    case = wb.investigate(wb.Command([str(built(source))], cwd=tmp_path), progress=False)
    assert (case.verdict, case.causes) == ("fragile", ["uninitialized-memory"]), case.evidence.rows()
    assert case.runs <= 10
