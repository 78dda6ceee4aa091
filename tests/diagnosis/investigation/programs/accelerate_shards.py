"""Trains with accelerate on the shards in a folder."""

from glob import glob
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

set_seed(1)
accelerator = Accelerator(gradient_accumulation_steps=2)
shards = glob("data/shard*")
levels = torch.tensor([float(Path(shard).read_text()) for shard in shards])
inputs = levels.repeat_interleave(8)[:, None] + torch.randn(8 * len(shards), 4)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, inputs.sum(1)), batch_size=5, shuffle=True)
model = torch.nn.Linear(4, 1)
model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 1e-3), loader)

for batch, targets in loader:
    with accelerator.accumulate(model):
        loss = (model(batch)[:, 0] - targets).square().mean()
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
accelerator.print(f"final loss {loss.item():.3f}")
accelerator.save_state("checkpoint")
