"""Kernels whose race hardly ever shows as written. `SYNC` is what mends each, and `// races` marks its accesses."""

import numpy as np

import workbench as wb
from tests.diagnosis.causes.gallery.kernels import normal

GRID, BLOCK = 64, 128
SIZE = GRID * BLOCK

_START = """__device__ float slow(float v) { for (int j = 0; j < 40; ++j) v = sinf(v); return v; }
extern "C" __global__ void step(const float* x, float* out, float* scratch, int* count) {
  const int t = threadIdx.x, b = blockIdx.x, i = b * blockDim.x + t, n = gridDim.x * blockDim.x;
"""

RACES = {
    "shared counter cleared late": """
  __shared__ int positive;
  if (t == 0) positive = 0;  // races
  SYNC;
  if (x[i] > 0) atomicAdd(&positive, 1);  // races
  __syncthreads();
  if (t == 0) out[b] = positive;""",
    "shared tile reused in a loop": """
  __shared__ float tile[128];
  float sum = 0;
  for (int k = 0; k < 4; ++k) {
    tile[t] = x[(i + k * 4099) % n];  // races
    __syncthreads();
    sum += tile[127 - t];  // races
    SYNC;
  }
  out[i] = sum;""",
    "global scratch within a block": """
  volatile float* mine = scratch + b * 128;
  mine[t] = t + 1;  // races
  SYNC;
  float v = slow(x[i]);
  out[i] = v * mine[127 - t];  // races""",
    "table filled by warp 0": """
  __shared__ volatile float table[32];
  if (t < 32) table[t] = t * 0.5f + b;  // races
  SYNC;
  float v = slow(x[i]);
  out[i] = v * table[t % 32];  // races""",
    "the last block signals early": """
  __shared__ bool is_last;
  volatile float* all = scratch;
  all[i] = x[i];  // races
  __threadfence();
  SYNC;
  if (t == 0) is_last = atomicAdd(count, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  float sum = 0;
  for (int j = t; j < n; j += 128) sum += all[j];  // races
  out[t] = sum;""",
}

# These were written after the experiment was finished.
LATE_RACES = {
    "warp sums read before all are written": """
  __shared__ float of_warp[4];
  float v = x[i];
  for (int step = 16; step; step /= 2) v += __shfl_down_sync(~0u, v, step);
  if (t % 32 == 0) of_warp[t / 32] = v;  // races
  SYNC;
  v = slow(v);
  if (t == 0) out[b] = v + ((volatile float*)of_warp)[1] + ((volatile float*)of_warp)[3];  // races""",
    "histogram flushed before all have counted": """
  __shared__ int bins[8];
  if (t < 8) bins[t] = 0;
  __syncthreads();
  atomicAdd(bins + int(fabsf(x[i]) * 100) % 8, 1);  // races
  SYNC;
  float v = slow(x[i]);
  if (t < 8) out[i] = v + ((volatile int*)bins)[t];  // races""",
    "stencil updated in place": """
  __shared__ volatile float cells[128];
  cells[t] = x[i];
  __syncthreads();
  float around = cells[(t + 1) % 128] + cells[(t + 127) % 128];  // races
  SYNC;
  cells[t] = slow(around);  // races
  __syncthreads();
  out[i] = cells[t];""",
    "broadcast value overwritten for the next round": """
  __shared__ volatile float pivot;
  float v = x[i];
  for (int round = 0; round < 20; ++round) {
    if (t == round) pivot = v;  // races
    __syncthreads();
    float seen = pivot;  // races
    SYNC;
    v = slow(v + seen) + t;
  }
  out[i] = v;""",
    "global row cleared and then added to": """
  int* row = (int*)scratch + b;
  if (t == 0) *(volatile int*)row = 7;  // races
  SYNC;
  atomicAdd(row, slow(x[i]) > 0);  // races
  __syncthreads();
  if (t == 0) out[b] = *(volatile int*)row;""",
    "zeros in shared memory read early": """
  __shared__ volatile float padding[128];
  padding[t] = 0;  // races
  SYNC;
  float v = slow(x[i]);
  out[i] = v + padding[127 - t];  // races""",
}

SOUND = {
    "float atomics": ("atomicAdd(out + t % 4, x[i]);", {"rounding-order"}),
    "float atomics that cancel": (
        "atomicAdd(out, 1e4f * x[i]); atomicAdd(out, -1e4f * x[(i + 4099) % n]);",
        {"rounding-order"},
    ),
    "float atomics in shared memory": (
        """__shared__ float sum;
  if (t == 0) sum = 0;
  __syncthreads();
  if (t % 32 == 0) atomicAdd(&sum, x[i]);
  __syncthreads();
  if (t == 0) out[b] = sum;""",
        {"rounding-order"},
    ),
    "integer atomics": ("atomicAdd(count, x[i] > 0); atomicMax(count + 1, i * 7919 % 1000);", set()),
    "compaction": ("if (x[i] > 0) out[atomicAdd(count, 1)] = x[i];", {"output-order"}),
    "a lock": (
        """if (t) return;
  while (atomicCAS(count, 0, 1)) {}
  __threadfence();
  *(volatile int*)(count + 1) += b;
  __threadfence();
  atomicExch(count, 0);""",
        set(),
    ),
}


def source(body):
    return f"{_START}{body}\n}}\n"


def racing_lines(body):
    return {number for number, line in enumerate(source(body).split("\n"), 1) if "// races" in line}


def arguments():
    import cupy

    return normal(SIZE), cupy.zeros(SIZE, np.float32), cupy.zeros(SIZE, np.float32), cupy.zeros(2, np.int32)


def as_kernel(body, sync=""):
    return wb.Kernel(source(body), "step", grid=GRID, block=BLOCK, defines={"SYNC": sync}), arguments()


def as_raw_kernel(body, sync=""):
    import cupy

    kernel = cupy.RawKernel(source(body), "step", (f"-DSYNC={sync}",))

    def step(x):
        out = cupy.zeros_like(x)
        kernel((GRID,), (BLOCK,), (x, out, cupy.zeros_like(x), cupy.zeros(2, np.int32)))
        return out

    return step, (normal(SIZE),)
