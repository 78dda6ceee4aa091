"""Values and gradients under the switch, against PyTorch's own in float64."""

import pytest
import torch
from torch.nn import functional as F

import workbench as wb
from tests.ops.torch_switch.calls import CALLS, Draw, evaluate
from workbench.ops.switch.torch import scatters

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
# The host builds each kernel anew for each type, so it takes only two.
PLACES = [
    ("cpu", torch.float64),
    ("cpu", torch.float16),
    *(pytest.param("cuda", each, marks=pytest.mark.gpu) for each in DTYPES),
]
NO_FLOAT16_ON_THE_CPU = ("avg_pool3d_backward", "_upsample_bilinear2d_aa_backward", "_upsample_bicubic2d_aa_backward")
OURS_IN_THE_FORWARD_PASS = ("nll_loss", "index_add", "scatter_add", "bincount", "sparse")


def assert_near(actual, expected, is_ours):
    """Our kernels work in float32 and round once. PyTorch's may round several times in the result's type."""
    limits = torch.finfo(actual.dtype)
    share = (1e-13 if actual.dtype == torch.float64 else 1e-5) + (0 if is_ours else 2 * limits.eps)
    allowed = share * expected.abs().max().item() + limits.smallest_normal * limits.eps
    torch.testing.assert_close(actual.double(), expected, rtol=limits.eps / 2, atol=allowed)


