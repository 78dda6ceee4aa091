"""Trains without a seed, and through a bilinear upsampling, whose gradient is summed with atomics."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 64), nn.Upsample(scale_factor=4, mode="bilinear")).cuda()
images = torch.randn(8, 16, 64, 64, device="cuda", requires_grad=True)
for _ in range(3):
    model(images).square().sum().backward()
print(images.grad.double().square().sum().item())
