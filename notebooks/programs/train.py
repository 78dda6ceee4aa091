"""Trains a small U-Net to find the bright blobs in noisy images. Everything is seeded."""

import torch
from torch import nn
from torch.nn import functional as F


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine, self.coarse, self.merge = block(1, 16), block(16, 32), block(48, 16)
        self.up = nn.Upsample(scale_factor=4, mode="bilinear")
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, images):
        fine = self.fine(images)
        coarse = self.coarse(F.max_pool2d(fine, 4))
        enlarged = self.up(coarse)
        return self.head(self.merge(torch.cat([fine, enlarged], 1)))


torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
model = UNet().cuda()
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for step in range(100):
    blobs = F.avg_pool2d(torch.randn(32, 1, 80, 80, device="cuda"), 17, 1) > 0
    images = blobs + torch.randn(blobs.shape, device="cuda")
    loss = F.cross_entropy(model(images), blobs[:, 0].long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.9g}")
