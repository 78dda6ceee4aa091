"""Trains a scale whose gradient comes from a Triton kernel, to which each row adds its part."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale_gradient(inputs, upstream, gradient, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    places = tl.program_id(0) * WIDTH + columns
    tl.atomic_add(gradient + columns, tl.load(inputs + places) * tl.load(upstream + places))


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, inputs, weight):
        context.save_for_backward(inputs)
        return inputs * weight

    @staticmethod
    def backward(context, upstream):
        (inputs,), gradient = context.saved_tensors, upstream.new_zeros(64)
        scale_gradient[(len(inputs),)](inputs, upstream.contiguous(), gradient, 64)
        return None, gradient


torch.manual_seed(0)
inputs, targets = torch.randn(2, 4096, 64).cuda()
weight = torch.ones(64, device="cuda", requires_grad=True)
optimizer = torch.optim.SGD([weight], 10.0)
for step in range(2):
    loss = (Scale.apply(inputs, weight) - targets).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
torch.save(weight, "weight.pt")
