"""Decodes with a cache of fixed length, whose unused places get a weight of zero."""

import torch

torch.manual_seed(0)
project = torch.nn.Linear(32, 32).cuda()
cache = torch.empty(16, 32, device="cuda")
state = torch.randn(32).cuda()
with torch.no_grad():
    for position in range(8):
        cache[position] = project(state).tanh()
        weights = (torch.arange(16, device="cuda") <= position) / (position + 1)
        state = weights @ cache
        print(f"position {position} norm {state.norm().item():.6f}")
