"""torchvision's LR-ASPP. The gradient of its bilinear upsampling is summed with atomics."""

import torch
import torchvision

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=4).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(2):
    images, wanted = torch.randn(8, 3, 128, 128, device="cuda"), torch.randn(8, 4, 128, 128, device="cuda")
    optimizer.zero_grad()
    (model(images)["out"] - wanted).square().mean().backward()
    optimizer.step()
print(sum(each.double().sum().item() for each in model.parameters()))
