"""`torch.compile` makes a Triton kernel with atomics of the embedding's gradient."""

import torch

torch.manual_seed(0)
table = torch.nn.Embedding(50, 64).cuda()
tokens, weights = torch.randint(50, (1 << 16,), device="cuda"), torch.randn(1 << 16, 64, device="cuda")
loss_of = torch.compile(lambda tokens: (table(tokens).sin() * weights).sum())
for _ in range(3):
    loss_of(tokens).backward()
print(table.weight.grad[0].tolist())
