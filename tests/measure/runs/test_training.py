"""Recordings of PyTorch's modules and optimizers, in this process."""

import functools
import gc
import io
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import workbench as wb

torch = pytest.importorskip("torch")

from tests.measure.runs.training import Net, Trainer  # noqa: E402

LEVELS = ["step", "module", "operation"]


def recorded(folder, work, level="module", steps=None):
    with wb.record(folder, level, steps):
        work()
    return folder


def compared(a, b, level="module", steps=None):
    return wb.compare_runs(recorded("a", a, level, steps), recorded("b", b, level, steps))


def bits_of(trainer):
    return [parameter.detach().cpu().numpy().tobytes() for parameter in trainer.model.parameters()]


def checkpointed(model, reentrant):
    for block in model.blocks[1:]:
        block.forward = functools.partial(torch.utils.checkpoint.checkpoint, block.forward, use_reentrant=reentrant)
    return model


WAYS = {
    "plain": {},
    "autocast": {"autocast": True},
    "accumulation": {"accumulation": 2},
    "checkpointing": {"wrap": functools.partial(checkpointed, reentrant=False)},
    "reentrant checkpointing": {"wrap": functools.partial(checkpointed, reentrant=True)},
}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("way", WAYS)
def test_recording_keeps_the_bits_and_finds_equal_runs_equal(device, level, way):
    expected = bits_of(Trainer(device, **WAYS[way]).train(2))
    for folder in "ab":
        with wb.record(folder, level):
            trainer = Trainer(device, **WAYS[way]).train(2)
        assert bits_of(trainer) == expected
    gap = wb.compare_runs("a", "b")
    assert (gap.equal, gap.steps) == (True, 2), gap
    wanted = {"batch", "loss", "gradient", "parameter", "learning_rate", "generator", "optimizer_state", "scaler"}
    wanted |= {"step": set(), "module": {"output_gradient"}, "operation": {"output_gradient", "read"}}[level]
    assert wanted <= set(gap.table["kind"])


def test_a_weight_that_only_one_run_ties():
    def train(is_tied):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Embedding(20, 8), torch.nn.Linear(8, 20, bias=False))
        model[1].weight = model[0].weight if is_tied else torch.nn.Parameter(model[0].weight.detach().clone())
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model(torch.arange(20)).sum().backward()
        optimizer.step()

    gap = compared(lambda: train(True), lambda: train(False), "step")
    assert "the parameters have 160 elements in `a` and 320 in `b`" in gap.summary


def widen_epsilon(trainer):
    trainer.model.blocks[1].norm.eps = 0.1 if trainer.step >= 3 else 1e-5


@pytest.mark.parametrize(
    ("level", "module", "operation"),
    [
        ("step", "Net", None),
        ("module", "blocks.1.norm", None),
        ("operation", "blocks.1.norm", "aten.native_layer_norm"),
    ],
)
def test_a_late_fault_is_placed_as_finely_as_the_level_allows(device, level, module, operation):
    gap = compared(lambda: Trainer(device).train(5), lambda: Trainer(device).train(5, widen_epsilon), level)
    assert (gap.first.step, gap.first.module, gap.first.operation) == (3, module, operation)
    assert gap.first.inputs_equal == (operation is None)  # the operation is given the epsilon
    assert ("self.call(x)" if level == "step" else "self.norm(x)") in gap.first.text
    assert (gap.beyond_rounding.step, gap.beyond_rounding.module) == (3, module)
    assert gap.next_commands == [
        f'with wb.record(\'{name}_fine\', level="operation", steps="3:4"):' for name in "ab" if operation is None
    ]


def test_a_window_limits_the_fine_rows(device):
    gap = compared(
        lambda: Trainer(device).train(5), lambda: Trainer(device).train(5, widen_epsilon), "operation", "3:4"
    )
    assert gap.first.operation == "aten.native_layer_norm"
    assert set(gap.table.filter(pl.col("kind").is_in(["read", "output_gradient"]))["step"]) == {3}
    assert torch._C._len_torch_dispatch_stack() == 0


