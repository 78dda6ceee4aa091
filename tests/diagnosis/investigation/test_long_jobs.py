"""Jobs that would run for hours, and have no optimizer whose steps could be counted."""

import os
import subprocess
import sys
import threading

import pytest

import workbench as wb
from workbench.diagnosis.recorded import runs
from workbench.execution.isolation import streams
from workbench.execution.monitor import Monitor
from workbench.execution.programs.first_lines import FirstLines, StillRunning
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target

pytestmark = pytest.mark.slow

SOLVER = """import os, random, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(f"stopped with a residual of {os.getpid() / 7}"))
generator = random.Random(7)
log = open("energy.csv", "w", buffering=1)
for step in range(10**9):
    energy = generator.random()
    print(f"step {step} energy {energy:.6f}")
    print(energy, file=log)
    time.sleep(0.02)
"""
EVALUATION = """import numpy as np, torch
torch.manual_seed(0)
model = torch.nn.Linear(4, 2)
for batch in range(10**9):
    noise = np.random.default_rng(batch).normal(size=4)
    scores = model(torch.from_numpy(noise).float())
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Any job is long that has not ended in a second, and slow."""
    monkeypatch.setattr(runs, "LONG_SECONDS", 1.0)
    monkeypatch.setattr(runs, "SECONDS_OF_STEPS", 0.5)
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)

    def written(source, **options):
        (tmp_path / "job.py").write_text(source)
        return wb.Command([sys.executable, "job.py"], cwd=tmp_path, env={"PYTHONUNBUFFERED": ""}, **options)

    return written


def test_a_script_gets_its_cause_line_and_fix_from_its_first_lines(job, tmp_path):
    source = SOLVER.replace("Random(7)", "Random()").replace(
        "= generator.random()", "= (step > 4) * generator.random()"
    )
    case = wb.investigate(job(source), steps=20, progress=False)
    assert case.summary.startswith("Varies from step 5 (the printed text).")
    (finding,) = case.findings
    assert (case.verdict, finding.cause, finding.where.line) == ("varies", "unseeded-rng", 3)
    assert finding.fix.name == "seed-new-generators"
    assert "Only the first 20 printed lines were run." in case.summary
    assert "those lines were equal" in case.verification
    assert os.listdir(tmp_path) == ["job.py"]


def test_equal_lines_do_not_clear_a_job_whose_files_were_not_compared(job):
    case = wb.investigate(job(SOLVER), steps=20, progress=False)
    assert (case.verdict, case.findings, case.steps, case.unit) == ("inconclusive", [], 20, "printed line")
    assert "files and final results were not compared" in case.summary


def test_a_binary_that_buffers_its_lines_is_ended_with_no_flag(job, tmp_path):
    (tmp_path / "walk.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\nint main(void) {\nsrand(getpid());\n"
        'for (;;) { printf("position %.6f\\n", rand() / 1e9); usleep(200000); } }'
    )
    subprocess.run(["g++", "-g", "walk.c", "-o", "walk"], cwd=tmp_path, check=True)
    command = wb.Command(["./walk"], cwd=tmp_path).bound((), None)
    command.first_lines = FirstLines(0.3, 0.3, None)
    with pytest.raises(StillRunning):
        command()
    command()
    assert streams._STEADY_SECONDS <= command.first_lines.count < 4096 / len("position 0.123456\n")
    (finding,) = wb.investigate(wb.Command(["./walk"], cwd=tmp_path), steps=2, progress=False).findings
    assert (finding.cause, finding.where.line) == ("unseeded-rng", 5)


def test_a_job_that_prints_only_at_its_start_and_end_is_run_whole(job):
    source = (
        "import os, time\nfor line in range(30): print('option', line, 0.5)\ntime.sleep(1.5)\n"
        "for line in range(30): print('result', line, 0.5)\nopen('result.txt', 'w').write(str(os.getpid() / 7))"
    )
    command = job(source).bound((), None)
    command.first_lines = FirstLines(0.3, 0.3, None)
    with pytest.raises(StillRunning):
        command()
    command(), command()
    assert (command.first_lines.count, command.differences) == (None, ["result.txt"])


def test_lines_that_are_left_out_do_not_move_the_end(job, numbered_runs):
    """Each run prints more of them than the one before."""
    source = (
        "import os, time\nruns = open(os.environ['RUNS'], 'a', buffering=1)\nruns.write('\\n')\n"
        "for step in range(10**9):\n    print('waiting\\n' * runs.tell() ** 2 + f'loss {1 / (1 + step):.4f}')\n"
        "    time.sleep(0.02)"
    )
    command = job(source, ignore="waiting").bound((), None)
    command.first_lines = FirstLines(0, 0, 10)
    command(), command()
    assert command.differences == []
    assert command.reader.latest_texts["the printed text"].split()[-1] == f"{1 / command.first_lines.count:.4f}"


@pytest.mark.parametrize("options", [{"in_place": True}, {"output": "energy.csv"}], ids=str)
def test_a_job_is_not_killed_while_it_writes_a_real_or_a_named_file(options, job):
    case = wb.investigate(job(SOLVER.replace("10**9", "30"), **options), steps=2, budget=4, progress=False)
    assert (case.steps, case.is_isolated) == (None, "in_place" not in options)


@pytest.mark.parametrize(
    ("seed", "steps", "verdict"), [("batch", None, "inconclusive"), ("batch", 5, "reproducible"), ("", 5, "varies")]
)
def test_an_evaluation_is_ended_after_some_calls_of_its_model(seed, steps, verdict, job, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(wb.Command, "can_be_ended_early", False)  # importing PyTorch takes more than a second
    case = wb.investigate(job(EVALUATION.replace("rng(batch)", f"rng({seed})")), steps=steps, progress=False)
    assert (case.verdict, case.unit) == (verdict, "model call")
    assert case.steps == steps if steps else case.steps > 0
    assert [finding.where.line for finding in case.findings] == ([] if seed else [5])


def test_more_steps_than_it_has_calls_run_it_whole(job, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(wb.Command, "can_be_ended_early", False)
    source = "import time\n" + EVALUATION.replace("10**9", "8") + "    time.sleep(0.2)\nprint('score', 0.5)"
    with runner_for(as_target(job(source), (), None), Monitor()) as runner:
        run = (recorded := runs.RecordedRuns(runner, 100)).first_run(may_end_early=True)
        assert (recorded.reach[0], run.outcome.parts["the printed text"]) == (None, "score 0.5\n")


def test_an_evaluation_before_the_first_step_does_not_end_a_training_job(job):
    pytest.importorskip("torch")
    source = EVALUATION.replace("for batch in range(10**9)", "optimizer = torch.optim.SGD(model.parameters())\nif 1")
    source += "    import time; time.sleep(1.5)\nfor batch in range(9): model(torch.ones(4))\n"
    source += "while True:\n    model(torch.ones(4)).sum().backward()\n    optimizer.step()\n    print('loss 0.5')"
    case = wb.investigate(job(source.replace("rng(batch)", "rng(0)")), steps=3, progress=False)
    assert (case.verdict, case.steps, case.unit) == ("reproducible", 3, "step")


def test_the_run_under_way_is_shown_and_can_be_stopped(job, monkeypatch):
    monkeypatch.setattr(runs, "LONG_SECONDS", 600)
    stop, told = threading.Event(), []

    def tell(share, text):
        told.append(text)
        stop.set()

    case = wb.investigate(job(SOLVER), progress=tell, stop=stop)
    assert (told, case.verdict, case.stopped) == (["Run 1: unmodified"], "inconclusive", "stopped")
