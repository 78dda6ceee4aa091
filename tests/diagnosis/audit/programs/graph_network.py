"""A graph network from PyTorch Geometric. Messages, and their gradients, are summed with atomics."""

import torch
from torch_geometric.nn import GCN

torch.manual_seed(0)
nodes, edges = torch.randn(2000, 32, device="cuda"), torch.randint(2000, (2, 100_000), device="cuda")
model = GCN(32, 64, num_layers=2, out_channels=8).cuda()
model(nodes, edges).square().mean().backward()
print([each.grad.double().sum().item() for each in model.parameters()])
