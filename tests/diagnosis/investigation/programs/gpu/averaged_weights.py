"""Trains a model, and keeps a moving average of its weights up to date on a side stream."""

import torch

torch.manual_seed(0)
model = torch.nn.Linear(512, 512, bias=False).cuda()
average, side = model.weight.detach().clone(), torch.cuda.Stream()
optimizer = torch.optim.SGD(model.parameters(), 1.0)
for batch in torch.randn(6, 256, 512).cuda():
    loss = (model(batch) - batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.cuda.stream(side):
        average.lerp_(model.weight.detach(), 0.1)
    torch.cuda.current_stream().wait_stream(side)
torch.save(average, "average.pt")
