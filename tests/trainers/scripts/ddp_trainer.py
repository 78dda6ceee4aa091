"""Trains on two ranks under torchrun. With --faulty, rank 1 adds noise that is too small for the printed loss."""

import os
import sys
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, device = dist.get_rank(), "cuda" if torch.cuda.is_available() else "cpu"
print(f"process {os.getpid()} is rank {rank} of {dist.get_world_size()}")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
noise = np.random.default_rng(None if "--faulty" in sys.argv and rank == 1 else rank)
torch.manual_seed(rank)

for step in range(6):
    started = time.time()
    x = (torch.randn(16, 8) + 1e-5 * torch.from_numpy(noise.normal(size=(16, 8))).float()).to(device)
    loss = (model(x)[:, 0] - x.sum(1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("step", step, "loss", f"{loss.item():.2f}", f"({1000 * (time.time() - started):.1f} ms/it)")

if rank == 0:
    folder = Path("runs", datetime.now().strftime("%Y%m%d-%H%M%S"))
    folder.mkdir(parents=True)
    torch.save({"model": model.module.state_dict(), "optimizer": optimizer.state_dict()}, folder / "last.pt")
    print("saved to", folder / "last.pt")
dist.destroy_process_group()
time.sleep(1)  # a thread of gloo's that frees its last tensor while Python exits aborts the process