@pytest.mark.parametrize("level", ["step", "operation"])
def test_runs_of_different_levels_are_compared_on_what_both_have(level):
    a, b = recorded("a", lambda: Trainer("cpu").train(3)), recorded("b", lambda: Trainer("cpu").train(3), level)
    assert wb.compare_runs(a, b).equal


def test_code_between_modules_is_not_blamed_on_the_next_one(monkeypatch):
    recorded("a", lambda: Trainer("cpu").train(1))
    monkeypatch.setattr(torch, "relu", torch.tanh)
    first = wb.compare_runs("a", recorded("b", lambda: Trainer("cpu").train(1))).first
    assert (first.variable, first.inputs_equal) == ("blocks.0.down input 0", False)


def reordered(model):
    """The same sums in another order."""
    for layer in (layer for block in model.blocks for layer in (block.up, block.down)):
        layer.forward = lambda x, layer=layer: x.flip(1) @ layer.weight.flip(1).T + layer.bias
    return model


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("has_bug", [False, True])
def test_a_bug_is_told_from_rounding(device, level, has_bug):
    def refactored(model):
        model.blocks[1].norm.eps = 1e-2 if has_bug else 1e-5
        return reordered(model)

    gap = compared(lambda: Trainer(device).train(6), lambda: Trainer(device, refactored).train(6), level)
    assert (gap.first.step, gap.first.module) == (0, "Net" if level == "step" else "blocks.0.up")
    module = "Net" if level == "step" else "blocks.1.norm"
    assert (gap.beyond_rounding and gap.beyond_rounding.module) == (module if has_bug else None), gap


def test_autocast_is_rounding(device):
    def train(autocast):  # without dropout, whose masks on the GPU depend on the type
        Trainer(device, lambda model: model.eval(), autocast=autocast).train(3)

    gap = compared(lambda: train(False), lambda: train(True))
    assert (gap.equal, gap.beyond_rounding) == (False, None), gap
    assert gap.settings.rows() == [("autocast", None, "bfloat16")]


def test_a_wrong_gradient_is_beyond_rounding(device):
    def halved(model):
        model.blocks[1].up.weight.register_hook(lambda gradient: gradient / 2)
        return reordered(model)

    gap = compared(lambda: Trainer(device).train(2), lambda: Trainer(device, halved).train(2))
    assert (gap.beyond_rounding.variable, gap.beyond_rounding.phase) == ("blocks.1.up.weight", "backward")


@pytest.mark.parametrize("level", ["step", "operation"])
@pytest.mark.parametrize("lost", [None, "data order", "generator", "optimizer", "scheduler", "scaler"])
def test_a_resume_is_aligned_and_what_it_lost_is_named(device, level, lost):
    with wb.record("whole", level):
        trainer = Trainer(device).train(4)
        state = trainer.save()
        trainer.train(7)
    recorded("resumed", lambda: Trainer(device).load(state, [lost]).train(7), level)
    gap = wb.compare_runs("whole", "resumed")
    assert (gap.resumed_at, gap.equal, gap.not_restored) == (4, not lost, [lost] if lost else []), gap
    assert not lost or gap.first.step == (5 if lost == "scheduler" else 4)
    assert wb.compare_runs("resumed", "whole").not_restored == gap.not_restored


def test_a_lost_optimizer_is_named_though_the_whole_run_saved_nothing():
    state = Trainer("cpu").train(4).save()
    gap = compared(lambda: Trainer("cpu").train(6), lambda: Trainer("cpu").load(state, ["optimizer"]).train(6))
    assert gap.not_restored == ["optimizer"]


def test_a_resume_from_rounded_weights_is_still_aligned():
    state = Trainer("cpu").train(4).save()
    state["model"] = {name: tensor.bfloat16() for name, tensor in state["model"].items()}
    gap = compared(lambda: Trainer("cpu").train(6), lambda: Trainer("cpu").load(state).train(6))
    assert (gap.resumed_at, gap.not_restored) == (4, ["parameters"])


