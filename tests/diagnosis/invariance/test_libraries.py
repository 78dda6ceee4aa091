"""PyTorch, transformers and JAX on the host. The dependences are built in, since a host's BLAS may have none."""

import numpy as np
import pytest

import workbench as wb


@pytest.fixture
def torch():
    module = pytest.importorskip("torch", reason="needs PyTorch")
    module.manual_seed(0)
    return module


def check(fn, *args, **options):
    return wb.invariance(fn, args, progress=False, **options)


def test_names_the_operation_and_the_module(torch):
    class Scaled(torch.nn.Module):
        def forward(self, x):
            flat = x.transpose(0, 1).reshape(-1, 6).abs()
            return torch.add(flat, 1, alpha=1 + (len(x) == 17)).reshape(6, -1, 6).transpose(0, 1)

    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.ModuleDict(), torch.nn.ReLU())
    model[1] = torch.nn.Sequential(torch.nn.Hardtanh(), Scaled())
    found = check(model, torch.randn(6, 6, 6))
    where = found.where
    assert (found.depends_on, where.operation, where.module) == (["batch-size"], "aten.add", "1.1")
    assert where.line == Scaled.forward.__code__.co_firstlineno + 2
    assert "`aten.add`, in `1.1`" in found.summary


def test_a_difference_from_outside_pytorch_is_not_blamed_on_the_next_operation(torch):
    def fn(x):
        scaled = x.numpy() * np.float32(len(x))
        return torch.from_numpy(scaled).relu()

    where = check(fn, torch.randn(6, 4)).where
    assert (where.operation, where.variable) == (None, "scaled")


def test_batch_norm_in_training_follows_its_neighbours_and_keeps_its_statistics(torch):
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.BatchNorm1d(4))
    found = check(model, torch.randn(6, 4))
    assert "neighbours" in found.depends_on
    assert (found.where.operation, found.where.module) == ("aten.native_batch_norm", "1")
    assert found.table.filter(batch_size=1)["status"].to_list() == ["not run"]
    assert (model[1].num_batches_tracked.item(), model[1].running_mean.any().item()) == (0, False)


def test_dropout_varies_and_the_generator_is_put_back(torch):
    x, state = torch.ones(6, 40), torch.get_rng_state()
    found = check(torch.nn.Dropout(), x)
    assert (found.varies, found.depends_on) == (True, [])
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_gradient_by_the_batch(torch, dtype):
    x = torch.randn(6, 4).to(getattr(torch, dtype)).requires_grad_()

    def gradient(x):
        (x * x).sum().backward()
        return x.grad

    assert check(gradient, x).invariant
    assert x.grad is None


def test_a_tensor_is_really_moved(torch):
    assert check(lambda x: x + bool(x.data_ptr() % 16), torch.randn(6, 4)).depends_on == ["alignment"]


@pytest.mark.slow
def test_a_transformer_with_a_mask(torch):
    transformers = pytest.importorskip("transformers", reason="needs transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=50, **sizes)).double().eval()
    model.encoder.layer[1].output.dense.register_forward_hook(lambda _, __, out: out * (1 + len(out) % 2))
    # Rounding ends before the hook, so that the host's own kernels do not part first.
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight.data = torch.eye(*module.weight.shape, dtype=torch.float64)
    model.config._attn_implementation = "eager"
    mask = (torch.arange(6) < torch.tensor([[6], [3], [5], [2]])).long()
    inputs = transformers.BatchEncoding({"input_ids": torch.randint(50, (4, 6)), "attention_mask": mask})
    found = check(model, kwargs=inputs)
    assert "batch-size" in found.depends_on
    assert "not run" not in found.table["status"]
    assert found.where.operation
    assert found.where.module.startswith("encoder.layer.")


@pytest.mark.slow
def test_jax_is_tried_as_far_as_it_allows():
    jax = pytest.importorskip("jax", reason="needs JAX")
    x = jax.numpy.arange(24.0).reshape(6, 4)
    found = check(jax.jit(lambda x: -x, donate_argnums=0), x)
    assert found.invariant
    assert found.table.filter(status="not run")["dependence"].to_list() == ["alignment", "layout"]
    assert "alignment and layout could not be tried" in found.summary
    assert x[5, 3] == 23

    def scaled(x):
        y = x - x.max()
        return -y

    eager, compiled = check(scaled, x), check(jax.jit(scaled), x)
    assert (eager.depends_on, eager.where.variable) == (["neighbours"], "y")
    assert (compiled.depends_on, compiled.where) == (["neighbours"], None)
    assert "compiled code" in compiled.notes[0]
