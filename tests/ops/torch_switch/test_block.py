"""What entering and leaving the block does to PyTorch, and what becomes of operations without a fix."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest
import torch
import torch._decomp.decompositions
import torch._inductor.config
from torch.nn import functional as F

import workbench as wb
from workbench.ops.switch import torch as torch_switch
from workbench.ops.switch.torch.overrides import Override


def state():
    return {
        "mode": (torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()),
        "fill": torch.utils.deterministic.fill_uninitialized_memory,
        "cudnn": (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic),
        "inductor": torch._inductor.config.deterministic,
        "decompositions": dict(vars(torch._decomp.decompositions)),
        "kernels": [torch._C._dispatch_dump(f"aten::{each.operation}") for each in torch_switch.OVERRIDES],
        "filters": [each for each in warnings.filters if "deterministic" in str(each)],
    }


def step(device):
    x = torch.ones(1, 1, 3, 3, device=device, requires_grad=True)
    F.interpolate(x, scale_factor=2, mode="bilinear").sum().backward()
    return x.grad.unique().tolist()


@pytest.mark.parametrize("users_mode", [0, 1, 2])
def test_an_error_in_nested_blocks_leaves_pytorch_as_it_was(device, users_mode, monkeypatch, request):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    request.addfinalizer(lambda: torch.set_deterministic_debug_mode(0))
    torch.set_deterministic_debug_mode(users_mode)
    before = state()

    @wb.deterministic(torch=True)
    def fail():
        inside = state()
        assert (inside["mode"], inside["cudnn"][0], inside["fill"]) == ((True, False), False, users_mode > 0)
        assert inside["inductor"]
        with wb.deterministic(torch=True):
            pass
        assert state() == inside
        with wb.deterministic(torch=True):
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert state() == before


def test_without_the_keyword_pytorch_is_left_alone(device):
    before = state()
    with wb.deterministic(unfixable="ignore") as outer:
        assert state() == before
        with wb.deterministic(torch=True) as inner:
            assert step(device) == [4]
        assert state() == before
        step(device)
    assert (outer.rerouted, inner.rerouted) == ({}, {"aten::upsample_bilinear2d_backward": 1})
    assert "rerouted aten::upsample_bilinear2d_backward ×1" in repr(inner)


def test_it_covers_other_threads_until_the_last_block_ends(device):
    before, entered, may_go_on = state(), threading.Event(), threading.Event()

    def work():
        with wb.deterministic(torch=True) as switch:
            entered.set()
            may_go_on.wait(60)
            step(device)
        return switch.rerouted

    with ThreadPoolExecutor(2) as pool:
        with wb.deterministic(torch=True) as first:
            pool.submit(step, device).result()
            later = pool.submit(work)
            entered.wait(60)
        may_go_on.set()
        assert later.result() == first.rerouted == {"aten::upsample_bilinear2d_backward": 1}
    assert state() == before


def test_a_decorated_function_can_be_sent_to_another_process():
    sent = cloudpickle.dumps(wb.deterministic(torch=True)(lambda: torch.get_deterministic_debug_mode()))
    assert cloudpickle.loads(sent)() == 2


def backward(x, function):
    return torch.autograd.grad(function(x.requires_grad_()).sum(), x)[0]


UNFIXABLE = {
    "_ctc_loss_backward": lambda x, i: backward(x, lambda x: F.ctc_loss(x[:, None], i[None, 1:], [3], [2])),
    "_embedding_bag_dense_backward": lambda x, i: backward(x, lambda x: F.embedding_bag(i[None], x, mode="max")),
    "histc": lambda x, i: x.histc(4),
    "index_reduce": lambda x, i: x.index_reduce(0, i, x, "prod"),
    "max_unpool2d": lambda x, i: F.max_unpool1d(x, i.expand(3, 3), 2),
    "median": lambda x, i: x.median(0).values,
    "put_": lambda x, i: backward(x, lambda x: x.take(i)),
    "scatter_reduce": lambda x, i: x.scatter_reduce(0, i[None], x, "prod"),
}


@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
@pytest.mark.parametrize("name", UNFIXABLE)
def test_an_operation_without_a_fix_is_named(device, name):
    def call():
        return UNFIXABLE[name](torch.arange(9.0, device=device).view(3, 3), torch.arange(3, device=device))

    expected, named = call(), f"aten::{name} may vary from run to run"
    with wb.deterministic(torch=True), pytest.raises(wb.WorkbenchError, match=named):
        call()
    with pytest.warns(wb.DeterminismWarning, match=named), wb.deterministic(torch=True, unfixable="warn"):
        torch.testing.assert_close(call(), expected)
    with warnings.catch_warnings(action="error"), wb.deterministic(torch=True, unfixable="ignore") as switch:
        call()
        assert torch.get_deterministic_debug_mode() == 2
    assert switch.unfixed == {f"aten::{name}": 1}


def test_the_harmless_forms_of_those_operations_run(device):
    x, index = torch.arange(9.0, device=device).view(3, 3), torch.arange(3, device=device)
    with wb.deterministic(torch=True) as switch:
        assert x.median() == 4
        assert x.scatter_reduce(0, index[None] * 0, x[2:], "amax")[0].tolist() == [6, 7, 8]
        assert backward(x, lambda x: F.embedding_bag(index[None], x, mode="sum")).unique().tolist() == [1]
    assert not switch.unfixed


def test_an_operation_that_pytorch_no_longer_has_is_named(cpu, monkeypatch):
    before = state()
    with monkeypatch.context() as patch:
        patch.setattr(torch_switch, "OVERRIDES", (Override("gone", print), *torch_switch.OVERRIDES))
        with pytest.raises(wb.WorkbenchError, match=r"cannot intercept.*aten::gone"):
            wb.deterministic(torch=True).__enter__()
        with wb.deterministic(torch=True, unfixable="ignore") as switch:
            step(cpu)
    assert (list(switch.broken), len(switch.rerouted)) == (["aten::gone"], 1)
    assert state() == before


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")
def test_a_kernel_that_was_overridden_before_comes_back(cpu):
    """PyTorch itself overrides scatter_add from Python, in later releases."""
    counts, library = torch.arange(3), torch.library.Library("aten", "IMPL")
    library.impl("bincount", lambda index, *_: -index, "CPU")
    try:
        with wb.deterministic(torch=True):
            assert counts.bincount(torch.ones(3)).tolist() == [1, 1, 1]
            assert counts.bincount().tolist() == [0, -1, -2]
        assert counts.bincount(torch.ones(3)).tolist() == [0, -1, -2]
    finally:
        library._destroy()


def test_a_gpu_without_cupy_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch_switch, "why_no_gpu", lambda: "CuPy is missing")
    with pytest.raises(wb.WorkbenchError, match="CuPy is missing"):
        wb.deterministic(torch=True).__enter__()
    assert not torch.are_deterministic_algorithms_enabled()


def test_an_old_pytorch_and_a_wrong_keyword_are_refused(monkeypatch):
    with pytest.raises(wb.WorkbenchError, match="torch='yes' must be True or False"):
        wb.deterministic(torch="yes")
    monkeypatch.setattr(torch, "__version__", "2.9.1+cu128")
    with pytest.raises(wb.WorkbenchError, match=r"2\.10 or later, and this is 2\.9\.1"):
        wb.deterministic(torch=True).__enter__()