def test_another_seed_is_no_resume():
    def scrambled(model):
        return model.apply(lambda module: getattr(module, "reset_parameters", int)())

    gap = compared(lambda: Trainer("cpu").train(6), lambda: Trainer("cpu", scrambled).train(6))
    assert (gap.resumed_at, gap.first.step, gap.first.variable) == (None, 0, "blocks.0.up.weight")


def test_a_shorter_training_is_equal_as_far_as_it_goes():
    gap = compared(lambda: Trainer("cpu").train(5), lambda: Trainer("cpu").train(3))
    assert (gap.equal, gap.first.step, gap.table["equal"].all()) == (False, 3, True)


def test_an_evaluation_in_one_run_only_does_not_count():
    def evaluate(trainer):
        with torch.no_grad():
            trainer.model.eval()(torch.ones(2, 16)).mean().item()
            trainer.model.train()

    assert compared(lambda: Trainer("cpu").train(3), lambda: Trainer("cpu").train(3, evaluate), "operation").equal


def test_fewer_batches_of_inference_are_not_equal():
    model = Net().eval()
    assert not compared(*(lambda n=n: [model(torch.ones(2, 16)) for _ in range(n)] for n in (3, 2))).equal


class Shifting(torch.nn.Module):
    """Changes in place what its layer has returned."""

    def __init__(self, change):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.change = torch.nn.Linear(4, 4), change

    def forward(self, x):
        self.change(result := self.layer(x))
        return result


@pytest.mark.parametrize("level", ["step", "module"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("view", [lambda tensor: tensor, lambda tensor: tensor.data], ids=["seen", "unseen"])
def test_a_result_that_is_changed_in_place_is_read_again(device, level, mode, view):
    def infer(shift):
        model = Shifting(lambda result: view(result).add_(shift)).to(device)
        with mode():
            model(torch.ones(2, 4, device=device))

    gap = compared(lambda: infer(1), lambda: infer(2), level)
    assert (gap.equal, gap.first.module) == (False, "Shifting")


def test_a_change_in_place_is_placed_in_inference_mode_too(device):
    def infer(slope):
        torch.manual_seed(0)
        layers = torch.nn.Linear(4, 16), torch.nn.LeakyReLU(slope, inplace=True), torch.nn.Linear(16, 4)
        model = torch.nn.Sequential(*layers).to(device)
        with torch.inference_mode():
            model(torch.ones(2, 4, device=device))

    assert compared(lambda: infer(0.1), lambda: infer(0.2)).first.module == "1"


def test_what_the_programs_own_hook_does_to_a_gradient_is_placed_at_that_output():
    def differentiate(noise):
        torch.manual_seed(0)
        result = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 4))(torch.ones(2, 4))
        result.register_hook(lambda gradient: gradient + noise)
        result.sum().backward()

    first = compared(lambda: differentiate(1), lambda: differentiate(2)).first
    assert (first.module, first.phase) == ("Sequential", "backward")


def test_a_parameter_that_refers_to_its_optimizer_is_freed():
    with wb.record("run"):
        parameter = torch.nn.Parameter(torch.ones(2))
        parameter.optimizer = torch.optim.SGD([parameter], 0.1)
        parameter.optimizer.step()
        reference = weakref.ref(parameter)
        del parameter
        gc.collect()
        assert reference() is None


def test_a_group_that_is_added_later_is_recorded():
    def train(rate):
        early, late = torch.nn.Parameter(torch.ones(2)), torch.nn.Parameter(torch.ones(2))
        optimizer = torch.optim.SGD([early], 0.1)
        for step in range(3):
            if step == 1:
                optimizer.add_param_group({"params": [late]})
            early.grad, late.grad = torch.ones(2), torch.full((2,), rate)
            optimizer.step()

    first = compared(lambda: train(1.0), lambda: train(2.0), "step").first
    assert (first.step, first.variable) == (1, "parameter 1")


