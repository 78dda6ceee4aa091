"""A weighted histogram with float atomics, beside a count with integer ones, which is sound."""

import numpy as np
from numba import cuda


@cuda.jit
def weigh(x, bins):
    cuda.atomic.add(bins, cuda.grid(1) % 8, x[cuda.grid(1)])


@cuda.jit
def count(x, bins):
    cuda.atomic.add(bins, int(x[cuda.grid(1)] * 8), 1)


x = cuda.to_device(np.random.default_rng(0).random(1 << 20, np.float32))
weights, counts = cuda.to_device(np.zeros(8, np.float32)), cuda.to_device(np.zeros(8, np.int32))
count[4096, 256](x, counts)
weigh[4096, 256](x, weights)
print(weights.copy_to_host().tolist(), counts.copy_to_host().tolist())
