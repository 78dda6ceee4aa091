"""Replaying PyTorch's operations, on the CPU. Those that vary do so on every call."""

import itertools
import json
import subprocess
import sys

import pytest

import workbench as wb

torch = pytest.importorskip("torch")

MODEL = '''
import os
import torch
from torch import nn


@torch.library.custom_op("example::jitter", mutates_args=())
def jitter(x: torch.Tensor) -> torch.Tensor:
    """Moves each element by one step, or leaves it."""
    with open("/dev/urandom", "rb") as chance:  # like timing, no seed holds it still
        moves = torch.tensor(list(chance.read(x.numel()))).view(x.shape) % 2
    return (x.contiguous().view(torch.int32) + moves.int()).view(torch.float32)


class NoisyGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return jitter(gradient * 2)


class Block(nn.Module):
    def __init__(self, is_noisy):
        super().__init__()
        self.linear, self.norm, self.is_noisy = nn.Linear(16, 16), nn.BatchNorm1d(16), is_noisy

    def forward(self, x):
        x = nn.functional.dropout(self.norm(self.linear(x)))
        return NoisyGradient.apply(x) if self.is_noisy else x


def train(is_noisy):
    torch.manual_seed(0)
    model = nn.Sequential(Block(False), nn.Sequential(Block(is_noisy)))
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(32, 16)).square().mean().backward()
        optimizer.step()
    return model.state_dict()


if __name__ == "__main__":
    print({name: each.tolist() for name, each in train(bool(os.environ.get("NOISY"))).items()})
'''
NOISY_LINE = 1 + next(number for number, line in enumerate(MODEL.splitlines()) if "NoisyGradient.apply" in line)
PLACE = ("operation", "module", "phase", "line")


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    (path := tmp_path_factory.mktemp("model") / "träin.py").write_text(MODEL, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def model(script):
    namespace = {"__name__": "model"}
    exec(compile(MODEL, str(script), "exec"), namespace)
    return namespace


def test_a_backward_operation_is_traced_to_its_forward_line(model):
    audit = wb.audit(model["train"], (True,))
    assert audit.culprits.select(*PLACE, "max_ulp").rows() == [("example.jitter", "1.0", "backward", NOISY_LINE, 1)]
    assert (audit.verdict, audit.output_varies) == ("varies", True)
    assert set(audit.table["phase"]) == {"forward", "backward", "optimizer"}


def test_dropout_and_batch_norm_are_no_culprits_and_keep_their_bits(model):
    audit = wb.audit(model["train"], (False,))
    assert (audit.verdict, audit.runs, set(audit.table["status"])) == ("reproducible", 6, {"checked"})
    assert {"aten.bernoulli_", "aten.native_batch_norm"} <= set(audit.table["operation"])


@pytest.mark.slow
def test_a_script_is_audited_unchanged_from_the_command_line(script):
    words = [sys.executable, "-m", "workbench", "audit", "--json", "--", "env", "NOISY=1", sys.executable, script]
    done = subprocess.run(words, capture_output=True, text=True)
    (culprit,) = json.loads(done.stdout)["culprits"]
    assert (done.returncode, culprit["file"]) == (1, "träin.py")
    assert tuple(culprit[name] for name in PLACE) == ("example.jitter", "1.0", "backward", NOISY_LINE)


@pytest.mark.slow
def test_a_sound_script_keeps_its_bits(script):
    audit = wb.audit(wb.Command([sys.executable, script]), runs=1)
    assert (audit.verdict, audit.runs) == ("reproducible", 2)


@pytest.mark.slow
def test_locate_names_the_operation(model, script):
    for target, args in (model["train"], (True,)), (wb.Command([sys.executable, script], env={"NOISY": "1"}), ()):
        where = wb.locate(target, args, budget=200)
        assert tuple(getattr(where, name) for name in PLACE) == ("example.jitter", "1.0", "backward", NOISY_LINE)
        assert "NoisyGradient.apply" in where.text


COUNTER = itertools.count()


@torch.library.custom_op("example::drift", mutates_args=("x",))
def drift(x: torch.Tensor) -> None:
    x += (x.abs().sum() > 100) * (next(COUNTER) % 2) * 0.25


def test_variation_that_begins_late_is_found_and_said_not_to_reach_the_output():
    def steps(x):
        scratch = x.clone()
        for _ in range(40):
            drift(scratch.add_(1))
        return x * 2

    audit = wb.audit(steps, (torch.zeros(4),))
    assert audit.culprits.select("operation", "launches", "checked").rows() == [("example.drift", 40, 6)]
    assert audit.output_varies is False
    assert "did not reach the output" in audit.summary


def test_a_checkpointed_operation_is_traced_too(model):
    from torch.utils.checkpoint import checkpoint

    def inner(x):
        return model["NoisyGradient"].apply(x)

    for is_reentrant in (True, False):
        x = torch.ones(64, requires_grad=True)
        audit = wb.audit(lambda x=x, r=is_reentrant: checkpoint(inner, x.sin(), use_reentrant=r).sum().backward())
        assert audit.culprits.select("phase", "line").rows() == [("backward", inner.__code__.co_firstlineno + 1)]


@pytest.mark.slow
def test_the_arguments_and_the_generator_are_left_as_they_were():
    x, state = torch.arange(8.0), torch.get_rng_state()
    audit = wb.audit(lambda x: x.mul_(torch.rand(8)), (x,))
    assert (x.tolist(), torch.get_rng_state().equal(state)) == (list(range(8)), True)
    assert (audit.verdict, audit.culprits.height) == ("varies", 0)


@torch.library.custom_op("example::report", mutates_args=())
def report(x: torch.Tensor) -> None:
    print(x)


def test_what_cannot_be_replayed_is_named():
    audit = wb.audit(lambda x: (report(x), (x + 1) * 2), (torch.ones(4, 4),))
    assert audit.table.filter(status="skipped")["operation"].to_list() == ["example.report"]
    assert audit.summary.endswith("Not checked: 1 operation, in 1 call.")


@pytest.mark.slow
def test_an_audit_is_saved_and_shown(model, tmp_path):
    audit = wb.audit(model["train"], (True,))
    loaded = wb.load(audit.save(tmp_path / "audit.wb"))
    assert (loaded.summary, loaded.table.equals(audit.table)) == (audit.summary, True)
    assert "NoisyGradient.apply" in loaded.to_html(tmp_path / "audit.html").read_text()
    assert len(loaded.plot_launches().data[0].x) == 3


@pytest.mark.slow
def test_a_finding_carries_its_place(model):
    (finding,) = wb.diagnose(model["train"], (True,), budget=300).findings
    assert tuple(getattr(finding.where, name) for name in PLACE) == ("example.jitter", "1.0", "backward", NOISY_LINE)


def gradient_of_prod(x):
    return torch.autograd.grad((y := x.clone().requires_grad_()).prod(1).sum(), y)


@pytest.mark.slow
def test_operations_that_take_another_path_under_a_dispatch_mode_are_reproducible():
    x = torch.randn(32, 32, generator=torch.Generator().manual_seed(0))
    audit = wb.audit(lambda x: (torch.linalg.svdvals(x), torch.linalg.eigvalsh(x), gradient_of_prod(x)), (x,), runs=2)
    assert audit.verdict == "reproducible"
    assert any("Watched runs were compared with each other" in note for note in audit.notes)


def test_another_path_is_not_taken_for_variation_that_reached_the_output():
    x = torch.randn(32, 32, generator=torch.Generator().manual_seed(0))
    audit = wb.audit(lambda x: (drift(x.abs()), gradient_of_prod(x)), (x,), runs=2)
    assert (audit.culprits["operation"].to_list(), audit.output_varies) == (["example.drift"], False)
