"""Calls and models of a realistic size, on which PyTorch's atomics do race. The tests and the benchmark share them."""

import copy
from functools import partial

import torch
from torch.nn import functional as F

DEVICE = "cuda"


def normal(*shape):
    return torch.randn(shape, device=DEVICE)


def indices(size, *shape, skew=1):
    return (torch.rand(shape, device=DEVICE, dtype=torch.float64) ** skew * size).long()


def with_gradient(function, x):
    x = x.detach().requires_grad_()
    grad = normal(*function(x).shape).to(x.dtype)
    return lambda: torch.autograd.grad(function(x), x, grad)[0]


def common_calls(dtype=torch.float32, shrink=1, as_dtype=None):
    """Sixteen calls that training scripts make. Those on images and attention are taken forward and backward."""

    def draw(*shape):
        return normal(*shape).to(dtype).to(as_dtype or dtype)

    torch.manual_seed(0)
    edges, nodes, scalars, batch = 4_000_000 // shrink, 100_000 // shrink, (1 << 26) // shrink, max(16 // shrink, 2)
    rows, node = draw(edges, 64), indices(nodes, edges)
    flat, bin_of = draw(scalars), indices(1000, scalars)
    images, labels = draw(batch, 64, 64, 64), indices(64, batch, 64, 64)
    grid, tokens = draw(batch, 128, 128, 2).tanh(), normal(batch // 2, 12, 2048, 64).bfloat16()
    on_images = {
        "bilinear interpolate, x4": lambda x: F.interpolate(x, scale_factor=4, mode="bilinear"),
        "bicubic interpolate, x2": lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
        "grid_sample": lambda x: F.grid_sample(x, grid, align_corners=False),
        "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, 6),
        "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, 6),
        "max_pool3d": lambda x: F.max_pool3d(x[:, None], 3, 2),
        "avg_pool3d": lambda x: F.avg_pool3d(x[:, None], 3, 2),
        "reflection pad": lambda x: F.pad(x, (8, 8, 8, 8), "reflect"),
    }
    return {
        "index_add, rows": lambda: rows.new_zeros(nodes, 64).index_add_(0, node, rows),
        "scatter_add, rows": lambda: rows.new_zeros(nodes, 64).scatter_add_(0, node[:, None].expand_as(rows), rows),
        "index_put, rows": lambda: rows.new_zeros(nodes, 64).index_put_((node,), rows, accumulate=True),
        "index_add, scalars": lambda: flat.new_zeros(1000).index_add_(0, bin_of, flat),
        "weighted bincount": lambda: torch.bincount(bin_of, flat),
        "cumsum": lambda: flat.cumsum(0),
        **{name: with_gradient(function, images) for name, function in on_images.items()},
        "cross_entropy on images": lambda: F.cross_entropy(images, labels),
        "attention, bfloat16": with_gradient(lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), tokens),
    }


def other_shapes():
    """The calls on images again, forward and backward: at odd sizes, at a small size and at a large one."""
    torch.manual_seed(0)
    calls = {}
    for shape, sampled, pooled in (
        ((8, 48, 75, 101), (90, 70), (7, 9)),
        ((2, 3, 37, 53), (41, 29), (5, 4)),
        ((4, 130, 191, 257), (150, 301), (33, 20)),
    ):
        images, grid = normal(*shape), 0.6 * normal(shape[0], *sampled, 2)  # a fifth of the points lie outside
        on_images = {
            "grid_sample, border": partial(F.grid_sample, grid=grid, padding_mode="border", align_corners=False),
            "bilinear interpolate": partial(F.interpolate, size=sampled, mode="bilinear"),
            "adaptive_avg_pool2d": partial(F.adaptive_avg_pool2d, output_size=pooled),
            "adaptive_max_pool2d": partial(F.adaptive_max_pool2d, output_size=pooled),
        }
        calls |= {f"{name}, {shape}": with_gradient(function, images) for name, function in on_images.items()}
    return calls


def segmentation(batch=8, side=256):
    """torchvision's DeepLabV3 on a ResNet-50, and its loss on random images of 21 classes."""
    from torchvision.models.segmentation import deeplabv3_resnet50

    torch.manual_seed(0)
    images, labels = normal(batch, 3, side, side), indices(21, batch, side, side)
    labels[:, :8] = 255
    model = deeplabv3_resnet50(weights_backbone=None, aux_loss=True).to(DEVICE)
    return model, lambda model: sum(F.cross_entropy(out, labels, ignore_index=255) for out in model(images).values())


def graph_network(nodes=170_000, edges=1_200_000):
    """PyTorch Geometric's GAT of three layers, and its loss on a random graph in which a few nodes have many edges."""
    from torch_geometric.nn.models import GAT

    torch.manual_seed(0)
    features, labels, links = normal(nodes, 128), indices(40, nodes), indices(nodes, 2, edges, skew=2)
    model = GAT(128, 128, 3, 40, heads=4, dropout=0.1).to(DEVICE)
    return model, lambda model: F.cross_entropy(model(features, links), labels)


def training(model, loss_of):
    """A seeded copy of the model, and a function that trains it for one step."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(model.parameters())
    torch.manual_seed(1)

    def step():
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()

    return model, step
