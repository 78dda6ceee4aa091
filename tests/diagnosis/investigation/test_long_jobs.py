"""Jobs that would run for hours, and have no optimizer whose steps could be counted."""

import os
import subprocess
import sys
import threading
import uuid
from contextlib import suppress

import pytest

import workbench as wb
from workbench.diagnosis.recorded import runs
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
    print(f"step {step} energy {energy:.6f}", flush=True)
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
        "#include <stdio.h>\n#include <stdio_ext.h>\n#include <stdlib.h>\n#include <unistd.h>\nint main(void) {\n"
        'srand(getpid());\nfor (;;) { printf("position %.6f, flushed %d\\n", rand() / 1e9, !!__flbf(stdout));\n'
        "usleep(3000); } }"
    )
    subprocess.run(["g++", "-g", "walk.c", "-o", "walk"], cwd=tmp_path, check=True)
    command = ended_early(wb.Command(["./walk"], cwd=tmp_path))
    lines = command.reader.latest_texts["the printed text"].splitlines()
    assert len(lines) == command.first_lines.count
    assert lines[-1].endswith("flushed 1")
    (finding,) = wb.investigate(wb.Command(["./walk"], cwd=tmp_path), steps=2, progress=False).findings
    assert (finding.cause, finding.where.line) == ("unseeded-rng", 6)


def ended_early(command, lines=None):
    """After its first run that has a result."""
    command = command.bound((), None)
    command.first_lines = FirstLines(0.3, 0.3, lines)
    for _ in range(3):
        with suppress(StillRunning):
            command()
            return command
    pytest.fail("No run had a result.")


def test_a_job_that_prints_only_at_its_start_and_end_is_never_ended(job):
    source = (
        "import os, time\nfor line in range(30): print('option', line, 0.5, flush=True)\ntime.sleep(4)\n"
        "print('result', 0.5)\nopen('result.txt', 'w').write(str(os.getpid() / 7))"
    )
    command = job(source).bound((), None)
    command.first_lines = FirstLines(0.3, 0.3, None)
    command(), command()
    assert (command.first_lines.count, command.differences) == (None, ["result.txt"])


def test_a_job_that_is_run_whole_after_all_buffers_its_lines_as_before(job):
    source = SOLVER.replace("10**9", "250") + "print('unbuffered', sys.stdout.write_through)"
    command = ended_early(job(source), lines=1000)
    assert command.first_lines.count is None
    assert command.reader.latest_texts["the printed text"].endswith("unbuffered False\n")


def test_a_job_that_would_leave_shared_memory_behind_is_never_ended(job):
    name = f"/dev/shm/test-{uuid.uuid4()}"
    source = f"import mmap\nfile = open({name!r}, 'xb+', 0)\nfile.write(b'0')\nmemory = mmap.mmap(file.fileno(), 1)\n"
    command = job(source + SOLVER.replace("10**9", "250") + f"os.remove({name!r})").bound((), None)
    command.first_lines = FirstLines(0.3, 0.3, 5)
    command()
    assert (command.first_lines.count, os.path.exists(name)) == (None, False)


def test_no_run_waits_for_lines_beyond_those_that_were_seen(job):
    """After them it computes in silence."""
    source = SOLVER.replace("10**9", "250") + "time.sleep(600)"
    command = ended_early(job(source, timeout=60), lines=250)
    command()
    assert (command.first_lines.count, command.differences) == (250, [])


def test_the_other_stream_is_not_compared(job, numbered_runs):
    """Where its line comes among those of stdout is a matter of timing."""
    source = "import os\nruns = open(os.environ['RUNS'], 'a', buffering=1)\nruns.write('\\n')\n" + SOLVER
    source += "    if step == 100 * (runs.tell() - 2): print('checked', 0.5, file=sys.stderr)"
    command = ended_early(job(source), lines=20)
    command()
    assert (command.first_lines.count, command.differences) == (20, [])


def test_a_job_without_a_rank_0_is_ended_too(job, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    assert ended_early(job(SOLVER, timeout=60), lines=20).first_lines.count == 20


def test_lines_that_are_left_out_do_not_move_the_end(job, numbered_runs):
    """Each run prints more of them than the one before."""
    source = (
        "import os, time\nruns = open(os.environ['RUNS'], 'a', buffering=1)\nruns.write('\\n')\n"
        "for step in range(10**9):\n"
        "    print('waiting\\n' * runs.tell() ** 2 + f'loss {1 / (1 + step):.4f}', flush=True)\n    time.sleep(0.02)"
    )
    command = ended_early(job(source, ignore="waiting"), lines=10)
    command()
    assert command.differences == []
    assert command.reader.latest_texts["the printed text"].split()[-1] == f"{1 / command.first_lines.count:.4f}"


@pytest.mark.parametrize(
    ("last_lines", "step"),
    [
        ("print('epoch 3 loss', noise)", "epoch 3"),
        ("print('test score', noise)", None),
        ("print('epoch 3 loss', noise); print('epoch 1 gain', noise, file=sys.stderr)", None),
    ],
)
def test_a_step_is_named_only_if_the_first_difference_is_known_to_be_in_it(last_lines, step, job):
    source = "import os, sys\nnoise = os.getpid() / 7\nfor epoch in range(3): print('epoch', epoch, 'loss 0.5')\n"
    with runner_for(as_target(job(source + last_lines), (), None), Monitor()) as runner:
        assert runs.RecordedRuns(runner, None).pair(runs.NO_TREATMENT).first_printed_step == step


@pytest.mark.parametrize("options", [{"in_place": True}, {"output": "energy.csv"}], ids=str)
def test_a_job_is_not_killed_while_it_writes_a_real_or_a_named_file(options, job):
    case = wb.investigate(job(SOLVER.replace("10**9", "30"), **options), steps=2, budget=4, progress=False)
    assert (case.steps, case.is_isolated) == (None, "in_place" not in options)


@pytest.mark.parametrize(
    ("seed", "steps", "verdict"), [("batch", None, "inconclusive"), ("batch", 5, "inconclusive"), ("", 5, "varies")]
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
