"""Sound: torchvision's ResNet-18, with cuDNN's deterministic algorithms."""

import torch
import torchvision

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
model = torchvision.models.resnet18(num_classes=10).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
for _ in range(3):
    images, labels = torch.randn(16, 3, 96, 96, device="cuda"), torch.randint(10, (16,), device="cuda")
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
