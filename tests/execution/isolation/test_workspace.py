"""What a run is told, what it may start, and how it ends."""

import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import workbench as wb
from tests.programs import COUNT
from workbench.execution.isolation import workspace
from workbench.execution.isolation.messages import MethodUnsuitable

LAUNCHER = """
import os, signal, subprocess, sys
signal.signal(signal.SIGTERM, signal.default_int_handler)
worker = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 100"], start_new_session=True)
try:
    print(worker.pid, file=open(os.environ["RUNS"], "w"), flush=True)
    worker.wait()
except KeyboardInterrupt:
    open(os.environ["RUNS"] + ".told", "w")
"""


def shell(script, folder, **options):
    return wb.Command(["sh", "-c", script], cwd=folder, **options)


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_where_no_method_works_nothing_is_run(folder, monkeypatch):
    def refuse(self, request, meanwhile):
        raise MethodUnsuitable(f"no {request.method.name.lower()} here")

    monkeypatch.setattr(workspace._Supervisor, "ask", refuse)
    with pytest.raises(
        wb.WorkbenchError, match=r"no overlay here, and no mirror here\. Nothing was changed.*--in-place"
    ):
        wb.repeat(shell("echo 1", folder), runs=2)


def test_in_place_the_files_change_and_are_compared(folder):
    study = wb.repeat(shell("echo loss 0.5 >> log", folder, in_place=True), runs=2)
    assert (study.differences, (folder / "log").read_text()) == (["log"], "loss 0.5\n" * 2)
    assert "in_place=True" in study.code


@pytest.mark.parametrize(("given", "seen"), [("online", "offline"), ("disabled", "disabled")])
def test_trackers_run_offline(folder, given, seen):
    script = f'test $WANDB_MODE = {seen} -a -z "$MLFLOW_TRACKING_URI" && echo 1'
    variables = {"WANDB_MODE": given, "MLFLOW_TRACKING_URI": "http://127.0.0.1:5000"}
    assert wb.repeat(shell(script, folder, env=variables), runs=1).runs == 1


@pytest.mark.parametrize("words", [["srun", "true"], ["sh", "-c", "srun true || echo went on"]])
def test_a_launcher_that_isolation_cannot_follow_is_not_started(folder, lasting, words):
    (folder / "srun").write_text(f"#!/bin/sh\ntouch {lasting}/started\n")
    (folder / "srun").chmod(0o755)
    command = wb.Command(words, cwd=folder, env={"PATH": f"{folder}:{os.environ['PATH']}"})
    with pytest.raises(wb.WorkbenchError, match="uses srun"):
        wb.repeat(command, runs=2)
    assert not (lasting / "started").exists()


def test_a_services_socket_can_be_reached(folder):
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(str(folder.parent / "s"))
        service.listen()
        code = "import socket; socket.socket(socket.AF_UNIX).connect('../s'); print(1)"
        assert wb.repeat(wb.Command([sys.executable, "-S", "-c", code], cwd=folder), runs=1).runs == 1


def test_opening_stdout_by_name_loses_nothing(folder, numbered_runs):
    assert not wb.repeat(shell(COUNT + "echo loss 0.$n; echo done > /dev/stdout", folder), runs=2).reproducible


@pytest.mark.slow
def test_a_worker_that_outlives_its_parent_is_waited_for(folder, numbered_runs):
    script = COUNT + "echo started; (sleep 0.5; echo loss 0.$n > late) > /dev/null 2>&1 &"
    assert wb.repeat(shell(script, folder), runs=2).differences == ["late"]


@pytest.mark.slow
def test_an_idle_straggler_is_ended_and_leaves_the_answer_open(folder, numbered_runs):
    study = wb.repeat(shell("echo loss 0.5; sleep 100 & echo $! > $RUNS", folder), runs=1)
    assert "sleep had not ended" in study.inconclusive
    assert not psutil.pid_exists(int(numbered_runs.read_text()))


def test_ranks_that_print_into_each_others_lines_are_read_apart(folder, lasting, numbered_runs):
    """The ranks take turns within a line, and another begins in each run."""
    (folder / "rank.py").write_text(
        "import os, sys, time\nrank, first, marks = int(os.environ['RANK']), int(sys.argv[1]), sys.argv[2]\n"
        "def wait(name):\n    while not os.path.exists(f'{marks}.{name}'): time.sleep(0.01)\n"
        "if rank != first: wait('begun')\nos.write(1, b'loss 0.%d' % rank); open(f'{marks}.begun', 'w')\n"
        "if rank == first: wait('ended')\nos.write(1, b'\\n'); open(f'{marks}.ended', 'w')"
    )
    script = COUNT + f"for r in 0 1; do RANK=$r {sys.executable} rank.py $((n % 2)) {lasting}/$n & done; wait"
    study = wb.repeat(shell(script, folder, numbers="float64"), runs=2)
    assert (study.reproducible, study.output().tolist()) == (True, [0.0, 0.1])


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("verb", ["run", "diagnose", "audit", "fix"])
def test_a_launcher_is_told_to_end_and_no_worker_is_left(folder, numbered_runs, verb, number):
    line = [sys.executable, "-m", "workbench", verb, "--", sys.executable, "-S", "-c", LAUNCHER]
    (temporary := folder.parent / "tmp").mkdir()
    with subprocess.Popen(
        line,
        cwd=folder,
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert soon(lambda: numbered_runs.read_text().endswith("\n"))
        process.send_signal(number)
    assert process.returncode == (3 if number == signal.SIGINT else -number)
    assert soon(lambda: not psutil.pid_exists(int(numbered_runs.read_text())))
    assert numbered_runs.with_suffix(".told").exists()
    assert soon(lambda: not list(temporary.glob("*/run")))


@pytest.mark.slow
@pytest.mark.parametrize("fill", ["", "> file"], ids=["printed", "written"])
def test_output_that_a_full_disk_cut_is_an_error(folder, fill):
    (small := folder.parent / "small").mkdir()
    mount = f"mount -t tmpfs -o size=1m tmpfs {small}"
    if subprocess.run(["unshare", "-m", "sh", "-c", mount], capture_output=True).returncode:
        pytest.skip("needs the privilege to mount")
    job = f"yes loss 0.5 | head -n 300000 {fill}; exit 0"
    line = f"{mount} && TMPDIR={small} exec {sys.executable} -m workbench run --runs 2 -- sh -c '{job}'"
    done = subprocess.run(["unshare", "-m", "sh", "-c", line], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, "No space left" in done.stderr) == (2, True), done.stdout + done.stderr
