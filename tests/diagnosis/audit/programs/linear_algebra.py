"""Sound: sorts, cuBLAS, cuDNN, cuFFT and cuSOLVER, on expandable segments, with a loader that pins its batches."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
import torch

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
net = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.Dropout()).cuda()
for batch in torch.utils.data.DataLoader(torch.randn(128, 3, 32, 32), 16, num_workers=1, pin_memory=True):
    net(batch.cuda(non_blocking=True)).square().sum().backward()
x = torch.randn(512, 512, device="cuda")
results = [x @ x, x.flatten().sort().indices, torch.fft.fft2(x).abs(), torch.linalg.inv(x), x[x > 1], x.unique()]
print([each.double().sum().item() for each in [*results, net[0].weight.grad, net[1].running_var]])
