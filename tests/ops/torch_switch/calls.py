"""Calls that reach each of our kernels, with odd sizes and every option. Each draws its inputs from a `Draw`."""

from functools import partial
from itertools import product

import torch
from torch.nn import functional as F


class Draw:
    """Seeded inputs that `dtype` holds exactly. They are given as `as_dtype`, and kept for their gradients."""

    def __init__(self, device, dtype, as_dtype=None, channels_last=False):
        self.device, self.dtype, self.as_dtype, self.channels_last = device, dtype, as_dtype or dtype, channels_last
        self.generator, self.inputs = torch.Generator().manual_seed(0), []

    def constant(self, *shape, scale=1.0):
        values = (scale * torch.randn(shape, generator=self.generator)).to(self.dtype).to(self.device, self.as_dtype)
        return values.movedim(1, -1).contiguous().movedim(-1, 1) if self.channels_last and len(shape) > 3 else values

    def __call__(self, *shape, scale=1.0):
        self.inputs.append(self.constant(*shape, scale=scale).requires_grad_())
        return self.inputs[-1]

    def index(self, size, *shape, skew=1):
        """With a high `skew`, most name the first few."""
        return (torch.rand(shape, generator=self.generator) ** skew * size).long().to(self.device)


def evaluate(call, draw):
    """The call's value, and its gradients for a random gradient of that value."""
    value = call(draw)
    gradients = torch.autograd.grad(value, draw.inputs, draw.constant(*value.shape)) if draw.inputs else ()
    return value.detach(), *gradients


SHAPES = {1: (2, 3, 37), 2: (2, 3, 13, 9), 3: (2, 3, 5, 7, 6)}
CALLS = {}
"""By name: the operation that must be rerouted, and the call."""


def add(operation, function, shape, *args, **options):
    name = " ".join(
        [function.__name__, "x".join(map(str, shape)), *map(str, args), *map("{0[0]}={0[1]}".format, options.items())]
    )
    CALLS[name] = operation, lambda draw: function(draw(*shape), *args, **options)


def case(operation, **choices):
    def register(call):
        for values in product(*choices.values()):
            CALLS[" ".join([call.__name__, *map(str, values)])] = (
                operation,
                partial(call, **dict(zip(choices, values, strict=True))),
            )

    return register


