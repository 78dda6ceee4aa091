"""What only a GPU shows: repeatability at full size, streams, graphs and whole models."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import workbench as wb
from tests.ops.torch_switch import workloads
from tests.ops.torch_switch.workloads import indices, normal, with_gradient
from workbench.ops.switch.torch.sorted_rows import sort_pixels

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cuda")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_the_common_calls_repeat(dtype):
    calls = workloads.common_calls(dtype, shrink=8)
    with wb.deterministic(torch=True):
        firsts = {name: call() for name, call in calls.items()}
        assert [name for name, call in calls.items() if not all(call().equal(firsts[name]) for _ in range(10))] == []
    assert [name for name, first in firsts.items() if not first.isfinite().all()] == []


def test_the_common_calls_agree_with_float64():
    with wb.deterministic(torch=True):
        found = {name: call() for name, call in workloads.common_calls(shrink=8).items()}
    for name, call in workloads.common_calls(torch.float32, shrink=8, as_dtype=torch.float64).items():
        expected, share = call(), 2e-2 if "bfloat16" in name else 2e-5
        assert (found[name] - expected).abs().max() <= share * expected.abs().max(), name


def test_what_pytorchs_mode_lets_vary_in_silence_repeats():
    x, grid = 1 + normal(1 << 22) / 1e4, normal(4, 64, 64, 2).tanh()
    calls = [
        lambda: x.cumprod(0),
        lambda: x.logcumsumexp(0),
        with_gradient(lambda images: F.grid_sample(images, grid, align_corners=True), normal(4, 8, 16, 16)),
    ]
    with wb.deterministic(torch=True):
        assert [len({call().cpu().numpy().tobytes() for _ in range(10)}) for call in calls] == [1, 1, 1]


@pytest.mark.parametrize("entries", [1, 33, 513, 8193, 201_601, 1 << 18, (1 << 18) + 1])
def test_keys_are_sorted_as_numpy_sorts_them(entries):
    for size in (1, 127, 128, 5000, 90_111, 90_112):
        for skew in (1, 30):
            keys = indices(size + 1, entries, skew=skew).int()
            in_order, order, starts = (each.cpu().numpy() for each in sort_pixels(keys, size))
            keys = keys.cpu().numpy()
            np.testing.assert_array_equal(order, keys.argsort(kind="stable"))
            np.testing.assert_array_equal(in_order, keys[order])
            np.testing.assert_array_equal(starts, in_order.searchsorted(np.arange(size + 1)))


def test_grid_sample_has_the_same_gradient_in_either_layout():
    images, grid, grad = normal(3, 12, 19, 23), normal(3, 90, 70, 2), normal(3, 12, 90, 70)
    gradients = []
    with wb.deterministic(torch=True):
        for layout in (torch.contiguous_format, torch.channels_last):
            x = images.clone(memory_format=layout).requires_grad_()
            sampled = F.grid_sample(x, grid, padding_mode="border", align_corners=False)
            gradients.append(torch.autograd.grad(sampled, x, grad)[0].view(torch.int32))
    assert torch.equal(*gradients)


def mixed_step(x, grid, index):
    x = x.detach().requires_grad_()
    y = F.grid_sample(F.interpolate(x, scale_factor=2, mode="bilinear"), grid, align_corners=False)
    totals = x.new_zeros(7).index_add(0, index, y.flatten())
    return totals.detach(), torch.autograd.grad(totals.square().sum(), x)[0]


@pytest.mark.parametrize("side", [16, 512], ids=["sorted", "exact sum"])
def test_the_kernels_follow_the_current_stream(side):
    x, grid, index = normal(2, 4, 9, 9), normal(2, side, side, 2), indices(7, 8 * side * side)
    late, stream = torch.zeros_like(x), torch.cuda.Stream()
    with wb.deterministic(torch=True):
        expected = mixed_step(x, grid, index)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            mixed_step(late, grid, index)  # so that no allocation below waits for the GPU
            torch.cuda._sleep(200_000_000)  # a kernel on any other stream would read zeros
            found = mixed_step(late.copy_(x), grid, index)
    stream.synchronize()
    assert all(map(torch.equal, found, expected))


@pytest.mark.parametrize("side", [16, 512], ids=["few scalars", "many scalars"])
def test_a_cuda_graph_captures_the_kernels(side):
    x, grid, index = normal(2, 4, 9, 9), normal(2, side, side, 2), indices(7, 8 * side * side)
    graph = torch.cuda.CUDAGraph()
    with wb.deterministic(torch=True):
        mixed_step(x, grid, index)
        with torch.cuda.graph(graph):
            found = mixed_step(x, grid, index)
        expected = mixed_step(x.normal_(), grid, index)
    graph.replay()
    for actual, truth in zip(found, expected, strict=True):
        assert (actual - truth).abs().max() <= 1e-4 * truth.abs().max()


def test_the_kernels_run_on_the_tensors_device():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    arguments = normal(2, 4, 9, 9), normal(2, 512, 512, 2), indices(7, 8 * 512 * 512)
    with wb.deterministic(torch=True):
        here, there = mixed_step(*arguments), mixed_step(*(each.to("cuda:1") for each in arguments))
    torch.testing.assert_close(there, here, check_device=False)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(
    ("library", "build"),
    [
        ("torchvision", lambda: workloads.segmentation(2, 97)),
        ("torch_geometric", lambda: workloads.graph_network(5000, 100_000)),
    ],
)
def test_two_trainings_give_equal_checkpoints(library, build, autocast):
    pytest.importorskip(library)
    (untrained, loss_of), checkpoints = build(), []
    for _ in range(2):
        model, step = workloads.training(untrained, torch.autocast("cuda", torch.bfloat16, autocast)(loss_of))
        with wb.deterministic(torch=True) as switch:
            for _ in range(3):
                step()
        checkpoints.append(model.state_dict().values())
    assert switch.rerouted
    assert all(each.isfinite().all() for each in checkpoints[0])
    assert all(map(torch.equal, *checkpoints))
    assert not all(map(torch.equal, checkpoints[0], untrained.state_dict().values()))


def test_a_child_shares_the_switch():
    def noisy_gradient(x):
        return with_gradient(lambda x: F.interpolate(x, scale_factor=4, mode="bicubic"), x)()

    with wb.deterministic(torch=True):
        found = wb.diagnose(noisy_gradient, (normal(4, 8, 16, 16),), budget=120)
    assert found.causes == ["unseeded-rng"]
    assert "The experiments were made in a child process" in " ".join(found.evidence["conclusion"])
