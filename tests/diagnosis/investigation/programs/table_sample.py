"""Trains on a pandas table, which it shuffles first."""

import pandas as pd
import torch

torch.manual_seed(0)
table = pd.DataFrame({"x": [n / 40 for n in range(40)], "y": [(n % 7) / 7 for n in range(40)]})
table = table.sample(frac=1).reset_index(drop=True)
rows = torch.tensor(table.to_numpy(), dtype=torch.float32)
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
history = []
for batch in rows.split(10):
    loss = (model(batch[:, :1]) - batch[:, 1:]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history.append(loss.item())
pd.DataFrame({"loss": history}).to_csv("history.csv", index_label="step")
