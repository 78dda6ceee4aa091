"""Spreads irregular samples onto a grid with a kernel of its own in CuPy."""

import cupy
import numpy as np

SOURCE = """
extern "C" __global__ void spread(const float* places, const float* weights, float* grid) {
  int sample = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(grid + int(places[sample] * 511), weights[sample]);
}
"""

places, weights = cupy.asarray(np.random.default_rng(0).random((2, 1 << 18), np.float32))
grid = cupy.zeros(512, cupy.float32)
cupy.RawKernel(SOURCE, "spread")((1 << 10,), (256,), (places, weights, grid))
np.save("grid.npy", grid.get())
