"""Real libraries on a GPU. Which sizes differ is up to them, so each answer is checked by slicing the batch by hand."""

import numpy as np
import pytest

import workbench as wb

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def torch():
    module = pytest.importorskip("torch", reason="needs PyTorch")
    if not module.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")
    module.manual_seed(0)
    with module.no_grad():
        yield module


def normal(cupy, *shape):
    return cupy.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))


def check(fn, *args, **options):
    found = wb.invariance(fn, args, progress=False, **options)
    print(found.summary, *found.notes, sep="\n")
    assert not found.varies
    assert not found.provenance.device.startswith("CPU")
    return found


def assert_agrees_with_slicing(found, fn, x):
    """From 8 rows on, a trial is one slice. Returns the sizes that differ."""
    whole, tried = fn(x), found.table.filter(dependence="batch-size")
    statuses = {size: status for size, status in tried.select("batch_size", "status").rows() if size < len(x)}
    by_hand = {size for size in statuses if not bool((fn(x[:size]) == whole[:size]).all())}
    reported = {size for size, status in statuses.items() if status == "differs"}
    assert {size for size in reported if size >= 8} <= by_hand
    if not {"position", "neighbours"} & {*found.depends_on}:
        assert by_hand <= reported
    return by_hand


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_linear_layer(torch, dtype):
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(4096, 1024)).to("cuda", getattr(torch, dtype))
    x = torch.randn(200, 4096).to("cuda", getattr(torch, dtype))
    before = [each.clone() for each in (x, *model.parameters())]
    found = check(model, x)
    assert assert_agrees_with_slicing(found, model, x), "cuBLAS gave the same bits at every size"
    assert (found.depends_on[0], found.where.operation, found.where.module) == ("batch-size", "aten.addmm", "1")
    assert "neighbours" not in found.depends_on
    assert all(map(torch.equal, before, (x, *model.parameters())))


def test_a_matrix_product(cupy):
    x, w = normal(cupy, 200, 2048), normal(cupy, 2048, 1024)

    def layer(x):
        doubled = x * 2
        product = doubled @ w
        return product + 1

    found = check(layer, x)
    assert assert_agrees_with_slicing(found, layer, x), "cuBLAS gave the same bits at every size"
    assert (found.depends_on[0], found.where.variable) == ("batch-size", "product")
    assert "neighbours" not in found.depends_on


@pytest.mark.parametrize("columns", [1001, 65536])
def test_sums_by_row(cupy, columns):
    def sums(x):
        return cupy.sum(x, axis=1)

    x = normal(cupy, 40, columns)
    found = check(sums, x)
    assert_agrees_with_slicing(found, sums, x)
    assert "neighbours" not in found.depends_on
    if not bool((sums(cupy.asfortranarray(x)) == sums(x)).all()) and "alignment" not in found.depends_on:
        assert "layout" in found.depends_on


@pytest.mark.parametrize("shape", [(1, 7), (33, 100_001)])
def test_an_elementwise_function_is_invariant(cupy, shape):
    found = check(lambda x: cupy.tanh(x) * 3, normal(cupy, *shape))
    assert found.invariant
    assert set(found.table["status"]) == {"same"}


def test_a_built_in_dependence_on_large_outputs(cupy):
    assert check(lambda x: x / cupy.abs(x).max(), normal(cupy, 16, 1 << 16)).depends_on == ["neighbours"]


def test_atomics_vary_and_are_not_blamed_on_batching(cupy):
    x = normal(cupy, 4, 1 << 18)
    bins = cupy.arange(x.shape[1]) % 4

    def totals(x):
        out = cupy.zeros((len(x), 4), x.dtype)
        cupy.add.at(out, (slice(None), bins), x)
        return out

    found = wb.invariance(totals, (x,), progress=False)
    assert (found.varies, found.invariant, found.depends_on) == (True, False, [])


def test_a_kernel_with_vector_loads_is_not_given_a_misaligned_batch(cupy):
    source = 'extern "C" __global__ void copy4(const float4* x, float4* y) { y[blockIdx.x] = x[blockIdx.x]; }'
    kernel = cupy.RawKernel(source, "copy4")

    def copied(x):
        x = cupy.ascontiguousarray(x)
        y = cupy.empty_like(x)
        kernel((x.size // 4,), (1,), (x, y))
        return y

    found = check(copied, normal(cupy, 6, 8))
    assert found.invariant
    assert found.table.filter(status="not run")["trial"].to_list() == ["the batch moved by one element"]


def test_a_small_transformer(torch):
    transformers = pytest.importorskip("transformers", reason="needs transformers")
    sizes = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 1024}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=1000, **sizes)).cuda().eval()
    ids = torch.randint(1000, (16, 32)).cuda()
    mask = (torch.arange(32) < torch.randint(8, 32, (16, 1))).long().cuda()
    found = check(model, ids, kwargs={"attention_mask": mask})
    alone, whole = model(ids[:1], attention_mask=mask[:1]), model(ids, attention_mask=mask)
    assert not alone.pooler_output.equal(whole.pooler_output[:1]), "cuBLAS gave the same bits for one row"
    assert found.depends_on[0] == "batch-size"
    assert found.where.operation.startswith("aten.")
    assert found.where.module.startswith(("encoder.layer.", "pooler"))


def test_jax():
    jax = pytest.importorskip("jax", reason="needs JAX")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX with CUDA")
    assert check(lambda x: -x, jax.numpy.arange(24.0).reshape(6, 4)).invariant
