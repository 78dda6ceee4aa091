"""Five steps of a 12-layer transformer. The gradient of attention is summed with atomics."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
model = nn.Sequential(nn.Embedding(8000, 768), nn.TransformerEncoder(layer, 12), nn.Linear(768, 8000)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.randint(8000, (8, 1025), device="cuda")
for _ in range(5):
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
print(sum(each.double().sum().item() for each in model.parameters()))