class Inheriting(torch.optim.SGD):
    def step(self, closure=None):
        return super().step(closure)


@pytest.mark.parametrize("uses_closure", [False, True])
def test_steps_are_counted_once_with_two_optimizers_and_a_subclass(uses_closure):
    def train(rate):
        torch.manual_seed(0)
        model = Net()
        optimizers = torch.optim.SGD(model.head.parameters(), 0.1), Inheriting(model.blocks.parameters(), 0.1)
        for step in range(4):
            optimizers[1].param_groups[0]["lr"] = rate if step == 2 else 0.1
            model.zero_grad()
            if uses_closure:
                optimizers[0].step(lambda: model(torch.ones(2, 16)).sum().backward())
            else:
                model(torch.ones(2, 16)).sum().backward()
                optimizers[0].step()
            optimizers[1].step()

    gap = compared(lambda: train(0.1), lambda: train(0.2))
    assert (gap.steps, gap.first.step, gap.first.variable) == (4, 2, "learning rate")
    assert gap.table.filter(name="head.weight", kind="gradient")["step"].to_list() == [0, 1, 2, 3]


def train_gan(first, last, state=None, lost=None):
    torch.manual_seed(0)
    parts = {"maker": torch.nn.Linear(3, 4), "judge": torch.nn.Linear(4, 1)}
    parts |= {f"{name}'s optimizer": torch.optim.Adam(model.parameters()) for name, model in parts.items()}
    for name in parts.keys() - {lost} if state else ():
        parts[name].load_state_dict(state[name])
    for iteration in range(first, last):
        for sign, name in ((1, "judge"), (-1, "maker")):
            parts[f"{name}'s optimizer"].zero_grad()
            (sign * parts["judge"](parts["maker"](torch.full([3], iteration + 1.0)))).backward()
            parts[f"{name}'s optimizer"].step()
    return {name: part.state_dict() for name, part in parts.items()}


@pytest.mark.parametrize("lost", [None, "maker's optimizer"])
def test_a_resumed_gan_is_aligned(lost):
    state = train_gan(0, 4)
    gap = compared(lambda: train_gan(0, 6), lambda: train_gan(4, 6, state, lost), "step")
    assert gap.resumed_at == 8
    assert (gap.equal, gap.not_restored) == (not lost, ["optimizer"] if lost else []), gap


def test_a_resume_while_the_learning_rate_is_zero_is_aligned():
    def train(first, last, weight):
        model = torch.nn.Linear(1, 1, bias=False, device="meta")
        model.weight = torch.nn.Parameter(torch.tensor([[weight]]))
        optimizer = torch.optim.SGD(model.parameters(), 0)
        for step in range(first, last):
            optimizer.param_groups[0]["lr"] = 0 if 2 <= step < 6 else 0.5
            optimizer.zero_grad()
            model(torch.tensor([step + 1.0])).backward()
            optimizer.step()
        return model.weight.item()

    gap = compared(lambda: train(0, 8, 1.0), lambda: train(4, 8, -0.5))
    assert (gap.resumed_at, gap.equal) == (4, True), gap


@pytest.mark.parametrize("calls_step", [True, False])
def test_a_value_that_is_added_beside_an_optimizer_has_its_own_step(calls_step):
    with wb.record("a") as run:
        trainer = Trainer("cpu")
        for step in range(3):
            run.add("before", float(step))
            trainer.train(step + 1)
            if calls_step:
                run.add("after", float(step))
                run.step()
    added = wb.compare_runs("a", "a").table.filter(kind="added")
    assert added["step"].to_list() == ([0, 0, 1, 1, 2, 2] if calls_step else [0, 1, 2])


