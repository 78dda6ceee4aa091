"""Pools a sequence by attention, with a layer that initializes only one of its two parameters."""

import torch
from torch import nn


class Pooling(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.projection = nn.Parameter(torch.empty(width, width))
        self.query = nn.Parameter(torch.Tensor(width))
        nn.init.xavier_uniform_(self.projection)

    def forward(self, sequence):
        weights = torch.softmax(torch.tanh(sequence @ self.projection) @ self.query, dim=1)
        return (weights[..., None] * sequence).sum(1)


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 16), Pooling(16), nn.Linear(16, 1))
optimizer = torch.optim.RMSprop(model.parameters(), 1e-3)
for step in range(4):
    batch = torch.randn(8, 5, 4)
    loss = (model(batch) - batch[:, 0, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print({"step": step, "loss": round(loss.item(), 4)})
