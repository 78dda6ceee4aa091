"""`restore="all"` and `reference=` leave all that a function can reach as it was, or name what they could not."""

import collections
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import workbench as wb


def digest(value):
    return wb.repeat(lambda: value, runs=1).digest


def assert_protected(change, state, look=lambda state: state):
    """`change` alters `state`, and returns a number that shows it."""
    before = digest(look(state))
    study = wb.repeat(change, (state,), runs=3, restore="all")
    assert (study.reproducible, study.notes, digest(look(state))) == (True, [], before)
    study = wb.repeat(lambda: id(state) * 0.0, runs=2, reference=lambda: change(state))
    assert (study.notes, digest(look(state))) == ([], before)
    change(state)
    assert digest(look(state)) != before


def test_an_object(xp):
    def change(state):
        state.x += 1
        state.history.append(state.rng.random())
        state.counts["a"] += 1
        state.added = True
        return float(state.x.sum()) + sum(state.history) + state.counts["a"]

    state = SimpleNamespace(x=xp.zeros(3), history=[], counts=collections.Counter(), rng=np.random.default_rng(0))
    assert_protected(change, state)


def test_true_still_shares_an_object():
    def change(state):
        state.x += 1
        return state.x

    assert wb.repeat(change, (SimpleNamespace(x=np.zeros(1)),), runs=3, restore=True).distinct == 3


def test_state_is_put_back_after_an_exception():
    state = SimpleNamespace(x=np.zeros(1))

    def fail():
        state.x += 1
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        wb.repeat(fail, restore="all")
    assert state.x == 0


def test_global_generators_are_not_reseeded():
    assert not wb.repeat(lambda: np.random.random(4), runs=2, restore="all").reproducible


def test_another_word_is_refused():
    with pytest.raises(wb.WorkbenchError, match=r"restore='everything'.*'all'"):
        wb.repeat(float, restore="everything")


def test_an_iterator_that_was_advanced_is_named():
    numbers = iter(range(9))
    study = wb.repeat(next, (numbers,), runs=3, restore="all")
    assert study.reproducible
    assert study.notes[0].startswith("Not protected: `args[0]`.")
    study = wb.repeat(lambda numbers: 1, (numbers,), runs=2, reference=lambda numbers: next(numbers))
    assert study.notes[0].startswith("Not protected: `numbers`.")


def test_a_mapping_that_loads_its_items_is_not_made_to():
    loaded = []

    class Lazy(dict):
        def values(self):
            loaded.append(True)
            return super().values()

        items = values

    def change():
        table["a"] += 1
        return table["a"]

    table = Lazy(a=0)
    assert wb.repeat(change, runs=2, restore="all").reproducible
    assert (table["a"], loaded) == (0, [])


@pytest.mark.parametrize("layout", ["csr", "coo", "lil", "dok"])
def test_a_sparse_matrix(layout):
    def change(matrix):
        matrix *= 2
        matrix.resize((matrix.shape[0] + 1, 2))
        return matrix.sum()

    assert_protected(change, sparse.csr_array(np.eye(2)).asformat(layout))


def test_a_polars_frame():
    def change(frame):
        frame[0, "a"] += 1
        return frame.extend(frame.clone())["a"].sum()

    assert_protected(change, pl.DataFrame({"a": [1.0, 2.0]}))


def test_a_pandas_frame_and_the_arrays_that_it_shares():
    pd = pytest.importorskip("pandas")
    plain, nullable = np.arange(2.0), pd.array([1, None])
    frame = pd.DataFrame({"a": plain, "n": nullable, "c": pd.Categorical(["x", "y"]), "s": ["x", "y"]}, copy=False)

    def change(frame):
        frame.loc[0, "a"] += 1
        frame.loc[0, "n"] += 1
        frame.loc[0, "c"] = "y"
        frame.loc[0, "s"] += "z"
        frame[f"new{frame.shape[1]}"] = 1
        return float(frame["a"].sum() + frame["n"].sum() + frame.shape[1])

    assert_protected(change, frame, lambda frame: (frame, plain, nullable))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_model_with_its_optimizer_and_schedule(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    x = torch.arange(6.0, device=device).reshape(3, 2) ** 2

    def step():
        optimizer.zero_grad()
        (model(x) ** 3).sum().backward()
        optimizer.step()
        schedule.step()

    def look(_):
        gradients = [weight.grad for weight in model.parameters()]
        return model.state_dict(), optimizer.state_dict(), schedule.state_dict(), gradients

    for _ in ("before the optimizer has state", "and after"):
        assert_protected(lambda step: step() or model[0].weight.sum().item(), step, look)
    assert wb.repeat(step, runs=3, restore="all").reproducible
    assert wb.repeat(step, runs=3).distinct == 3


def test_a_donated_jax_array():
    jax = pytest.importorskip("jax")
    step = jax.jit(lambda x: x + 1, donate_argnums=0)

    def change(state):
        state["x"] = step(state["x"])
        return float(state["x"].sum())

    x = jax.numpy.zeros(1000)
    assert wb.repeat(step, (x,), runs=3, restore=True, reference=step).reproducible
    assert wb.repeat(lambda: step(x), runs=3, restore="all").reproducible
    assert_protected(change, {"x": x})


@pytest.mark.slow
def test_a_transformers_output_and_its_cache():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "hidden_size": 4, "intermediate_size": 4}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=9, **sizes)).eval().requires_grad_(False)
    tokens = torch.tensor([[1, 2]])

    def change(cache):
        cache.update(torch.ones(1, 1, 1, 4), torch.ones(1, 1, 1, 4), 0)
        return float(cache.get_seq_length())

    study = wb.repeat(model, (tokens,), runs=2)
    assert study.reproducible
    assert "Not compared" not in study.summary
    output = model(tokens)
    cache = next(item for item in output.values() if isinstance(item, transformers.Cache))
    assert_protected(change, cache, lambda _: output)
    assert wb.repeat(model.generate, (tokens,), kwargs={"max_new_tokens": 1}, runs=2, restore="all").reproducible


def test_a_tokenizer():
    tokenizers = pytest.importorskip("tokenizers")

    def change(tokenizer):
        tokenizer.add_tokens([f"word{tokenizer.get_vocab_size()}"])
        return float(tokenizer.get_vocab_size())

    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    assert_protected(change, tokenizer, lambda tokenizer: tokenizer.to_str())


def test_a_tensor_subclass_with_attributes():
    torch = pytest.importorskip("torch")

    class Boxes(torch.Tensor):  # as torchvision's are
        pass

    def change(boxes):
        boxes += 1
        boxes.canvas += 1
        return boxes.sum().item() + boxes.canvas

    boxes = torch.zeros(4).as_subclass(Boxes)
    boxes.canvas = 8
    assert_protected(change, boxes)


def test_a_lazy_module_is_refused_before_it_is_changed():
    torch = pytest.importorskip("torch")
    model = torch.nn.LazyLinear(2)
    with pytest.raises(wb.WorkbenchError, match="Call the module once"):
        wb.repeat(model, (torch.ones(3),), restore="all")
    assert model.has_uninitialized_params()


def test_a_tensor_that_wraps_another():
    torch = pytest.importorskip("torch")
    jagged = torch.nested.nested_tensor([torch.zeros(1), torch.zeros(2)], layout=torch.jagged)
    assert_protected(lambda jagged: jagged.add_(1).values().sum().item(), jagged)
