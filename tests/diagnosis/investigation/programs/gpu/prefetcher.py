"""Trains on batches that a side stream uploads and normalizes one step ahead."""

import torch


def prefetched(batches):
    side = torch.cuda.Stream()
    for batch in batches:
        with torch.cuda.stream(side):
            ready = (batch.cuda(non_blocking=True).float() - 128) / 64
        ready.record_stream(torch.cuda.current_stream())
        yield ready


torch.manual_seed(0)
batches = torch.randint(256, (8, 64, 256), dtype=torch.uint8).pin_memory()
model = torch.nn.Linear(256, 256).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for images in prefetched(batches):
    loss = (model(images) - images).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss {loss.item():.5f}")
