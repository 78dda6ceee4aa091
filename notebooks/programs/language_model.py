"""Trains a small language model for 12 steps, and saves a checkpoint after the sixth."""

import sys

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.norm2, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.activation, self.dropout = nn.GELU(), nn.Dropout(0.1)

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).chunk(3, dim=-1)
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        x = x + (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -torch.inf).softmax(-1) @ v
        return x + self.dropout(self.down(self.activation(self.up(self.norm2(x)))))


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(100, 32), Block(32), Block(32), Block(32), nn.Linear(32, 100))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12)
parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
text, first_step = torch.randint(100, (12, 8, 17)), 0

if "--resume" in sys.argv:
    checkpoint, first_step = torch.load("checkpoint.pt"), 6
    for name, part in parts.items():
        part.load_state_dict(checkpoint[name])

for step in range(first_step, 12):
    loss = functional.cross_entropy(model(text[step, :, :-1]).mT, text[step, :, 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scheduler.step()
    print(f"step {step} loss {loss.item():.4f}")
    if step == 5:
        checkpoint = {name: part.state_dict() for name, part in parts.items()}
        torch.save(checkpoint, "checkpoint.pt")
