"""Trains a graph network that sums its messages into the receiving nodes."""

import torch

torch.manual_seed(0)
nodes = torch.randn(256, 16).cuda()
edges = torch.randn(50_000, 16).cuda()
receivers = torch.randint(256, (50_000,)).cuda()
layer = torch.nn.Linear(16, 16).cuda()
optimizer = torch.optim.Adam(layer.parameters(), 1e-2)
for step in range(4):
    messages = layer(edges).tanh()
    gathered = torch.zeros_like(nodes).index_add_(0, receivers, messages)
    loss = (gathered / 200 - nodes).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
torch.save(layer.state_dict(), "layer.pt")
