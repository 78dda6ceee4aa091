"""Scores a data set with accelerate, and hands each batch's scores to NumPy."""

import accelerate
import numpy as np
import torch

accelerate.utils.set_seed(0)
accelerator = accelerate.Accelerator()
model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 1))
model, loader = accelerator.prepare(model, torch.utils.data.DataLoader(torch.randn(256, 512), 64))
scores = []
with torch.no_grad():
    for batch in loader:
        on_host = model(batch).to("cpu", non_blocking=True)
        scores.extend(on_host.numpy().ravel().tolist())
np.save("scores.npy", scores)
