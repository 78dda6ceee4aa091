"""Trains a graph network whose messages are gathered by an accumulating indexed write."""

import torch

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
nodes = torch.randn(64, 8).to(device)
senders, receivers = torch.randint(64, (2, 200_000)).to(device)
layer = torch.nn.Linear(8, 8).to(device)
optimizer = torch.optim.Adam(layer.parameters(), 1e-2)
for step in range(4):
    messages = layer(nodes.index_select(0, senders))
    gathered = torch.zeros_like(nodes).index_put_((receivers,), messages, accumulate=True)
    loss = (gathered / 3000 - nodes).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.3f}")
torch.save(layer.state_dict(), "layer.pt")
