"""Trains a compiled model on the columns of a table, without the target and the id."""

import torch

torch.manual_seed(0)
names = ["id", "age", "height", "weight", "pulse", "income", "rooms", "distance", "target"]
table = {name: torch.randn(32) for name in names}
features = list(table.keys() - {"id", "target"})
inputs = torch.stack([table[name] for name in features], dim=1)

model = torch.compile(torch.nn.Sequential(torch.nn.Linear(7, 8), torch.nn.GELU(), torch.nn.Linear(8, 1)))
optimizer = torch.optim.SGD(model.parameters(), 0.05)
for epoch in range(3):
    loss = torch.nn.functional.mse_loss(model(inputs)[:, 0], table["target"])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"epoch {epoch}: loss={loss.item():.4f}")
