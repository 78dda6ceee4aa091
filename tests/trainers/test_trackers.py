import sys

import pytest

import workbench as wb
from tests.programs import COUNT_IN_PYTHON

pytestmark = pytest.mark.slow

pytest.importorskip("wandb")

SCRIPT = """
import wandb
run = wandb.init(project="test")
for step in range(400):  # enough for several blocks of its file
    run.log({"train/loss": 1 / (step + 1) + (n * 1e-12 if CHANGED == "history" and step == 390 else 0)})
run.summary["best"] = 0.5 + (n * 1e-12 if CHANGED == "summary" else 0)
run.finish()
"""


@pytest.mark.parametrize("changed", [None, "history", "summary"])
def test_what_is_logged_only_to_wandb_counts(changed, tmp_path, numbered_runs):
    source = COUNT_IN_PYTHON + f"CHANGED = {changed!r}" + SCRIPT
    variables = {"WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
    study = wb.repeat(wb.Command([sys.executable, "-c", source], cwd=tmp_path, env=variables), runs=2)
    assert study.differences == (["wandb/offline-run-*/run-*.wandb/history"] if changed else []), study.notes
    assert not study.inconclusive
    assert not list(tmp_path.iterdir())
