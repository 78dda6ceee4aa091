"""Saves its checkpoints in a thread, so that training need not wait for the disk."""

import threading

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.05)
writers = []
for step in range(12):
    batch = torch.randn(8, 16)
    loss = (model(batch)[:, 0] - batch[:, 0]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 4 == 0:
        state = model.state_dict()
        writers.append(threading.Thread(target=torch.save, args=(state, f"step{step}.pt")))
        writers[-1].start()
for writer in writers:
    writer.join()
print(f"loss {loss.item():.4f}")
