"""Each override gives the strides that PyTorch's meta function promises, which `torch.compile` asserts."""

import itertools
import warnings

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import workbench as wb
from tests.ops.torch_switch.calls import CALLS, Draw, evaluate, sparse_matrix
from workbench.ops.switch.torch import OVERRIDES

pytestmark = pytest.mark.slow

FIXING = {each.operation for each in OVERRIDES if each.refused_if is None and not each.layout}
WITHOUT_META = {"bincount", "_logcumsumexp", "_logcumsumexp.out"}  # these give vectors
ONLY_WITH_CUDNN = {"cudnn_grid_sampler_backward"}


def in_order(tensor, axes):
    """With these axes from the outermost in memory to the innermost."""
    return tensor.permute(axes).contiguous().permute([axes.index(axis) for axis in range(tensor.dim())])


LAYOUTS = {
    "contiguous": lambda x: x.clone(memory_format=torch.contiguous_format),
    "channels last": lambda x: in_order(x, [0, *range(2, x.dim()), 1]) if x.dim() > 2 else x.clone(),
    "reversed": lambda x: in_order(x, list(reversed(range(x.dim())))),
    "sliced": lambda x: torch.stack([x, x], -1)[..., 0],
    "sliced channels last": lambda x: LAYOUTS["channels last"](torch.cat([x, x], -1))[..., : x.shape[-1]],
    "expanded": lambda x: x[:1].clone().expand(x.shape),
}


class Calls(TorchDispatchMode):
    """Keeps the arguments of each overridden operation, once for each set of shapes."""

    def __init__(self):
        super().__init__()
        self.seen = {}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.name().removeprefix("aten::")
        tensors = [each for each in tree_leaves(args) if torch.is_tensor(each)]
        if name in FIXING and all(each.layout == torch.strided for each in tensors):
            shapes = [(each.dim(), 1 in each.shape, each.numel() == 0, each.dtype) for each in tensors]
            self.seen.setdefault((name, *shapes), (operation, args, kwargs or {}))
        return operation(*args, **kwargs or {})


def more_calls(draw):
    """What `CALLS` leaves out: results that are passed through or empty, and the variants that autograd never calls."""
    x, empty, vector = draw(2, 3, 5, 4), draw(0, 3, 5, 4), draw.constant(1, 9, 1)
    outputs = [
        F.interpolate(x, (5, 4), mode="bicubic"),
        F.interpolate(x, (1, 1), mode="bilinear"),
        F.adaptive_avg_pool2d(empty, 3),
        F.adaptive_max_pool2d(empty, 3),
        F.grid_sample(x, draw(2, 3, 6, 2), align_corners=True),
        F.grid_sample(x, draw(2, 0, 6, 2), align_corners=False),
        F.nll_loss(x.half(), draw.index(3, 2, 5, 4)),
        x.index_add(1, draw.index(3, 7), draw(2, 7, 5, 4)),
        x.scatter_add(1, draw.index(3, 1, 7, 1, 1).expand(2, 7, 5, 4), draw(2, 7, 5, 4)),
    ]
    sum(each.sum() for each in outputs).backward()
    for scan in (torch.cumprod, torch._logcumsumexp):
        scan(vector, 1, out=scan(vector, 1))
    vector.cumprod_(1)
    torch.ops.aten._index_put_impl_(draw.constant(5, 3, 4), [draw.index(5, 9)], draw.constant(9, 3, 4), True)


def recorded_calls(device):
    with Calls() as calls:
        more_calls(Draw(device, torch.float32))
    for name, (_, call) in CALLS.items():
        if "sparse" not in name:
            with Calls() as own:
                evaluate(call, Draw(device, torch.float32))
            calls.seen |= {(*key, "of CALLS"): each for key, each in own.seen.items()}
    return calls.seen


