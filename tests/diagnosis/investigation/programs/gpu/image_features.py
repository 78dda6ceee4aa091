"""Extracts features from images of many sizes, with cuDNN's benchmark mode on for speed."""

import torch

torch.backends.cudnn.benchmark = True
torch.manual_seed(0)
widths = [3, 24, 48, 96, 160]
layers = [torch.nn.Conv2d(widths[depth], widths[depth + 1], 3, padding=1) for depth in range(4)]
model = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.ReLU()))).cuda().eval()
with torch.no_grad():
    features = [model(torch.randn(2, 3, size, size).cuda()).mean((2, 3)) for size in range(8, 40, 4)]
torch.save(torch.cat(features).cpu(), "features.pt")
