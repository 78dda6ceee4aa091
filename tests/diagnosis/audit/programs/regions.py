"""torchvision's RoIAlign, an operation outside ATen. Overlapping boxes add to one gradient."""

import torch
from torchvision.ops import RoIAlign

torch.manual_seed(0)
features = torch.randn(1, 32, 50, 50, device="cuda", requires_grad=True)
corners = 20 * torch.rand(400, 2, device="cuda")
pooled = RoIAlign(7, 1.0, 2)(features, [torch.cat([corners, corners + 25], 1)])
pooled.tanh().sum().backward()
print(features.grad[0, 0, 20].tolist())
