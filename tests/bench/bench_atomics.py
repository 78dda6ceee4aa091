"""Kernels with exact atomics, beside the same kernels unmodified.

python -m tests.bench.bench_atomics
"""

import numpy as np

from tests.bench.timing import gpu_ms, gpu_or_exit
from tests.core.exact_atomics.loading import unmodified_and_exact
from workbench.core.cuda.exact_atomics.shadow import shadow_of

SIZE = 1 << 26
NEIGHBOURS = 64
SOURCE = r"""
#define KERNEL(name) extern "C" __global__ void name(float* out, const float* x, const int* k, int n)
#define EACH(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

__device__ float over_warp(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
  return value;
}

KERNEL(warp_sums) {
  float sum = 0;
  EACH(i) sum += x[i];
  sum = over_warp(sum);
  if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}

KERNEL(bins) { EACH(i) atomicAdd(out + k[i], x[i]); }

KERNEL(pair_forces) {
  EACH(pair) {
    const int particle = pair / NEIGHBOURS, partner = (particle + k[pair] % 300) % (n / NEIGHBOURS);
    const float distance = x[partner] - x[particle], inverse = rsqrtf(1 + distance * distance);
    const float force = distance * inverse * inverse * inverse, on_particle = over_warp(force);
    atomicAdd(out + partner, -force);
    if (threadIdx.x % 32 == 0) atomicAdd(out + particle, on_particle);
  }
}
""".replace("NEIGHBOURS", str(NEIGHBOURS))
# The kernel, its number of targets, and the most that exact atomics may cost.
ROWS = (
    ("warp_sums", 1, 2),
    ("bins", 1000, 1),
    ("bins", 1 << 20, 2),
    ("bins", 1 << 24, 2),
    ("pair_forces", SIZE // NEIGHBOURS, 2),
)


def measured(kernel, out, x, k):
    """Milliseconds, and the distinct results of eight launches."""

    def launch():
        out.fill(0)
        kernel((1056,), (256,), (out, x, k, np.int32(SIZE)))
        return out

    return gpu_ms(launch), len({launch().get().tobytes() for _ in range(8)})


def main():
    cupy = gpu_or_exit("bench_atomics")
    random = cupy.random.default_rng(0)
    x = random.standard_normal(SIZE, dtype=np.float32)
    print(f"{'kernel':12} {'targets':>10} {'plain ms':>9} {'distinct':>8} {'exact ms':>9} {'distinct':>8} ratio limit")
    for name, targets, limit in ROWS:
        shadow_of.cache_clear()  # or a row would find the room that an earlier one has made
        out, k = cupy.zeros(targets, np.float32), random.integers(0, targets, SIZE).astype(np.int32)
        (plain, varied), (exact, distinct) = (measured(each, out, x, k) for each in unmodified_and_exact(SOURCE, name))
        print(
            f"{name:12} {targets:10,} {plain:9.3f} {varied:8} {exact:9.3f} {distinct:8} {exact / plain:5.2f} {limit:5}"
        )


if __name__ == "__main__":
    main()
