"""`workbench record` on whole programs, under real launchers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).parents[2] / "trainers" / "scripts"


@pytest.fixture(autouse=True)
def job(in_an_empty_folder):
    pytest.importorskip("torch")
    shutil.copy(Path(__file__).with_name("job.py"), ".")


def workbench(*words):
    return subprocess.run([sys.executable, "-m", "workbench", *words], capture_output=True, text=True, timeout=300)


def record(folder, *words, level="module", ranks=0):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    done = workbench("record", folder, "--level", level, "--", sys.executable, *(launcher if ranks else []), *words)
    assert (done.returncode, "workbench:" in done.stderr) == (0, False), done.stderr[:2000]
    return folder


def test_the_output_and_the_exit_code_are_the_jobs_own():
    plain = subprocess.run([sys.executable, "job.py", "--exit", "7"], capture_output=True, text=True)
    done = workbench("record", "a", "--", sys.executable, "job.py", "--exit", "7")
    assert (done.returncode, done.stdout, done.stderr) == (7, plain.stdout, plain.stderr)
    again = workbench("record", "a", "--", sys.executable, "job.py")
    assert (again.returncode, again.stdout, "not empty" in again.stderr) == (2, "", True)
    assert workbench("record", "b", "--", "./absent").returncode == 2
    assert sorted(os.listdir()) == ["a", "job.py"]
    assert wb.compare_runs("a", record("b", "job.py")).first.finding == "`a` ends with exit code 7"


def test_the_command_that_it_prints_finds_the_operation():
    record("a", "job.py", level="step"), record("b", "job.py", "--fault", "batch", level="step")
    coarse = workbench("compare", "a", "b", "--json")
    answer = json.loads(coarse.stdout)
    assert (coarse.returncode, answer["first"]["step"], answer["first"]["operation"]) == (1, 3, None)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for line in answer["next_commands"]:
        subprocess.run(line.replace("workbench", "python -m workbench", 1), shell=True, check=True, env=environment)
    first = wb.compare_runs("a_fine", "b_fine").first
    assert (first.step, first.operation, first.text) == (3, "aten.flip", "x = x.flip(0)")
    assert workbench("compare", "a", "a_fine").returncode == 0


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_fault_in_a_loader_worker_has_its_line(start):
    sound = wb.Command([sys.executable, "job.py", "--workers", start])
    first = wb.compare_runs(sound, wb.Command([*sound.words, "--fault", "augmentation"])).first
    assert (first.step, first.worker, first.file) == (3, 1, "job.py")
    assert "from_numpy(noise)" in first.text
    assert os.listdir() == ["job.py"]


@pytest.mark.parametrize(("ranks", "level"), [(2, "operation"), (4, "step")])
def test_ranks_are_paired_and_replicas_watched(device, ranks, level):
    words = ["job.py", "--parallel", "ddp", "--device", device]
    for folder in ("sound", "batch", "replica"):
        record(folder, *words, *([] if folder == "sound" else ["--fault", folder]), level=level, ranks=ranks)
    first = wb.compare_runs("sound", "batch").first
    assert (first.step, first.rank) == (3, ranks - 1)
    assert wb.compare_runs("sound").equal
    assert wb.compare_runs("batch").equal
    drift = wb.compare_runs("replica").first
    assert (drift.step, drift.rank, drift.variable) == (4, ranks - 1, "2.bias")
    assert workbench("compare", "replica").returncode == 1


@pytest.mark.parametrize("level", ["module", "operation"])
@pytest.mark.parametrize("parallel", ["fsdp", pytest.param("fsdp1", marks=pytest.mark.gpu)])
def test_sharded_training_is_recorded(device, parallel, level):
    if (parallel, device) == ("fsdp1", "cpu"):
        pytest.skip("the first FSDP needs a GPU")
    words, ranks = ["job.py", "--parallel", parallel, "--device", device], 2 if device == "cpu" else 1
    record("a", *words, level=level, ranks=ranks), record("b", *words, "--fault", "batch", level=level, ranks=ranks)
    gap = wb.compare_runs("a", "b")
    assert (gap.first.step, gap.first.rank) == (3, ranks - 1), gap
    assert gap.table.filter(step=2, name="0.weight", kind="parameter").height == ranks
    with pytest.raises(wb.WorkbenchError, match="no replicas"):
        wb.compare_runs("a")


@pytest.mark.parametrize("library", ["transformers", "lightning"])
def test_real_trainers_are_equal_and_their_fault_is_found(library):
    for name in (library, "accelerate", "tensorboard"):
        pytest.importorskip(name)
    script = shutil.copy(SCRIPTS / ("hf_trainer.py" if library == "transformers" else "lightning_trainer.py"), ".")
    record("a", script, level="operation"), record("b", script, level="operation"), record("c", script, "--faulty")
    gap = wb.compare_runs("a", "b")
    assert (gap.equal, gap.steps > 3) == (True, True), gap
    assert wb.compare_runs("a", "c").first.step == 0


def test_a_pool_may_share_out_its_tasks_in_any_way():
    Path("pool.py").write_text("""
import multiprocessing, sys, torch

def work(tasks):
    for task in tasks:
        torch.nn.Tanh()(torch.full([3], float(task)))

for tasks in sys.argv[1:]:
    (worker := multiprocessing.get_context("fork").Process(target=work, args=[tasks])).start()
    worker.join()
""")
    record("a", "pool.py", "12", "3")
    assert wb.compare_runs("a", record("b", "pool.py", "3", "21")).equal
    assert not wb.compare_runs("a", record("c", "pool.py", "3", "24")).equal


def test_a_job_that_restarts_within_one_recording_is_aligned():
    Path("legs.py").write_text("""
import sys, torch
torch.manual_seed(0)
model, first, last = torch.nn.Linear(2, 1), *map(int, sys.argv[1:])
if first:
    model.load_state_dict(torch.load("model.pt"))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(first, last):
    model(torch.full([2], step + 1.0)).backward()
    optimizer.step()
    optimizer.zero_grad()
torch.save(model.state_dict(), "model.pt")
""")
    record("whole", "legs.py", "0", "6")
    workbench("record", "legs", "--", "sh", "-c", f"{sys.executable} legs.py 0 2 && {sys.executable} legs.py 2 6")
    gap = wb.compare_runs("whole", "legs")
    assert (gap.equal, gap.resumed_at, gap.steps) == (True, 2, 6), gap


SOLVER = """
#include <cstdio>
#include <cstdlib>
__global__ void fill(float* x) { x[threadIdx.x] = threadIdx.x; }
__global__ void relax(float* x, float rate) { x[threadIdx.x] *= rate; }
int main(int, char** words) {
  float *x, first;
  cudaMalloc(&x, 1024);
  fill<<<1, 256>>>(x);
  for (int step = 0; step < 5; ++step) relax<<<1, 256>>>(x, step == 3 ? atof(words[1]) : 0.5f);
  cudaMemcpy(&first, x + 1, 4, cudaMemcpyDeviceToHost);
  printf("%g\\n", first);
}"""


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_native_program_is_recorded_by_its_kernels():
    Path("solver.cu").write_text(SOLVER)
    subprocess.run(["nvcc", "-arch=native", "solver.cu", "-o", "solver"], check=True)
    for folder, rate in (("a", "0.5"), ("b", "0.5"), ("c", "1")):
        assert workbench("record", folder, "--", "./solver", rate).stdout == f"{float(rate) / 16:g}\n"
    assert wb.compare_runs("a", "b").equal
    first = wb.compare_runs("a", "c").first
    assert (first.kernel, first.iteration, first.inputs_equal) == ("relax(float*, float)", 4, False)