for (mode, axes), align in product([("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)], [False, True]):
    sizes = [{"scale_factor": factor} for factor in (4, 1.7, 0.4)] + [
        {"size": size[:axes]} for size in ((29, 4, 7), (1, 9, 1))
    ]
    for size in sizes:
        add(f"upsample_{mode}{axes}d_backward", F.interpolate, SHAPES[axes], mode=mode, align_corners=align, **size)
    add(
        f"upsample_{mode}{axes}d_backward",
        F.interpolate,
        (2, 3, 1, 2, 1)[: 2 + axes],
        6,
        mode=mode,
        align_corners=align,
    )
for mode, align, size in product(["bilinear", "bicubic"], [False, True], [(5, 4), (20, 3)]):
    add(
        f"_upsample_{mode}2d_aa_backward",
        F.interpolate,
        SHAPES[2],
        size,
        mode=mode,
        align_corners=align,
        antialias=True,
    )

for axes, size in [(2, 6), (2, (20, 2)), (3, (2, 3, 4)), (3, (7, 1, 6))]:
    for shape in (SHAPES[axes], SHAPES[axes][1:]):
        add(f"_adaptive_avg_pool{axes}d_backward", getattr(F, f"adaptive_avg_pool{axes}d"), shape, size)
        add(f"adaptive_max_pool{axes}d_backward", getattr(F, f"adaptive_max_pool{axes}d"), shape, size)
add("_adaptive_avg_pool2d_backward", F.adaptive_avg_pool1d, SHAPES[1], 5)
add("adaptive_max_pool2d_backward", F.adaptive_max_pool1d, SHAPES[1], 5)

for window, ceil_mode in product([(3, 2), (2,), ((3, 2, 4), (1, 3, 2), (1, 0, 2))], [False, True]):
    add("max_pool3d_with_indices_backward", F.max_pool3d, SHAPES[3], *window, ceil_mode=ceil_mode)
    for options in ({}, {"count_include_pad": False}, {"divisor_override": 5}):
        add("avg_pool3d_backward", F.avg_pool3d, SHAPES[3], *window, ceil_mode=ceil_mode, **options)
add("max_pool3d_with_indices_backward", F.max_pool3d, SHAPES[3], 2, 1, 1, (2, 3, 1))
add("avg_pool3d_backward", F.avg_pool3d, SHAPES[3][1:], 3, 1, 1)

for axes, padding in [(1, (36, 5)), (1, (-2, 7)), (2, (3, 8, 0, 12)), (3, (2, 5, -1, 3, 4, 4))]:
    for shape in (SHAPES[axes], SHAPES[axes][1:]):
        add(f"replication_pad{axes}d_backward", F.pad, shape, padding, "replicate")
        add(f"reflection_pad{axes}d_backward", F.pad, shape, padding, "reflect")
for shape, padding in [((2, 3, 3, 3), (1, 1, 1, 1)), (SHAPES[2], (1, 1, 6, 6)), (SHAPES[2], (-2, 1, 3, -1))]:
    add("reflection_pad2d_backward", F.pad, shape, padding, "reflect")
add(None, F.pad, SHAPES[2], (3, 4, 6, 5), "reflect")  # the widest that is left to PyTorch

PADDINGS, BOTH = ["zeros", "border", "reflection"], [False, True]


@case("max_pool3d_with_indices_backward")
def max_pool3d_without_a_batch(draw):
    return F.max_pool3d(draw(3, 5, 7, 6).contiguous(), 3, 2)


@case("grid_sampler", mode=["bilinear", "nearest", "bicubic"], padding=PADDINGS, align=BOTH)
def grid_sample(draw, mode, padding, align):
    return F.grid_sample(draw(2, 4, 13, 9), draw(2, 11, 17, 2, scale=1.2), mode, padding, align)


@case("grid_sampler_3d_backward", mode=["bilinear", "nearest"], padding=PADDINGS, align=BOTH)
def grid_sample_3d(draw, mode, padding, align):
    return F.grid_sample(draw(*SHAPES[3]), draw(2, 4, 3, 9, 3), mode, padding, align)


@case("grid_sampler_2d_backward", padding=PADDINGS)
def grid_sample_of_one_row_from_afar(draw, padding):
    return F.grid_sample(draw(2, 4, 1, 3), draw.constant(2, 31, 33, 2, scale=4), "bilinear", padding, False)


@case("nll_loss2d_forward", reduction=["mean", "sum"], weighted=BOTH, ignored=[-100, 2, 255])
def nll_loss(draw, reduction, weighted, ignored):
    labels = draw.index(5, 3, 13, 9)
    labels[:, 3:6] = ignored
    weights = draw.constant(5).abs() if weighted else None
    return F.nll_loss(draw(3, 5, 13, 9).contiguous(), labels, weights, ignore_index=ignored, reduction=reduction)


@case("nll_loss2d_forward")
def nll_loss_of_more_pixels_than_float16_counts(draw):
    return F.nll_loss(draw(2, 2, 190, 191).contiguous(), draw.index(2, 2, 190, 191)) * 1024


@case("index_add", row=[(), (8,), (3, 5)], skew=[1, 12], alpha=[1, -0.5])
def index_add(draw, row, skew, alpha):
    return draw(37, *row).index_add(0, draw.index(37, 1501, skew=skew), draw(1501, *row), alpha=alpha)


@case("index_add_", dim=[1, -1])
def index_add_in_place(draw, dim):
    values = draw(*((3, 701, 9) if dim == 1 else (3, 9, 701)))
    return draw(3, 9, 9).clone().index_add_(dim, draw.index(9, 701, skew=3).int(), values)


@case("scatter_add", row=[(), (8,), (3, 5)], skew=[1, 12])
def scatter_add(draw, row, skew):
    index = draw.index(37, 1501, *[1] * len(row), skew=skew).expand(1501, *row)
    return draw(37, *row).scatter_add(0, index, draw(1501, *row))


@case("scatter_add_")
def scatter_add_in_place(draw):
    return draw(4, 37).clone().scatter_add_(-1, draw.index(37, 1, 1501).expand(4, -1), draw(4, 1501))


@case("_index_put_impl_", skew=[1, 12])
def indexing(draw, skew):
    return draw(37, 8)[draw.index(74, 30, 51, skew=skew) - 37]


@case("index_add_")
def index_select(draw):
    return draw(37, 8).index_select(0, draw.index(37, 1501, skew=12))


@case("bincount", minlength=[0, 50])
def bincount(draw, minlength):
    return torch.bincount(draw.index(37, 1501, skew=4), draw.constant(1501), minlength)


@case("fractional_max_pool2d_backward")
def fractional_max_pool2d(draw):
    return F.fractional_max_pool2d(draw(*SHAPES[2]), 3, (6, 5), _random_samples=draw.constant(2, 3, 2) * 0 + 0.25)


@case("fractional_max_pool3d_backward")
def fractional_max_pool3d(draw):
    return F.fractional_max_pool3d(draw(*SHAPES[3]), 2, 3, _random_samples=draw.constant(2, 3, 3) * 0 + 0.25)


def sparse_matrix(draw, layout):
    """Most entries lie in the first rows, and as COO some lie on each other."""
    places, values = torch.stack([draw.index(37, 3001, skew=6), draw.index(501, 3001)]), draw.constant(3001)
    if layout == "coo":
        return torch.sparse_coo_tensor(places, values, (37, 501), check_invariants=True)
    dense = draw.constant(37, 501) * (draw.index(37, 37, 501) >= torch.arange(37, device=draw.device)[:, None])
    return dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"))


LAYOUTS = ["coo", "csr", "csc"]


@case("addm", layout=LAYOUTS, columns=[(), (8,), (5,)])
def sparse_times_dense(draw, layout, columns):
    return sparse_matrix(draw, layout) @ draw(501, *columns)


@case("addmm", layout=LAYOUTS)
def sparse_on_the_right(draw, layout):
    return draw(6, 37) @ sparse_matrix(draw, layout)


@case("addmm", layout=LAYOUTS)
def sparse_addmm(draw, layout):
    return torch.addmm(draw.constant(8), sparse_matrix(draw, layout), draw.constant(501, 8), beta=0.5, alpha=-2)
