"""CUB's scan looks back over as many tiles as happen to be ready."""

import cupy

x = cupy.sin(cupy.arange(1 << 22, dtype="float32"))
sums = cupy.cumsum(x)
print(sums[:: 1 << 14].tolist(), float(cupy.sort(x).sum()))