def arrangements(operation, args):
    """The first two float tensors in each pair of layouts. What is written to cannot be expanded."""
    places = [n for n, each in enumerate(args) if torch.is_tensor(each) and each.is_floating_point() and each.dim()]
    for names in itertools.product(LAYOUTS, repeat=min(len(places), 2)):
        if not (names[0] == "expanded" and operation._schema.is_mutable):
            chosen = dict(zip(places, (*names, names[-1]), strict=False))
            yield names, [LAYOUTS[chosen[n]](each.detach()) if n in chosen else each for n, each in enumerate(args)]


def contiguous_if_float(tensor):
    return LAYOUTS["contiguous"](tensor.detach()) if tensor.is_floating_point() else tensor


def layouts_of(outputs):
    """As Inductor does, this leaves out the stride of an axis that has one element, and tensors that have none."""
    return [
        (each.shape, each.storage_offset(), [each.stride(n) for n in range(each.dim()) if each.shape[n] > 1])
        for each in tree_leaves(outputs)
        if each is not None and each.numel()
    ]


def promised(operation, args, kwargs):
    with FakeTensorMode() as mode:
        args, kwargs = tree_map_only(torch.Tensor, mode.from_tensor, (args, kwargs))
        return layouts_of(operation(*args, **kwargs))


def test_every_override_gives_the_promised_strides_and_the_same_values(device):
    calls, faults, rerouted = recorded_calls(device), [], set()
    with wb.deterministic(torch=True) as switch:
        for (name, *_), (operation, given, kwargs) in calls.items():
            if name == "nll_loss2d_backward" and given[0].dtype != torch.float16:
                continue  # it is left to PyTorch, which refuses other layouts
            for names, args in arrangements(operation, given):
                plain = tree_map_only(torch.Tensor, contiguous_if_float, (args, kwargs))
                before = switch.rerouted
                found = operation(*args, **kwargs)
                if switch.rerouted == before:
                    break
                rerouted.add(name)
                torch.testing.assert_close(found, operation(*plain[0], **plain[1]), msg=f"{name} of {names}")
                expected = layouts_of(found.clone()) if name in WITHOUT_META else promised(operation, args, kwargs)
                if isinstance(found, tuple) and found[1] is None:  # the gradient of a grid, which nobody asked for
                    expected = expected[:1]
                if layouts_of(found) != expected:
                    faults.append(f"{name} of {names}: {layouts_of(found)}, and not {expected}")
    assert not faults, "\n".join([f"{len(faults)} calls:", *faults[:: len(faults) // 20 + 1]])
    assert FIXING - rerouted <= ONLY_WITH_CUDNN


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_a_product_with_a_sparse_matrix_has_its_usual_strides(cpu, layout):
    draw = Draw(cpu, torch.float32)
    sparse, left, right = sparse_matrix(draw, layout), draw.constant(37, 6).T, draw.constant(8, 501).T
    expected = layouts_of([left @ sparse, sparse @ right])
    with wb.deterministic(torch=True):
        assert layouts_of([left @ sparse, sparse @ right]) == expected


def test_a_compiled_channels_last_model_runs(device):
    def loss(x, grid, labels):
        large = F.pad(F.interpolate(x, scale_factor=2, mode="bicubic"), (1, 1, 1, 1), "replicate")
        pooled = F.adaptive_avg_pool2d(x, 7).flatten(1).square().sum() + F.adaptive_max_pool2d(x, 5).square().sum()
        return F.cross_entropy(F.grid_sample(large, grid, align_corners=False), labels) + pooled

    draw = Draw(device, torch.float32, channels_last=True)
    x, grid, labels = draw(2, 8, 16, 16), draw.constant(2, 12, 12, 2, scale=0.5), draw.index(8, 2, 12, 12)
    (expected,) = torch.autograd.grad(loss(x, grid, labels), x)
    with warnings.catch_warnings(action="ignore"), wb.deterministic(torch=True) as switch:
        (found,) = torch.autograd.grad(torch.compile(loss)(x, grid, labels), x)
    assert "aten::_adaptive_avg_pool2d_backward" in switch.rerouted
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