class Wrapping(torch.nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.wrap = wrap

    def forward(self, x):
        return self.wrap(x + 1)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y: (torch.distributions.Normal(y, 1), torch.ones(1)),
        lambda y: types.SimpleNamespace(y=y),
        lambda y: y.numpy(),
        lambda y: y.sum().item(),
    ],
)
def test_an_output_is_found_in_any_object(wrap):
    models = [Wrapping(lambda y, shift=shift: wrap(y + shift)) for shift in (0, 1)]
    assert not compared(*(functools.partial(model, torch.ones(3)) for model in models)).equal


HARD_TO_SEE = {
    "sparse indices": lambda y, n: torch.sparse_coo_tensor([[0, 1 + n]], y[:2], (4,), check_invariants=True),
    "quantization scale": lambda y, n: torch.quantize_per_tensor(y * (1 + n), 0.5 * (1 + n), 0, torch.qint8),
    "jagged lengths": lambda y, n: torch.nested.nested_tensor(list(y.split([1 + n, 2 - n])), layout=torch.jagged),
    "nested lengths": lambda y, n: torch.nested.nested_tensor(list(y.split([1 + n, 2 - n]))),
    "an array": lambda y, n: (y, y.numpy() + n),
    "after a text": lambda y, n: (y, ("label", y + n)),
    "deep down": lambda y, n: (y, functools.reduce(lambda inner, _: [inner], range(20), y + n)),
    "as long as CUDA's generator": lambda y, n: {"logits": y, "mask": torch.full([16], n, dtype=torch.uint8)},
    "as long as the CPU's": lambda y, n: {"logits": y, "mask": torch.full([5056], n, dtype=torch.uint8)},
    "as long as NumPy's": lambda y, n: {"logits": y, "ids": np.full(624, n, np.uint32)},
    "integers": lambda y, n: {"logits": y, "predictions": torch.tensor([1, n])},
}
ONLY_RETURNED = {
    "a text": lambda y, n: {"logits": y, "text": "ab"[n]},
    "a number": lambda y, n: (y, 0.5 + n),
    "tokens": lambda y, n: {"logits": y, "tokens": [[1, 2], [3, n]]},
    "one more box": lambda y, n: [y] * (2 + n),
    "another key": lambda y, n: {"logits": y, "ab"[n]: y},
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("other", [0, 1])
@pytest.mark.parametrize("case", HARD_TO_SEE | ONLY_RETURNED)
def test_all_that_a_model_returns_counts(case, other):
    models = [Wrapping(functools.partial((HARD_TO_SEE | ONLY_RETURNED)[case], n=n)) for n in (0, other)]
    gap = compared(*(functools.partial(model, torch.ones(3)) for model in models))
    assert (gap.equal, gap.inconclusive) == (other == 0, None)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("other", [0, 1])
@pytest.mark.parametrize("case", HARD_TO_SEE)
def test_every_array_that_is_saved_counts(case, other):
    def work(n):
        torch.save(HARD_TO_SEE[case](torch.nn.ReLU()(torch.ones(3)), n), "results.pt")

    gap = compared(lambda: work(0), lambda: work(other))
    assert (gap.equal, gap.inconclusive) == (other == 0, None)


def test_timings_settings_and_unused_generators_do_not_count():
    def work(n):
        Wrapping(lambda y: {"logits": y, "elapsed_time": 0.5 + n, "fps": [1.5, n]})(torch.ones(3))
        states = torch.Generator().manual_seed(n).get_state(), np.random.RandomState(n).get_state()
        on_gpus = [torch.full([16], n, dtype=torch.uint8)]
        torch.save(
            {"states": states, "cuda_rng": on_gpus, "folder": f"run_{n}", "hours": np.float64(n)}, "checkpoint.pt"
        )
        torch.save(dict.fromkeys(["start_epoch", "t_epoch", "log_step", "best_time"], n), "settings.pt")

    assert compared(lambda: work(0), lambda: work(1)).equal


@pytest.mark.parametrize(
    ("key", "values"),
    [("epoch", (3, 4)), ("val_loss", (0.9, np.float32(0.8))), ("best_prec1", (70, 50)), ("f1", (0.7, 0.5))],
)
def test_a_checkpoints_own_score_or_step_counts(key, values):
    def work(value):
        torch.save({"weights": torch.nn.ReLU()(torch.ones(3)), key: value}, "checkpoint.pt")

    assert compared(lambda: work(values[0]), lambda: work(values[1])).first.variable == f"checkpoint[{key!r}]"


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (["a", "ema"], ["a"], "only `run_0` saves `checkpoint['ema']`"),
        (["a"], ["ema", "a"], "only `run_1` saves `checkpoint['ema']`"),
        (["a", "head"], ["a", "_orig_mod.head"], "Equal"),
    ],
)
def test_a_tensor_that_one_checkpoint_lacks_counts_unless_it_may_be_renamed(first, second, verdict):
    def work(names):
        torch.save(dict.fromkeys(names, torch.nn.ReLU()(torch.ones(3))), "checkpoint.pt")

    runs = [recorded(f"run_{at}", functools.partial(work, names)) for at, names in enumerate([first, second])]
    assert verdict in wb.compare_runs(*runs).verdict


