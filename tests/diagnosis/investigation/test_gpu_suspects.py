"""The search on a GPU, with a stand-in for the runs, so that it needs none."""

import sys
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench.core.leaf import Leaf
from workbench.core.provenance import Provenance
from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.rows import Row, Symptom
from workbench.diagnosis.recorded.kernel_suspects import KernelSuspects
from workbench.diagnosis.recorded.provocations import provocations
from workbench.diagnosis.recorded.runs import RecordedRuns, Run, Treatment, compared
from workbench.diagnosis.recorded.suspects import Suspects
from workbench.execution.controls.control import Situation
from workbench.execution.controls.libraries import PINNED_AUTOTUNING, PINNED_CUDNN
from workbench.execution.injection.torch_autotuners import AutotunerWatcher, choice_number
from workbench.execution.monitor import Monitor
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target
from workbench.execution.tracers.place import Place
from workbench.measure.location import Location

SCRIPT = """torch.backends.cudnn.benchmark = True
def forward(x):
    return convolve(x)
@triton.jit
def total(out):
    tl.atomic_add(out, 1.0)
batch = staging.to("cuda", non_blocking=True)
"""


def run_with(settings=(), **logged):
    process = SimpleNamespace(settings=dict(settings), sites={})
    return Run(SimpleNamespace(processes=[process]), None, [], {}, defaultdict(list, logged))


