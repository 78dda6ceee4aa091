"""Hands the checkpoint of each epoch, with the optimizer's state, to a pool of one thread."""

import logging
from concurrent.futures import ThreadPoolExecutor

import torch
from accelerate import Accelerator

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
torch.manual_seed(0)
accelerator = Accelerator()
model = torch.nn.Linear(8, 2)
model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 1e-2))


def write(state, epoch):
    torch.save(state, f"epoch{epoch}.pt")
    logging.info("saved epoch %d", epoch)


with ThreadPoolExecutor(1) as pool:
    for epoch in range(2):
        for batch in torch.randn(3, 4, 8):
            accelerator.backward(model(batch).square().mean())
            optimizer.step()
            optimizer.zero_grad()
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        pool.submit(write, state, epoch)