def test_a_further_checkpoint_in_one_run_is_no_difference():
    def work(saves_more):
        torch.save({"a": (weights := torch.nn.ReLU()(torch.ones(3)))}, "model.pt")
        if saves_more:
            torch.save({"a": weights, "moments": weights}, "checkpoint.pt")

    assert compared(lambda: work(False), lambda: work(True)).equal


def test_an_extra_output_is_named_and_hides_no_later_difference():
    def work(names, last):
        for value in (1.0, last):
            Wrapping(lambda y: dict.fromkeys(names, y))(torch.full([3], value))

    runs = [
        recorded(f"run_{at}", functools.partial(work, *way)) for at, way in enumerate([("a", 1), ("ab", 1), ("ab", 2)])
    ]
    assert "only `run_1` returns `Wrapping['b']`" in wb.compare_runs(runs[0], runs[1]).verdict
    assert "the batch" in wb.compare_runs(runs[0], runs[2]).verdict


@pytest.mark.parametrize("ending", ["dict", "model", "safetensors", "update"])
def test_what_is_saved_or_left_at_the_end_counts(ending):
    model = torch.nn.Linear(2, 2)

    def work(value):
        torch.nn.init.ones_(model.weight)
        model(torch.ones(2))
        average = torch.nn.Linear(2, 2, bias=False, device="meta")
        average.weight = torch.nn.Parameter(torch.full([2, 2], value))
        if ending == "update":
            model.weight.data -= value
        elif ending == "safetensors":
            pytest.importorskip("safetensors.torch").save_file({"w": average.weight.data}, "model.safetensors")
        else:
            torch.save(average if ending == "model" else {"average": [average.weight]}, "model.pt")

    first = compared(lambda: work(1.0), lambda: work(2.0)).first
    assert first.phase == ("end" if ending == "update" else "saving")


def test_weights_that_are_loaded_over_are_not_saved():
    def work():
        model = torch.nn.Linear(2, 2, device="meta").to_empty(device="cpu")
        model.weight.data.fill_(next(runs))
        model.load_state_dict(model.state_dict() | {"weight": torch.ones(2, 2), "bias": torch.ones(2)})
        model(torch.ones(2))

    runs = iter(range(2))
    assert compared(work, work).equal


@pytest.mark.parametrize(("other", "is_equal"), [([3, 1, 2], True), ([3, 1, 4], False)])
def test_threads_may_call_a_model_in_any_order(other, is_equal):
    def work(tasks):
        with ThreadPoolExecutor(1) as pool:
            list(pool.map(model, torch.tensor(tasks).float()[:, None]))

    model = torch.nn.Linear(1, 2)
    assert compared(lambda: work([1, 2, 3]), lambda: work(other)).equal == is_equal


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("level", LEVELS)
def test_torchscript_is_made_and_called(level):
    def work():
        torch.manual_seed(0)
        model, x = Net().eval(), torch.ones(2, 16)
        return torch.jit.trace(model, x)(x), torch.jit.script(torch.nn.Sequential(torch.nn.BatchNorm1d(16)))(x)

    gap = wb.compare_runs(work, work, level=level)
    assert gap.equal, gap