@pytest.fixture
def script(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    return str(tmp_path / "train.py")


@pytest.fixture
def suspects(script, tmp_path):
    def of(a, b=None, *, replayed=(), is_rounding=True, **first):
        uses, here = Situation(frozenset({"torch", "random"}), gpu=True), Provenance.here()
        command = wb.Command(["python", "train.py"], cwd=tmp_path)
        runner = SimpleNamespace(situation=lambda: uses, target=command, user=UserCode(), provenance=here)
        where = Location(provenance=here, title="", step=0, **{"file": "train.py"} | first)
        pair = compared(*[SimpleNamespace(is_recorded=False, recording=None)] * 2)
        gap = replace(pair.gap, first=where, beyond_rounding=None if is_rounding else where)
        return list(Suspects(runner, replace(pair, a=a, b=b or a, gap=gap), lambda: replayed, is_slow=True))

    return of


def said(suspect):
    return suspect.cause, suspect.remedy, suspect.where.line


@pytest.mark.parametrize(
    ("benchmark", "expected"),
    [("True", ("process-dependent", "pin-cudnn", 1)), ("False", ("rounding-order", "cudnn-deterministic", 3))],
)
def test_a_convolution_is_blamed_on_the_benchmark_only_where_that_is_on(benchmark, expected, suspects):
    run = run_with({"cudnn.benchmark": benchmark})
    assert said(suspects(run, operation="aten.convolution", line=3, inputs_equal=True)[0]) == expected


@pytest.mark.parametrize(
    ("phase", "state", "expected"),
    [
        ("forward", None, ["pin-cudnn", "cudnn-first-choice", "cudnn-deterministic"]),
        ("backward", None, ["pin-cudnn", "cudnn-deterministic"]),
        ("backward", "no compiler", ["cudnn-first-choice", "cudnn-deterministic"]),
        ("backward", "pinned", ["cudnn-no-atomics"]),
    ],
)
def test_the_benchmark_is_kept_where_it_can_be_pinned(phase, state, expected, suspects, monkeypatch, tmp_path):
    run = run_with({"cudnn.benchmark": "True"})
    if state == "pinned":
        run.treatment = Treatment((PINNED_CUDNN,))
    elif state == "no compiler":
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("CXX", "no-such-compiler")
    found = suspects(run, operation="aten.convolution", line=3, inputs_equal=True, phase=phase)
    assert [each.remedy for each in found if "cudnn" in (each.remedy or "")] == expected


def test_a_copy_that_changes_its_values_is_no_kernels_fault_and_has_no_remedy(suspects, script):
    run = run_with(hazard=[{"hazard": "upload", "file": script, "line": 7, "operation": "aten._to_copy"}])
    found = suspects(run, operation="aten._to_copy", line=7, inputs_equal=True, is_rounding=False)
    assert said(found[0]) == ("missing-sync", None, 7)


@pytest.mark.parametrize(("late_frames", "waits"), [([16], 2), ([32], 1)], ids=["the same copy", "another"])
def test_a_plain_copy_that_overlaps_at_both_ends_is_waited_for_at_both(late_frames, waits, suspects):
    early = {"hazard": "early_copy", "frames": [16]}
    run = run_with(
        hazard=[each | {"file": "solver"} for each in (early, {"hazard": "late_copy", "frames": late_frames})]
    )
    found = next(each for each in suspects(run, file=None) if each.cause == "missing-sync")
    assert (len(found.treatment.controls), "before and after" in found.edit) == (waits, waits == 2)


def test_another_choice_comes_before_the_empty_memory_that_its_kernel_fills(suspects, script):
    choice = {"tuner": "Triton", "kernel": "total", "tuning": "total 0", "file": script, "line": 4}
    a, b = (run_with(choice=[choice | {"config": config}]) for config in "ab")
    first = {"operation": "aten.empty", "line": 3, "inputs_equal": False}
    assert said(suspects(a, b, **first)[0]) == ("process-dependent", "pin-autotuning", 4)
    assert said(suspects(a, a, **first)[0]) == ("uninitialized-memory", None, 3)


def test_a_replayed_kernel_is_placed_at_its_atomic_and_stands_without_a_remedy(suspects):
    sums = [np.float32([total]).view(np.uint8) for total in (1000.0, 1000.00006)]
    row = Row(Place(kernel="total"), symptom=Symptom.REPLAYS_DIFFER)
    row.values = tuple(Leaf("", "uint8", (4,), each) for each in sums)
    cured, proven, *_ = suspects(run_with(), replayed=[row], operation="aten.add_", line=3, inputs_equal=False)
    assert [said(cured), said(proven)] == [("rounding-order", "exact-atomics", 6), ("rounding-order", None, 6)]
    assert proven.is_proven


def test_a_compiled_operation_gets_its_own_line_and_not_that_of_def(suspects, script):
    entry = {"operation": "aten.attend", "file": script, "line": 3, "function": "forward", "library_line": None}
    run = run_with(compiled=[entry | {"is_backward": True, "is_atomic": False}])
    first = {"operation": "aten.attend", "inputs_equal": True}
    assert suspects(run, line=2, function="forward", **first)[0].where.line == 3
    assert suspects(run, line=7, function="<module>", **first)[0].where.line == 7


def test_what_only_hides_a_bug_is_no_remedy(suspects):
    found = suspects(run_with(), operation="aten.add_", line=3, inputs_equal=False)
    hiding = {each.cause: each.remedy for each in found if each.cause in ("missing-sync", "uninitialized-memory")}
    assert hiding == {"missing-sync": None, "uninitialized-memory": None}


def test_all_gpu_work_and_listings_are_provoked_in_two_runs():
    hazards = [{"hazard": name} for name in ("upload", "download", "side_stream")]
    run = run_with(hazard=hazards, choice=[{"tuning": "total 0", "config": "a"}], listing=[{"line": 1}])
    uses = Situation(frozenset({"torch"}), gpu=True)
    found = provocations(run, uses, [])
    assert [(len(each.on_the_gpu.controls), each.cause) for each in found] == [(2, "file-order"), (1, "file-order")]


def test_workers_share_those_two_runs_and_can_be_left_out_again():
    run = run_with(listing=[{"line": 1}])
    run.thread_lines = {("train.py", 2): "thread"}
    found = provocations(run, Situation(frozenset({"torch"}), gpu=False), [])
    kinds = [[type(control).__name__ for control in each.treatment.controls] for each in found]
    assert kinds == [["ListingOrder", "ThreadTiming"]] * 2
    assert [(each.cause, each.without_workers.cause) for each in found] == [("race", "file-order")] * 2


@pytest.mark.parametrize(("rival", "chosen"), [(1.02, "rival"), (1.2, "winner")])
def test_a_handicap_tips_only_a_close_race(rival, chosen, monkeypatch):
    class Autotuner:
        def __init__(self):
            self.cache, self.base_fn = {}, said

        def _bench(self, config):
            return [{"winner": 1.0, "rival": rival}[config]]

        def run(self):
            self.best_config = self.cache["key"] = min(["winner", "rival"], key=lambda each: self._bench(config=each))

    monkeypatch.setattr("sys.meta_path", [])
    logged = []
    watcher = AutotunerWatcher(lambda _, **entry: logged.append(entry), {choice_number("said 0", "winner")})
    watcher._watch_triton(SimpleNamespace(Autotuner=Autotuner))
    Autotuner().run()
    monkeypatch.undo()
    assert [(each["kernel"], each["config"]) for each in logged] == [("said", chosen)]


@pytest.mark.slow
def test_jax_takes_the_pinned_folder_and_its_scatters_and_products_get_their_lines(tmp_path, monkeypatch):
    pytest.importorskip("jax")
    source = """import os, jax, jax.numpy as jnp
def loss(table, rows):
    picked = table[rows]
    picked = picked @ table
    return jnp.take_along_axis(picked, rows[:, None], 1).sum()
jax.jit(jax.grad(loss))(jnp.ones((2, 2)), jnp.array([1, 1, 0]))
open(os.environ["XLA_FLAGS"].split('"')[1] + "/choice", "x")
"""
    (tmp_path / "job.py").write_text(source)
    with runner_for(as_target(wb.Command([sys.executable, "job.py"], cwd=tmp_path), (), None), Monitor()) as runner:
        runs, pinned = RecordedRuns(runner, None), Treatment((PINNED_AUTOTUNING,))
        run = runs.run(pinned)
        assert [each.name for each in runs._folder.glob("autotuning/xla/*")] == ["choice"]
        monkeypatch.setattr(runner, "situation", lambda: Situation(frozenset({"jax", "random"}), gpu=True))
        suspects = list(KernelSuspects(runner, compared(run, run), list).unrecorded())
    assert [(each.remedy, each.where.line) for each in suspects] == [("pin-autotuning", 4), ("xla-deterministic", 3)]


def test_a_line_that_comes_late_is_delayed_though_others_have_used_up_the_time(monkeypatch, tmp_path):
    torch = pytest.importorskip("torch")
    from workbench.execution.recorder import torch_streams

    monkeypatch.setenv(f"{torch_streams.PREFIX}FOLDER", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "_sleep", (delays := []).append)
    watcher = torch_streams.StreamWatcher(None)
    for line in range(30):
        delays.clear()
        for _ in range(9):
            watcher._delay_the_line(Place("train.py", line))
    assert len(delays) == 3
