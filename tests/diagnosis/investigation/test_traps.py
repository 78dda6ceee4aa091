"""Small scripts on which a search in few runs could clear a fault, blame an innocent line, or hang."""

import subprocess
import sys

import pytest

import workbench as wb

pytestmark = pytest.mark.slow

MODEL = "import torch\ntorch.manual_seed(0)\nmodel = torch.nn.Linear(2, 6)\n"


@pytest.fixture
def investigate(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)

    def of(source, **options):
        if "torch" in source:
            pytest.importorskip("torch")
        (tmp_path / "job.py").write_text(source)
        return wb.investigate(wb.Command([sys.executable, "job.py"], cwd=tmp_path), progress=False, **options)

    return of


def places(case):
    return [(each.cause, each.where and f"{each.where.file}:{each.where.line}") for each in case.findings]


def test_a_file_whose_rows_follow_a_threads_timing_is_not_cleared_beside_wb_seed(investigate):
    case = investigate(f"""{MODEL}import threading, workbench as wb
wb.seed(0)
rows, is_done = [], threading.Event()
threading.Thread(target=lambda: (rows.append("theirs\\n"), is_done.set())).start()
rows.append("ours\\n")
is_done.wait()
open("rows.txt", "w").writelines(rows)
""")
    assert case.verdict in ("varies", "fragile")
    assert places(case) == [("output-order", "job.py:7")]


def test_a_doubtful_value_leaves_the_answer_open(investigate):
    case = investigate(f"{MODEL}import os\nprint('step 1 loss 0.5 waiting time', int.from_bytes(os.urandom(3)) / 999)")
    assert case.verdict == "inconclusive"
    assert "waiting time" in case.summary


def test_a_seed_that_is_drawn_from_an_unseeded_generator_is_not_blamed(investigate):
    case = investigate("""import pickle, random, numpy as np
master = np.random.default_rng()
class Jitter:
    draw = random.random
Jitter().draw(), pickle.loads(pickle.dumps(np.random.rand))()
print("returns", [np.random.default_rng(int(master.integers(2**31))).random() for _ in range(3)])
""")
    assert (places(case), case.diagnosis) == ([("unseeded-rng", "job.py:2")], None)


def test_a_provoked_fault_does_not_acquit_the_first(investigate, tmp_path):
    (tmp_path / "data").mkdir()
    for name in "abc":
        (tmp_path / "data" / name).touch()
    case = investigate("import os, random\nprint('x', random.Random().random())\nprint(os.listdir('data'))")
    assert places(case) == [("unseeded-rng", "job.py:2"), ("file-order", "job.py:3")]


def test_a_set_in_an_imported_module_is_blamed_and_not_one_of_numbers(investigate, tmp_path):
    (tmp_path / "vocabulary.py").write_text("\nWORDS = list(set('abcdefghijklmnop'))")
    case = investigate("from vocabulary import WORDS\nfor size in {1, 2, 16}:\n    print(WORDS[:size])")
    assert [(cause, place.rpartition("/")[2]) for cause, place in places(case)] == [
        ("process-dependent", "vocabulary.py:2")
    ]


def test_a_small_printed_seed_is_not_confused_with_a_step(investigate, numbered_runs):
    case = investigate("""import os, random
runs = open(os.environ["RUNS"], "a"); runs.write("."); print("seed", seed := runs.tell())
random.seed(seed)
for step in range(40):
    print("step", step, "loss", random.random())
""")
    assert places(case) == [("unseeded-rng", "job.py:3")]


def test_two_draws_from_one_random_device_are_told_apart(tmp_path):
    (tmp_path / "job.cpp").write_text("""#include <cstdio>
#include <random>
int main() { std::random_device device;
  volatile unsigned job = device();
  std::printf("result %lu\\n", std::mt19937(device())()); }
""")
    subprocess.run(["g++", "-g", "job.cpp", "-o", "job"], cwd=tmp_path, check=True)
    (finding,) = wb.investigate(wb.Command(["./job"], cwd=tmp_path), progress=False).findings
    assert "job.cpp:5" in finding.explanation


def test_a_job_that_is_to_be_ended_early_is_never_run_whole(investigate):
    case = investigate("raise SystemExit('no such data set')", steps=3)
    assert (case.verdict, case.runs, case.diagnosis) == ("inconclusive", 1, None)
    assert "no such data set" in case.summary


def test_a_job_is_ended_though_a_thread_still_feeds_it():
    source = """import threading
from workbench.execution.recorder import probing
probing._SECONDS_FOR_THREADS = 0
threading.Thread(target=threading.Event().wait).start()
print("last words")
probing.end_the_job()
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout) == (0, "last words\n")


@pytest.mark.parametrize(
    ("allocation", "others"), [("malloc(4096)", ["uninitialized-memory"]), ("calloc(1, 4096)", [])]
)
def test_a_seed_does_not_hide_fresh_memory_in_a_binary(allocation, others, tmp_path):
    (tmp_path / "job.cpp").write_text(f"""#include <cstdio>
#include <cstdlib>
#include <unistd.h>
int main() {{
  srand(getpid());
  auto* counts = (volatile unsigned*){allocation};
  printf("%d %u\\n", rand(), counts[500]);
}}""")
    subprocess.run(["g++", "-g", "job.cpp", "-o", "job"], cwd=tmp_path, check=True)
    case = wb.investigate(wb.Command(["./job"], cwd=tmp_path), progress=False)
    assert case.causes == ["unseeded-rng", *others]
