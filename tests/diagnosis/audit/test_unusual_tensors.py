"""No verb crashes or changes sound code on tensors that are not plain memory."""

import itertools
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.rows import tally
from workbench.execution.injection.agent import Agent, Mode
from workbench.execution.injection.logs import Role, read_logs
from workbench.execution.outcome import Outcome

torch = pytest.importorskip("torch")

from tests.diagnosis.audit.unusual_tensors import CASES, Pair, Tagged, everything  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")  # that some of these are in beta, or deprecated
ROOT = Path(__file__).parents[3]
COUNTER = itertools.count()


def batch(device="cpu"):
    return torch.randn(8, 8, generator=torch.Generator().manual_seed(0)).to(device)


def replayed(call, folder):
    with Agent(folder).watching(Mode.REPLAY, operations=True):
        output = call()
    return output, tally(read_logs(folder), UserCode())


@pytest.mark.parametrize("name", CASES)
def test_replays_keep_the_bits_and_blame_nothing(name, tmp_path):
    x = batch()
    output, found = replayed(lambda: CASES[name](x), tmp_path)
    assert Outcome.of(output).digests == Outcome.of(CASES[name](x)).digests
    assert found.culprits == []
    assert 2 * sum(row.checked for row in found.rows) > len(found.rows)


def then_noise(x):
    results = everything(x)
    noise = torch.rand(3)
    return results, noise


def then_the_size(x):
    everything(batch(x.device))
    return x * len(x)


@pytest.mark.slow
def test_audit_calls_them_reproducible():
    audit = wb.audit(everything, (batch(),), runs=1)
    assert (audit.verdict, audit.culprits.height) == ("reproducible", 0), audit.notes


@pytest.mark.slow
def test_locate_follows_them_to_the_line_that_varies():
    assert wb.locate(then_noise, (batch(),), budget=600).variable == "noise"


@pytest.mark.slow
def test_invariance_follows_them_to_the_operation_that_differs():
    found = wb.invariance(then_the_size, (batch(),))
    assert (found.depends_on, found.where.operation) == (["batch-size"], "aten.mul")


@pytest.mark.slow
def test_diagnose_follows_them_to_the_cause():
    found = wb.diagnose(then_noise, (batch(),), budget=600)
    assert [(each.cause, each.where.variable) for each in found.findings] == [("unseeded-rng", "noise")]


@pytest.mark.parametrize(
    "make",
    [
        lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        lambda x: x.to_sparse_csr(),
        lambda x: torch.nested.nested_tensor([x[0], x[1, :3]]),
        lambda x: torch.nested.nested_tensor([x[0], x[1, :3]], layout=torch.jagged),
        lambda x: x.to_mkldnn(),
        lambda x: x.to("meta"),
        lambda x: torch._subclasses.FakeTensorMode().from_tensor(x),
        lambda x: torch._efficientzerotensor(x.shape),
        lambda x: x.as_subclass(Tagged),
    ],
    ids=["quantized", "sparse", "nested", "jagged", "mkldnn", "meta", "fake", "zero", "subclass"],
)
def test_one_can_be_an_argument_and_an_output(make):
    def noisy(given):
        same = given.clone()
        noise = torch.rand(3)
        return same, noise

    assert wb.locate(noisy, (make(batch()),), budget=600).variable == "noise"


@torch.library.custom_op("example::count", mutates_args=())
def count(x: torch.Tensor) -> torch.Tensor:
    return x + next(COUNTER)


def test_a_culprit_is_found_inside_a_subclass_and_on_a_sparse_tensor(tmp_path):
    x = batch()
    scale = torch.library.custom_op(
        "example::scale", lambda x: x * next(COUNTER), mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    _, found = replayed(lambda: (count(Pair(x, x)), scale(x.to_sparse())), tmp_path)
    assert [row.place.operation for row in found.culprits] == ["example.count", "example.scale"]


def test_a_replay_does_not_undo_what_another_thread_draws_from_numpy(tmp_path, monkeypatch):
    from workbench.execution.tracers import torch_replay

    drawn, copy = [], torch_replay._copy

    def copy_while_another_thread_draws(tensor):
        (thread := threading.Thread(target=lambda: drawn.append(np.random.random()))).start()
        thread.join()
        return copy(tensor)

    monkeypatch.setattr(torch_replay, "_copy", copy_while_another_thread_draws)
    replayed(torch.full((4,), 0.5).bernoulli, tmp_path)
    assert len(set(drawn)) == len(drawn) > 1


def test_a_process_is_known_by_its_group_and_loader_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 5)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 8)
    worker = torch.utils.data._utils.worker
    monkeypatch.setattr(worker, "_worker_info", worker.WorkerInfo(id=2, num_workers=3, seed=0, dataset=None))
    replayed(batch().exp, tmp_path)
    assert [log.role for log in read_logs(tmp_path)] == [Role(rank=5, local_rank=1, worker=2)]


ON_THE_GPU = """
import warnings
import workbench as wb
from tests.diagnosis.audit.test_unusual_tensors import batch, everything, then_noise, then_the_size

warnings.simplefilter("ignore")
x = batch("cuda")
audit = wb.audit(everything, (x,), runs=1, progress=False)
print(audit.summary, audit.notes, *audit.table.filter(audit.table["status"] != "checked").rows(), sep="\\n", flush=True)
assert audit.output_varies is False and audit.verdict != "inconclusive"
assert all("results stayed the same" in reason for reason in audit.culprits["reason"])  # as a sort's scratch may
assert wb.locate(then_noise, (x,), budget=100, progress=False).variable == "noise"
assert wb.invariance(then_the_size, (x,), progress=False).where.operation == "aten.mul"
"""


@pytest.mark.gpu
def test_on_the_gpu():
    """In a process of its own, since an illegal address would end this one's context."""
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    done = subprocess.run([sys.executable, "-c", ON_THE_GPU], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
