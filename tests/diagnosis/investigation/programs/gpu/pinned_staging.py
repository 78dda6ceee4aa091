"""Trains on batches that go to the GPU through one pinned buffer."""

import torch

torch.manual_seed(0)
samples = torch.randn(12, 64, 256)
staging = torch.zeros(64, 256).pin_memory()
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 256)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for sample in samples:
    staging.copy_(sample)
    batch = staging.to("cuda", non_blocking=True)
    loss = (model(batch) - batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"final loss {loss.item():.6f}")
torch.save(model.state_dict(), "model.pt")
