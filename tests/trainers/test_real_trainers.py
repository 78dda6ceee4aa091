"""Scripts as people write them, with no flag. Each faulty one prints what the sound one does."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).with_name("scripts")
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
JOBS = {
    "transformers": (["hf_trainer.py"], ["accelerate", "tensorboard"], "out/model.safetensors"),
    "lightning": (["lightning_trainer.py"], ["tensorboard"], "lightning_logs/version_0/checkpoints/last.ckpt"),
    "torch": ([*TORCHRUN, "ddp_trainer.py"], [], "runs/*/last.pt"),
}


@pytest.mark.parametrize("is_faulty", [False, True], ids=["sound", "faulty"])
@pytest.mark.parametrize("library", JOBS)
def test_run_gives_the_true_answer_and_leaves_the_folder(library, is_faulty, tmp_path):
    words, needed, checkpoint = JOBS[library]
    for name in (library, *needed):
        pytest.importorskip(name)
    shutil.copy(SCRIPTS / words[-1], tmp_path)
    line = [sys.executable, "-m", "workbench", "run", "--json", "--runs", "2", "--", sys.executable, *words]
    done = subprocess.run([*line, "--faulty"] if is_faulty else line, cwd=tmp_path, capture_output=True, text=True)
    answer = json.loads(done.stdout)
    assert (answer["exit_code"], checkpoint in answer.get("differences", ())) == (int(is_faulty), is_faulty), answer
    assert os.listdir(tmp_path) == [words[-1]]
