"""The kernels of bench_atomics in a binary, and a solver of many short launches, with and without exact atomics.

python -m tests.bench.bench_binary_atomics
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.bench.bench_atomics import ROWS, SIZE, SOURCE
from tests.bench.timing import gpu_or_exit, wall_ms
from tests.execution.exact_binaries.building import built, run

LIMIT = 3
STEPS = 3000
MAIN = r"""
#include <algorithm>
#include <set>
#undef EACH
#include "common.cuh"

template <class Kernel> void measure(Kernel kernel, int targets, const float* x) {
  std::vector<int> indices(SIZE);
  for (int& index : indices) index = generator() % targets;
  int* k = on_gpu(indices);
  float* out = on_gpu(std::vector<float>(targets));
  std::vector<float> times(33);
  std::set<unsigned long long> results;
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  for (size_t repeat = 0; repeat < times.size(); ++repeat) {
    cudaEventRecord(start);
    cudaMemsetAsync(out, 0, targets * sizeof(float));
    kernel<<<1056, 256>>>(out, x, k, SIZE);
    cudaEventRecord(end);
    CHECK(cudaEventSynchronize(end));
    cudaEventElapsedTime(&times[repeat], start, end);
    if (repeat >= times.size() - 8) results.insert(digest(on_host(out, targets)));
  }
  std::sort(times.begin() + 3, times.end());
  printf("%f %zu\n", times[18], results.size());
  cudaFree(k), cudaFree(out);
}

// The MiB that a launch takes, which adds to a thousand places in 1 GiB.
void measure_memory(const float* x) {
  std::vector<int> indices(1000);
  for (int& index : indices) index = generator() % (1 << 28);
  int* k = on_gpu(indices);
  float* out;
  size_t before, after, total;
  CHECK(cudaMalloc(&out, 1 << 30));
  cudaMemGetInfo(&before, &total);
  SCATTER<<<4, 256>>>(out, x, k, indices.size());
  CHECK(cudaDeviceSynchronize());
  cudaMemGetInfo(&after, &total);
  printf("%zu 0\n", (before - after) >> 20);
  cudaFree(k), cudaFree(out);
}

int main() {
  std::vector<float> values(SIZE);
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(generator);
  const float* x = on_gpu(values);
  measure_memory(x);
  CALLS
}
"""


def measured(program, *, exact):
    """For each row, milliseconds and the distinct results of eight launches."""
    done = run(program, exact=exact)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return [(float(ms), int(distinct)) for ms, distinct in map(str.split, done.stdout.splitlines())]


def kernels():
    calls = "".join(f"measure({name}, {targets}, x);" for name, targets, _ in ROWS)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernels.cu")
        main = MAIN.replace("CALLS", calls).replace("SCATTER", ROWS[1][0]).replace("SIZE", str(SIZE))
        source.write_text(SOURCE + main)
        program = built(source)
    (_, *plain_rows), ((mib, _), *exact_rows) = measured(program, exact=False), measured(program, exact=True)
    print(f"1,000 addends, far apart in 1 GiB, take {mib:.0f} MiB")
    print(f"{'kernel':12} {'targets':>10} {'plain ms':>9} {'distinct':>8} {'exact ms':>9} {'distinct':>8} ratio limit")
    rows = zip(ROWS, plain_rows, exact_rows, strict=True)
    for (name, targets, _), (plain, varied), (exact, distinct) in rows:
        print(
            f"{name:12} {targets:10,} {plain:9.3f} {varied:8} {exact:9.3f} {distinct:8} {exact / plain:5.2f} {LIMIT:5}"
        )


def step_microseconds(*, exact):
    """The least of three runs, without their start."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            run(built("particle_in_cell.cu"), STEPS, folder, exact=exact).check_returncode()
            times.append(np.fromfile(Path(folder, "seconds"))[0])
    return 1e6 * min(times) / (STEPS - 1)


def solver():
    plain, exact = step_microseconds(exact=False), step_microseconds(exact=True)
    print(f"A step of particle_in_cell: {plain:.1f} us, exact {exact:.1f} us, {exact / plain:.2f} times")
    words = [str(built("particle_in_cell.cu")), str(STEPS)]
    fixed = [sys.executable, "-m", "workbench", "fix", "--with", "exact-atomics", "--", *words]
    plain = wall_ms(lambda: run(*words, exact=False).check_returncode())
    print(f"{2 * STEPS:,} launches of particle_in_cell, the whole run: {plain:.0f} ms")
    exact = wall_ms(lambda: run(*words).check_returncode())
    print(f"  with exact atomics: {exact:.0f} ms, {exact / plain:.2f} times; the limit is {LIMIT}")
    whole = wall_ms(lambda: subprocess.run(fixed, check=True, capture_output=True))
    print(f"  and the start of `workbench fix --with`: {whole:.0f} ms, {whole / plain:.2f} times")


def main():
    gpu_or_exit("bench_binary_atomics")
    if not shutil.which("nvcc"):
        print("bench_binary_atomics: not run, because it needs nvcc")
        return
    kernels()
    solver()


if __name__ == "__main__":
    main()
