"""Recordings of PyTorch's modules and optimizers, in this process."""

import functools
import gc
import io
import warnings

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
            monkeypatch.setattr("workbench.execution.recorder.recorder.fingerprint", lambda array: 1 / 0)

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