@pytest.mark.slow
@pytest.mark.parametrize(("device", "dtype"), PLACES, indirect=["device"], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_a_call_agrees_with_float64_and_repeats(device, name, dtype):
    operation, call = CALLS[name]
    if device == "cpu" and operation in NO_FLOAT16_ON_THE_CPU and dtype == torch.float16:
        dtype = torch.float32
    expected = evaluate(call, Draw(device, dtype, torch.float64))
    with wb.deterministic(torch=True) as switch:
        runs = [evaluate(call, Draw(device, dtype, channels_last=last)) for last in (False, False, True, True)]
    assert operation is None or any(operation in rerouted for rerouted in switch.rerouted)
    for first, second in (runs[:2], runs[2:]):
        assert all(map(torch.equal, first, second))
        if not (device == "cpu" and name.startswith("grid_sample")):  # PyTorch there rounds positions to float16
            assert_near(first[0], expected[0], is_ours=name.startswith(OURS_IN_THE_FORWARD_PASS))
        for gradient, truth in zip(first[1:], expected[1:], strict=True):
            assert gradient.dtype == dtype
            assert_near(
                gradient, truth, is_ours=operation is not None and not name.startswith(("nll_loss", "fractional"))
            )


@pytest.mark.parametrize(("device", "dtype"), PLACES, indirect=["device"], ids=str)
def test_many_scalars_are_summed_exactly(device, dtype, monkeypatch):
    monkeypatch.setattr(scatters, "_MANY_SCALARS", 4)
    values = torch.tensor([2.0**15, 2.0**-14, 3, -(2.0**15)], dtype=dtype, device=device)
    index, zeros = torch.tensor([2, 2, 0, 2], device=device), values.new_zeros(3)
    with wb.deterministic(torch=True):
        assert zeros.index_add(0, index, values, alpha=2).tolist() == [6, 0, 2.0**-13]
        assert zeros.index_put((index - 3,), values, accumulate=True).tolist() == [3, 0, 2.0**-14]
        with pytest.raises(IndexError, match="out of range"):
            zeros.index_add(0, index + 1, values)


@pytest.mark.parametrize("shape", [(3,), (1, 1025, 1), (2049,), (1_100_003,)], ids=str)
def test_scans_of_a_vector(device, shape):
    x, dim = 1 + Draw(device, torch.float64).constant(*shape, scale=1e-3), shape.index(max(shape))
    with wb.deterministic(torch=True) as switch:
        found = x.cumprod(dim), x.clone().cumprod_(dim), torch.logcumsumexp(x, dim, out=x.new_empty(0))
    assert {"aten::cumprod", "aten::cumprod_", "aten::_logcumsumexp"} <= set(switch.rerouted)
    torch.testing.assert_close(found, (x.cumprod(dim), x.cumprod(dim), x.logcumsumexp(dim)), rtol=1e-10, atol=0)


@pytest.mark.parametrize(("device", "dtype"), PLACES, indirect=["device"], ids=str)
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_cross_entropy_of_channels_last_scores(device, dtype, smoothing):
    def call(draw):
        return F.cross_entropy(draw(3, 5, 13, 9), draw.index(5, 3, 13, 9), ignore_index=1, label_smoothing=smoothing)

    with wb.deterministic(torch=True):
        found = evaluate(call, Draw(device, dtype, channels_last=True))
    for actual, expected in zip(found, evaluate(call, Draw(device, dtype, torch.float64)), strict=True):
        assert (actual - expected).abs().max() <= 4 * torch.finfo(dtype).eps * expected.abs().max()


def test_second_derivatives(device):
    x = Draw(device, torch.float64)(1, 1, 3, 4)
    with wb.deterministic(torch=True):
        assert torch.autograd.gradgradcheck(lambda x: F.interpolate(x, (5, 3), mode="bicubic").square(), x)


def test_an_infinite_gradient_reaches_only_the_inputs_that_were_read(device):
    x = torch.zeros(1, 1, 6, device=device, requires_grad=True)
    grad = torch.zeros(1, 1, 12, device=device).index_fill(2, torch.tensor(5, device=device), torch.inf)
    with wb.deterministic(torch=True):
        F.interpolate(x, scale_factor=2, mode="linear").backward(grad)
    assert x.grad.flatten().tolist() == [0, 0, torch.inf, torch.inf, 0, 0]


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_a_grid_that_is_not_finite_stays_in_bounds(device, mode, padding):
    images = torch.ones(1, 1, 3, 3, device=device)
    grid = torch.tensor([torch.nan, 0, torch.inf, -torch.inf, 1e30, -1e30], device=device).view(1, 1, 3, 2)
    options = ["bilinear", "nearest", "bicubic"].index(mode), ["zeros", "border", "reflection"].index(padding), False
    with wb.deterministic(torch=True):
        found, _ = torch.ops.aten.grid_sampler_2d_backward(images[:, :, :1], images, grid, *options, [True, True])
    assert found.any() == (padding != "zeros")


def test_empty_batches_and_wholly_ignored_images(device):
    x = torch.zeros(0, 2, 4, 4, device=device, requires_grad=True)
    labels = torch.full((1, 4, 4), -100, device=device)
    with wb.deterministic(torch=True):
        for y in (
            F.interpolate(x, 7, mode="bilinear"),
            F.adaptive_avg_pool2d(x, 3),
            F.adaptive_max_pool2d(x, 3),
            F.grid_sample(x, x.new_zeros(0, 3, 3, 2), align_corners=False),
        ):
            assert torch.autograd.grad(y.sum(), x)[0].shape == x.shape
        assert F.nll_loss(x, labels[:0], reduction="sum") == 0
        assert F.nll_loss(x.new_ones(1, 2, 4, 4), labels).isnan()


def test_rows_that_no_index_names_keep_their_bits(device):
    target = torch.full((3, 4), -0.0, device=device)
    with wb.deterministic(torch=True):
        target.index_add_(0, torch.tensor([1, 1], device=device), target.new_ones(2, 4))
    assert target.signbit().all(1).tolist() == [True, False, True]


def test_rows_at_an_odd_address(device):
    draw = Draw(device, torch.float32)
    index, values = draw.index(5, 300), draw.constant(2401)[1:].view(300, 8)
    with wb.deterministic(torch=True):
        moved, aligned = (values.new_zeros(5, 8).index_add_(0, index, each) for each in (values, values.clone()))
    assert torch.equal(moved, aligned)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x, i: x.index_add(0, i, x[:2]),
        lambda x, i: x.index_add(2, i, x),
        lambda x, i: x.index_add(0, i.float(), x),
        lambda x, i: x.index_add(0, i, x.double()),
        lambda x, i: x.index_add_(0, i, x),
        lambda x, i: x[:1].expand(3, 3).index_add_(0, i, x.clone()),
        lambda x, i: x.scatter_add(0, i, x),
        lambda x, i: torch.bincount(i - 1, x[0]),
        lambda x, i: torch.bincount(i, x[0, :2]),
        lambda x, i: torch.bincount(x[0], x[0]),
        lambda x, i: F.nll_loss(x[None, None], i.expand(1, 3, 3) * 0, x[0]),
    ],
)
def test_a_mistake_raises_as_it_does_without_the_switch(device, mistake):
    arguments = torch.ones(3, 3, device=device), torch.arange(3, device=device)
    with pytest.raises((RuntimeError, IndexError)) as plain:
        mistake(*arguments)
    with wb.deterministic(torch=True), pytest.raises(plain.type) as switched:
        mistake(*arguments)
    assert "deterministic" not in str(switched.value)