def test_a_recorded_model_is_saved_whole_and_freed():
    with wb.record("a"):
        trainer = Trainer("cpu").train(1)
        torch.save([trainer.model, trainer.optimizer], file := io.BytesIO())
        assert b"workbench" not in file.getvalue()
        weight = torch.utils.weak.WeakIdRef(trainer.model.head.weight)
        del trainer
        gc.collect()
        assert weight() is None
    assert torch.nn.Module.__call__ is torch.nn.Module._wrapped_call_impl


def test_a_failure_of_the_recorder_does_not_end_the_training(monkeypatch, capfd):
    expected = bits_of(Trainer("cpu").train(4))
    recorded("a", lambda: Trainer("cpu").train(4))

    def break_it(trainer):
        if trainer.step == 2:
            monkeypatch.setattr("workbench.execution.recorder.torch_hooks.memory_of", lambda tensor: 1 / 0)

    with wb.record("b", "operation"):
        trainer = Trainer("cpu").train(4, break_it)
    assert bits_of(trainer) == expected
    assert capfd.readouterr().err.count("The job goes on") == 1
    gap = wb.compare_runs("a", "b")
    assert (gap.equal, "ZeroDivisionError" in gap.inconclusive, gap.steps) == (False, True, 2)


def test_sparse_gradients_lazy_modules_and_transforms_are_recorded():
    def train():
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Embedding(9, 4, sparse=True), torch.nn.LazyLinear(2))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model(torch.tensor([1, 1, 3])).sum().backward()
        optimizer.step()
        return torch.func.vmap(torch.func.grad(lambda x: model[1](x).sum()))(torch.ones(3, 4))

    for level in LEVELS:
        gap = wb.compare_runs(train, train, level=level)
        assert gap.equal, gap
        assert gap.table.filter(name="0.weight", kind="gradient").height == 1


@pytest.mark.slow
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("way", ["model", "in place", "blocks", "function"])
def test_compiled_code_gets_the_same_graphs_and_no_warning(level, way):
    def graphs_of(train):
        graphs = []

        def backend(graph, _):
            graphs.append([node.op for node in graph.graph.nodes])
            return graph.forward

        def wrap(model):
            for part in {"in place": [model], "blocks": model.blocks}.get(way, ()):
                part.compile(backend=backend, fullgraph=True)
            compiled = {"model": model, "function": lambda x: model(x)}.get(way)
            return torch.compile(compiled, backend=backend, fullgraph=True) if compiled else model

        torch._dynamo.reset()
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*hook")
            train(lambda: Trainer("cpu", wrap).train(3))
        return graphs

    assert graphs_of(lambda work: recorded("a", work, level)) == graphs_of(lambda work: work()) != []
    gap = wb.compare_runs("a", recorded("b", lambda: Trainer("cpu").train(3), "module"))
    assert (gap.equal, gap.steps) == (True, 3), gap


@pytest.mark.gpu
@pytest.mark.parametrize("level", LEVELS)
def test_recording_does_not_wait_for_the_gpu(level):
    model, x = Net().cuda(), torch.ones(32, 16, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step():
        model(x).sum().backward()
        optimizer.step()

    with wb.record("a", level):
        step(), step()
        torch.cuda._sleep(4 * 10**9)
        (asleep := torch.cuda.Event()).record()
        step()
        assert not asleep.query()


@pytest.mark.gpu
@pytest.mark.parametrize("level", LEVELS)
def test_a_graph_can_be_captured_and_what_it_computes_is_not_called_equal(level):
    model, x = Net().cuda().eval(), torch.ones(32, 16, device="cuda")

    @torch.no_grad()
    def work():
        expected = model(x)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            output = model(x)
        graph.replay()
        assert output.equal(expected)

    assert "CUDA graph" in compared(work, work, level).inconclusive
