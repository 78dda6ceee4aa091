"""A job for torchrun or for one process, with loader workers. Its options plant faults."""

import argparse
import os
import sys
import time

import numpy as np
import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--parallel", choices=["ddp", "fsdp", "fsdp1"])
parser.add_argument("--workers", choices=["fork", "spawn"])
parser.add_argument("--fault", choices=["batch", "replica", "augmentation"])
parser.add_argument("--device", default="cpu")
parser.add_argument("--exit", type=int, default=0)
options = parser.parse_args()
rank = int(os.environ.get("RANK", 0))


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        is_faulty = options.fault == "augmentation" and index == 13
        noise = np.random.default_rng(None if is_faulty else [rank, index]).normal(size=8)
        return torch.from_numpy(noise).float() + index / 24


def main():
    if options.parallel:
        dist.init_process_group("nccl" if options.device == "cuda" and options.parallel != "ddp" else "gloo")
    torch.manual_seed(0)
    layers = torch.nn.Linear(8, 16), torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 4)
    model = torch.nn.Sequential(*layers).to(options.device)
    if options.parallel == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model)
    elif options.parallel == "fsdp":
        from torch.distributed.fsdp import fully_shard

        mesh = dist.device_mesh.init_device_mesh(options.device, (dist.get_world_size(),))
        for part in (layers[0], layers[2], model):
            fully_shard(part, mesh=mesh)
    elif options.parallel == "fsdp1":
        from torch.distributed.fsdp import FullyShardedDataParallel

        model = FullyShardedDataParallel(model, device_id=torch.device(options.device, 0), use_orig_params=True)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    workers = {"num_workers": 2, "multiprocessing_context": options.workers} if options.workers else {}
    is_last = rank == int(os.environ.get("WORLD_SIZE", 1)) - 1
    for step, x in enumerate(torch.utils.data.DataLoader(Noisy(), 4, **workers)):
        if options.fault == "batch" and is_last and step == 3:
            x = x.flip(0)
        loss = (model(x.to(options.device)) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        if options.fault == "replica" and is_last and step == 4:
            layers[2].bias.grad.clamp_(-0.01, 0.01)
        optimizer.step()
    print("done", file=sys.stderr)
    print(f"loss {loss.item()!r}")
    if options.parallel:
        dist.destroy_process_group()
        time.sleep(1)  # a thread of gloo's that frees its last tensor while Python exits aborts the process
    sys.exit(options.exit)


if __name__ == "__main__":
    main()
