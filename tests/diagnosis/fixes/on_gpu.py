"""Functions that vary on a GPU. Each of these makes one, with its arguments."""

import numpy as np

_KERNELS = """
extern "C" __global__ void add_all(const float* x, float* total) {
  atomicAdd(total, x[blockIdx.x * blockDim.x + threadIdx.x]);
}
"""


def cupy_scatter():
    import cupy

    def deposit(values, cells):
        totals = cupy.zeros(1000, cupy.float32)
        cupy.add.at(totals, cells, values)
        return totals, cupy.cumsum(values)

    rng = np.random.default_rng(0)
    values, cells = rng.standard_normal(1 << 22, np.float32), rng.integers(0, 1000, 1 << 22)
    return deposit, (cupy.asarray(values), cupy.asarray(cells))


def cupy_unseeded_scan():
    import cupy

    def walk():
        return cupy.cumsum(cupy.random.standard_normal(1 << 22, dtype=cupy.float32))

    return walk, ()


def cupy_unwritten():
    import cupy

    def smooth(x):
        out = cupy.empty_like(x)  # the pool hands back the last call's block
        out[1:] = x[1:] + x[:-1]
        out += 1
        return out.sum()

    return smooth, (cupy.arange(1000, dtype=cupy.float32),)


def own_atomics():
    import cupy

    kernel = cupy.RawKernel(_KERNELS, "add_all")

    def total(x):
        kernel((x.size // 256,), (256,), (x, out := cupy.zeros(1, cupy.float32)))
        return out

    return total, (cupy.asarray(np.random.default_rng(0).standard_normal(1 << 20, np.float32)),)


def torch_training_step():
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.Upsample(scale_factor=4, mode="bilinear")).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step(images):
        optimizer.zero_grad()
        model(images).square().mean().backward()
        optimizer.step()
        return [each.grad for each in model.parameters()]

    return step, (torch.randn(8, 3, 128, 128, device="cuda"),)


def torch_attention():
    import torch

    def gradients(q, k, v):
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v)
        return torch.autograd.grad(out.square().sum(), (q, k, v))

    torch.manual_seed(0)
    options = {"device": "cuda", "dtype": torch.bfloat16, "requires_grad": True}
    return gradients, tuple(torch.randn(4, 8, 2048, 64, **options) for _ in range(3))


def jax_segments():
    import jax

    def totals(values):
        return jax.ops.segment_sum(values, jax.numpy.arange(values.size) % 64, 64)

    return totals, (np.random.default_rng(0).standard_normal(1 << 16, np.float32),)
