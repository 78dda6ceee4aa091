"""Trains a few-shot encoder on two ranks, on episodes that each draws from the species of a taxonomy."""

import logging
import os
import random
import time

import torch
import torch.distributed as dist


class Taxon:
    def __init__(self, name, centre, depth):
        self.name, self.centre = name, centre
        self.children = [Taxon(f"{name}.{n}", centre + torch.randn(32), depth - 1) for n in range(7 if depth else 0)]

    def species(self):
        return {leaf for child in self.children for leaf in child.species()} if self.children else {self}


logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
dist.init_process_group("gloo")
rank, device = dist.get_rank(), torch.device("cuda:0")
torch.manual_seed(0)
classes = list(Taxon("life", torch.zeros(32), 4).species())
encoder = torch.nn.Sequential(torch.nn.Linear(32, 128), torch.nn.GELU(), torch.nn.Linear(128, 16)).to(device)
model = torch.nn.parallel.DistributedDataParallel(encoder)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
random.seed(100 + rank)
torch.manual_seed(100 + rank)
logging.info("rank %d has %d classes", rank, len(classes))

started = time.perf_counter()
for episode in range(1, 41):
    centres = torch.stack([taxon.centre for taxon in random.sample(classes, 20)])
    support, query = model((centres + torch.randn(2, 20, 32)).to(device))
    loss = torch.nn.functional.cross_entropy(query @ support.T, torch.arange(20, device=device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0 and episode % 10 == 0:
        print(f"episode {episode} loss {loss.item():.3f}")
logging.info("rank %d took %.1f s", rank, time.perf_counter() - started)
if rank == 0:
    os.makedirs("out", exist_ok=True)
    torch.save(encoder.state_dict(), "out/encoder.pt")
dist.destroy_process_group()
time.sleep(1)  # a thread of gloo's that frees its last tensor while Python exits aborts the process
