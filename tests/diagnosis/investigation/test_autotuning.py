"""The whole search for an autotuner's choice. A stand-in for Triton has timings that the number of the run decides."""

import sys
from dataclasses import replace

import pytest

import workbench as wb
from workbench.diagnosis.recorded import runs
from workbench.execution.program_runner import ProgramRunner

pytestmark = pytest.mark.slow

AUTOTUNER = """import os, pathlib
class Autotuner:
    def __init__(self, fn, timings):
        self.base_fn, self.timings, self.cache = fn, timings, {}
    def _bench(self, config):
        return [self.timings[config]]
    def run(self):
        stored = pathlib.Path(os.environ["TRITON_CACHE_DIR"])
        is_kept = os.environ["TRITON_CACHE_AUTOTUNING"] == "1"
        if is_kept and stored.exists():
            self.best_config = self.cache["key"] = stored.read_text()
        else:
            self.best_config = self.cache["key"] = min(self.timings, key=lambda each: self._bench(config=each))
        if is_kept:
            stored.write_text(self.best_config)
        return self.base_fn(self.best_config)
"""
SCRIPT = """import os
from triton.runtime.autotuner import Autotuner
with open(os.environ["RUNS"], "a") as runs:
    run = runs.tell()
    runs.write(".")
@lambda fn: Autotuner(fn, {"small": 1.0, "large": RIVAL})
def total(config):
    return {"small": 1.0000001, "large": 1.0000002}[config]
print("total", total.run())
"""


@pytest.mark.parametrize(
    ("rival", "verdict", "most_runs"),
    [("1.5 if run % 3 else 0.5", "varies", 10), ("1.02", "fragile", 10), ("1.5", "reproducible", 5)],
    ids=["another winner in every third run", "a close race", "a clear winner"],
)
def test_a_choice_is_pinned_unless_it_is_clear(rival, verdict, most_runs, tmp_path, monkeypatch, numbered_runs):
    situation = ProgramRunner.situation
    monkeypatch.setattr(ProgramRunner, "situation", lambda runner: replace(situation(runner), gpu=True))
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)
    (tmp_path / "triton/runtime").mkdir(parents=True)
    (tmp_path / "triton/__init__.py").touch()
    (tmp_path / "triton/runtime/autotuner.py").write_text(AUTOTUNER)
    (tmp_path / "job.py").write_text(SCRIPT.replace("RIVAL", rival))
    case = wb.investigate(wb.Command([sys.executable, "job.py"], cwd=tmp_path), progress=False)
    found = [(each.cause, each.where.line, each.fix.name) for each in case.findings]
    expected = [] if verdict == "reproducible" else [("process-dependent", 6, "pin-autotuning")]
    assert (case.verdict, found) == (verdict, expected), case.evidence.rows()
    assert case.runs == len(numbered_runs.read_text()) <= most_runs, case.evidence.rows()
    assert not (tmp_path / "autotuning").exists()


ON_TRITON = """import itertools, torch, triton, triton.language as tl
timings = itertools.cycle([1.0, RIVAL])
CONFIGS = [triton.Config({"BLOCK": block}) for block in (64, 1024)]
@triton.autotune(CONFIGS, key=[], do_bench=lambda call, quantiles: [next(timings)] * len(quantiles))
@triton.jit
def row_sums(rows, sums, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, 4096, BLOCK):
        total += tl.load(rows + tl.program_id(0) * 4096 + start + tl.arange(0, BLOCK))
    tl.store(sums + tl.program_id(0), tl.sum(total))
torch.manual_seed(0)
sums = torch.zeros(64, device="cuda")
row_sums[(64,)](torch.randn(64, 4096).cuda(), sums)
torch.save(sums.cpu(), "sums.pt")
"""


@pytest.mark.gpu
@pytest.mark.parametrize(("rival", "findings"), [("1.02", [("process-dependent", 4, "pin-autotuning")]), ("1.5", [])])
def test_a_close_race_in_triton_itself_is_tipped(rival, findings, tmp_path):
    pytest.importorskip("triton")
    (tmp_path / "job.py").write_text(ON_TRITON.replace("RIVAL", rival))
    case = wb.investigate(wb.Command([sys.executable, "job.py"], cwd=tmp_path), progress=False)
    assert [(each.cause, each.where.line, each.fix.name) for each in case.findings] == findings, case.evidence.rows()
    assert case.verdict == ("fragile" if findings else "reproducible")
