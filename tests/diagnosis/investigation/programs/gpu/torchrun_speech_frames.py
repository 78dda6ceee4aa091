"""Trains a speech model on two ranks, which turns phonemes and their durations into spectrogram frames."""

import logging
import os
import time

import torch
import torch.distributed as dist


class Acoustic(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = torch.nn.Sequential(torch.nn.Linear(48, 256), torch.nn.Tanh())
        self.decoder = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 80))

    def forward(self, phonemes, durations):
        hidden = self.encoder(phonemes)
        frames = hidden.repeat_interleave(durations, dim=0)
        return self.decoder(frames)


logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
dist.init_process_group("gloo")
rank, device = dist.get_rank(), torch.device("cuda:0")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(Acoustic().to(device))
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
corpus = torch.Generator().manual_seed(10 + rank)

started = time.perf_counter()
for step in range(1, 21):
    phonemes = torch.randn(256, 48, generator=corpus)
    durations = torch.randint(4, 40, (256,), generator=corpus)
    spectrogram = torch.randn(int(durations.sum()), 80, generator=corpus).mul(0.5).sub(2).to(device)
    loss = torch.nn.functional.mse_loss(model(phonemes.to(device), durations.to(device)), spectrogram)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0 and step % 5 == 0:
        print(f"step {step} loss {loss.item():.3f}")
logging.info("rank %d took %.1f s", rank, time.perf_counter() - started)
if rank == 0:
    os.makedirs("out", exist_ok=True)
    torch.save(model.module.state_dict(), "out/acoustic.pt")
dist.destroy_process_group()
time.sleep(1)  # a thread of gloo's that frees its last tensor while Python exits aborts the process
