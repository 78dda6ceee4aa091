import numpy as np
import pytest

import workbench as wb
from tests.diagnosis.causes.gallery import races
from tests.diagnosis.causes.gallery.kernels import normal
from workbench.diagnosis.causes.evidence import Knowledge
from workbench.diagnosis.causes.experiments import delays
from workbench.execution.controls import delays as control
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import Monitor
from workbench.execution.observation import RunLimits
from workbench.execution.targets.function import as_target

pytestmark = pytest.mark.gpu

ALL = races.RACES | races.LATE_RACES


def diagnosed(fn, args):
    found = wb.diagnose(fn, args, budget=200, progress=False)
    print(*found.evidence.rows(), sep="\n")
    return found


def race_of(found):
    (finding,) = (each for each in found.findings if each.cause == "race")
    return finding


def delayed(fn, args):
    """The experiment alone, and in this process: none of these kernels can crash it."""
    control._raw_kernels.cache_clear()
    with FunctionRunner(as_target(fn, args, None), Monitor(budget=200), announce=id) as runner:
        runner.observe(RunLimits(3, 20, 1))
        runner.allot(100)
        return list(delays.run(runner, Knowledge()))


@pytest.mark.parametrize("name", ALL)
def test_a_race_is_provoked_and_its_line_is_named(name):
    kernel, args = races.as_kernel(ALL[name])
    (row,) = delayed(kernel, args)
    assert (row.cause, row.where.kernel, row.where.file) == ("race", "step", "<source of step>")
    assert row.where.line in races.racing_lines(ALL[name])
    assert "// races" in row.where.text
    assert not any(each.any() for each in args[1:])


@pytest.mark.parametrize("name", ALL)
def test_its_mended_twin_raises_no_alarm(name):
    (row,) = delayed(*races.as_raw_kernel(ALL[name], "__syncthreads()"))
    assert (row.cause, row.status) == (None, "ran")
    assert "at each alone" in row.conclusion


@pytest.mark.parametrize("name", races.SOUND)
def test_sound_atomics_are_no_race(name):
    body, causes = races.SOUND[name]
    rows = delayed(*races.as_kernel(body))
    assert {row.cause for row in rows} <= {None, *causes}
    assert {row.status for row in rows} == {"ran"}


def test_a_diagnosis_of_a_mended_kernel_is_reproducible():
    found = diagnosed(*races.as_kernel(races.RACES["the last block signals early"], "__syncthreads()"))
    assert found.verdict == "reproducible"
    assert found.evidence.filter(experiment="delay warps")["status"].to_list() == ["ran"]


def test_a_raw_kernel_is_reached():
    body = races.RACES["global scratch within a block"]
    assert race_of(diagnosed(*races.as_raw_kernel(body))).where.line in races.racing_lines(body)


def test_a_template_of_a_raw_module_is_reached_with_its_constants_and_dynamic_shared_memory():
    import cupy

    source = """#include <cub/warp/warp_reduce.cuh>
__constant__ float scale;
template <int N> __global__ void mirror(const float* x, float* out, volatile float* scratch) {
  extern __shared__ float far[];
  int t = threadIdx.x, start = blockIdx.x * N;
  far[20000 + t] = x[start + t];
  scratch[start + t] = scale * t;
  float v = far[20000 + t];
  for (int j = 0; j < 200; ++j) v = sinf(v);
  out[start + t] = v * scratch[start + N - 1 - t];
}"""

    def mirror(x):
        module = cupy.RawModule(code=source, name_expressions=["mirror<128>"])
        cupy.ndarray(1, np.float32, module.get_global("scale")).fill(3)
        kernel, out = module.get_function("mirror<128>"), cupy.zeros_like(x)
        kernel.max_dynamic_shared_size_bytes = 100_000
        kernel((8,), (128,), (x, out, cupy.zeros_like(x)), shared_mem=100_000)
        return out

    where = race_of(diagnosed(mirror, (normal(1024),))).where
    assert where.line == 7
    assert where.kernel.startswith("void mirror<128>")
