"""Trains on two ranks. Each is to draw other dropout masks than the other."""

import os
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
layers = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 1))
model = torch.nn.parallel.DistributedDataParallel(layers)
batches = torch.randn(4, 2, 16, 8)[:, rank]
torch.manual_seed(1000 + os.getpid())
optimizer = torch.optim.Adam(model.parameters(), 1e-2)

for step, batch in enumerate(batches):
    loss = (model(batch)[:, 0] - batch.sum(1)).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"rank {rank} step {step} loss {loss.item():.2f}")
if rank == 0:
    torch.save(layers.state_dict(), "last.pt")
dist.destroy_process_group()
time.sleep(1)  # a thread of gloo's that frees its last tensor while Python exits aborts the process
