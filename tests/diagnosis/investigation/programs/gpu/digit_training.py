"""Trains a small convolutional classifier, with cuDNN's benchmark mode on for speed."""

import torch
from torch import nn

torch.backends.cudnn.benchmark = True
torch.manual_seed(0)
widths = [3, 24, 48, 48, 96, 96, 160]
layers = [nn.Conv2d(widths[depth], widths[depth + 1], 3, padding=1) for depth in range(6)]
model = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU()))).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(12):
    size = 12 + 4 * (step % 4)
    images, labels = torch.randn(8, 3, size, size).cuda(), torch.randint(10, (8,)).cuda()
    loss = nn.functional.cross_entropy(model(images).mean((2, 3)), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
torch.save(model.state_dict(), "model.pt")
